# The starting points of the differential test, beside those of the demo.
apiVersion: apps/v1
kind: Deployment
metadata: {name: press, labels: {tier: print}, annotations: {example.com/note: first edition}}
spec:
  replicas: 2
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  selector: {matchLabels: {app: press}}
  template:
    metadata: {labels: {app: press, shift: night}}
    spec:
      serviceAccountName: press
      tolerations: [{key: ink, operator: Exists}]
      initContainers: [{name: warm, image: press}]
      containers:
        - name: roller
          image: registry.example/press/roller:2.1
          args: [--sheets, "500"]
          ports: [{containerPort: 631, name: ipp}, {containerPort: 631, protocol: UDP}]
          env: [{name: PAPER, value: a4}, {name: DUPLEX, value: "on"}, {name: TRAY, value: "3"}]
          resources: {requests: {cpu: 250m, memory: 64Mi}, limits: {memory: 2Gi}}
          readinessProbe: {httpGet: {port: ipp}}
          volumeMounts: [{name: plates, mountPath: /plates}, {name: spool, mountPath: /spool}]
        - {name: cutter, image: "cutter:latest"}
      volumes:
        - {name: plates, configMap: {name: plates, items: [{key: a, path: a}]}}
        - {name: spool, emptyDir: {sizeLimit: 1Gi}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: archive}
spec:
  serviceName: archive
  selector: {matchLabels: {app: archive}}
  template:
    metadata: {labels: {app: archive}}
    spec: {containers: [{name: shelf, image: "shelf:4"}]}
  volumeClaimTemplates:
    - metadata: {name: boxes}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 0.5Ti}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: sweeper}
spec:
  updateStrategy: {rollingUpdate: {maxUnavailable: 10%}}
  selector: {matchLabels: {app: sweeper}}
  template:
    metadata: {labels: {app: sweeper}}
    spec: {containers: [{name: broom, image: "broom:1"}], volumes: [{name: floor, hostPath: {path: /var/floor}}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: bell}
spec:
  schedule: "15 * * * *"
  jobTemplate:
    spec:
      backoffLimit: 2
      template: {spec: {restartPolicy: Never, containers: [{name: ring, image: "bell:1", command: [ring, twice]}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: census}
spec:
  parallelism: 2
  template: {spec: {restartPolicy: OnFailure, containers: [{name: count, image: "census:9"}]}}
---
apiVersion: v1
kind: Pod
metadata: {name: kiosk, labels: {street: main}}
spec:
  containers: [{name: till, image: "till:3", resources: {limits: {cpu: 1500m}}}]
---
apiVersion: v1
kind: Service
metadata: {name: harbour}
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  sessionAffinity: ClientIP
  selector: {app: harbour}
  ports: [{name: cargo, port: 7000}, {name: ferry, port: 7001, targetPort: ramp}]
---
apiVersion: v1
kind: Service
metadata: {name: archive}
spec: {clusterIP: None, selector: {app: archive}, ports: [{name: read, port: 70}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: plates, labels: {colour: cyan}, finalizers: [example.com/a, example.com/b]}
data: {a: first, b.txt: second, blank: ""}
binaryData: {logo: iVBORw==}
---
apiVersion: v1
kind: Secret
metadata: {name: vault}
data: {left: b25l}
stringData: {right: two}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: press}
secrets: [{name: vault}]
imagePullSecrets: [{name: one}, {name: two}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: cellar, labels: {depth: low}}
spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 3000M}}}
---
apiVersion: v1
kind: LimitRange
metadata: {name: portions}
spec: {limits: [{type: Container, max: {memory: 64Gi}, min: {cpu: 1m}}]}
---
apiVersion: v1
kind: Namespace
metadata: {name: annex, labels: {wing: east}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: press}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: press}
  maxReplicas: 9
  behavior: {scaleUp: {selectPolicy: Min}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: gate}
spec:
  podSelector: {matchLabels: {app: press}}
  ingress: [{from: [{podSelector: {}}], ports: [{port: 631}, {port: ipp}]}]
  egress: [{ports: [{port: 53, protocol: UDP}]}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: press}
spec: {minAvailable: 50%, selector: {matchExpressions: [{key: app, operator: In, values: [press, bell]}]}}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: baton}
spec: {holderIdentity: first, acquireTime: "2031-05-06T23:30:00.250000-03:00"}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: orchards.becalm.example}
spec:
  group: becalm.example
  scope: Namespaced
  names: {plural: orchards, kind: Orchard}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: &orchard
          type: object
          properties:
            status: {type: object, default: {season: winter}, properties: {season: {type: string}}}
            spec:
              type: object
              properties:
                keeper: {type: string, nullable: true, default: nobody}
                acres: {type: number}
                gate: {x-kubernetes-int-or-string: true}
                fence: {type: object, default: {}, properties: {height: {type: integer, default: 2}, painted: {type: boolean}}}
                rows:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [number, side]
                  items:
                    type: object
                    required: [number]
                    properties:
                      number: {type: integer}
                      side: {type: string, default: sunny}
                      fruit: {type: string, default: apple}
                pests: {type: array, x-kubernetes-list-type: set, items: {type: string}}
                chores: {type: array, items: {type: object, properties: {what: {type: string}, hours: {type: integer, default: 1}}}}
                well: {type: object, x-kubernetes-map-type: atomic, properties: {depth: {type: integer}, lid: {type: boolean, default: true}}}
                sheds: {type: object, additionalProperties: {type: object, properties: {tools: {type: integer, default: 0}}}}
                diary: {type: object, x-kubernetes-preserve-unknown-fields: true}
                compost: {type: object}
                loose: {type: object, additionalProperties: true}
                sign: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
    - name: v2
      served: true
      storage: false
      subresources: {status: {}}
      schema: {openAPIV3Schema: *orchard}
---
apiVersion: becalm.example/v1
kind: Orchard
metadata: {name: hill, labels: {slope: south}}
spec:
  keeper: null
  acres: 2.5
  gate: north
  rows: [{number: 1}, {number: 1, side: shady, fruit: pear}, {number: 2}]
  pests: [moth, aphid]
  chores: [{what: prune}, {what: mow, hours: 3}]
  well: {depth: 12}
  sheds: {red: {}, blue: {tools: 4}}
---
apiVersion: becalm.example/v2
kind: Orchard
metadata: {name: valley}
spec:
  acres: 4.0
  diary: {monday: {rain: true, visitors: [owl, fox]}, tuesday: null}
  compost: {peel: 3}
  loose: {stone: 1, bag: {seed: 2}}
  sign: {apiVersion: v1, kind: ConfigMap, metadata: {name: sign, labels: {wood: oak}}, data: {text: welcome}}
---
apiVersion: becalm.example/v1
kind: Orchard
metadata: {name: plain}
spec:
  keeper: wren
  rows: [{number: 7, fruit: plum}, {number: 8}]
  pests: [slug]
  sheds: {green: {tools: 1}}
