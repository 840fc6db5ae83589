# One object of each kind that demo.yaml and kinds.yaml lack. Nothing here makes a server dial out.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: tailor}
webhooks:
  - name: hem.becalm.example
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: nowhere, name: tailor}}
    rules: [{apiGroups: [cloth.example], apiVersions: [v1], operations: [CREATE], resources: [coats]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: inspector}
webhooks:
  - name: seam.becalm.example
    admissionReviewVersions: [v1, v1beta1]
    sideEffects: NoneOnDryRun
    clientConfig: {service: {namespace: nowhere, name: inspector, path: /seam}}
    matchConditions: [{name: named, expression: object.metadata.name != ''}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: unbound}
spec:
  policyName: absent
  validationActions: [Audit, Warn]
  matchResources: {objectSelector: {matchLabels: {cloth: wool}}}
---
apiVersion: apps/v1
kind: ControllerRevision
metadata: {name: ledger, labels: {page: first}}
revision: 3
data: {entries: [{owed: 2}]}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: rowers}
spec:
  selector: {matchLabels: {app: rowers}}
  template:
    metadata: {labels: {app: rowers}}
    spec: {containers: [{name: oar, image: "oar:2", livenessProbe: {grpc: {port: 9000}}}]}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: rowers}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: ReplicaSet, name: rowers}
  maxReplicas: 8
  targetCPUUtilizationPercentage: 60
---
apiVersion: certificates.k8s.io/v1
kind: CertificateSigningRequest
metadata: {name: passport, labels: {desk: two}}
spec:
  signerName: becalm.example/nobody
  usages: [digital signature, client auth]
  request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHUk1FVUNBUUF3RWpFUU1BNEdBMVVFQXd3SGRHOTFjbWx6ZERBcU1BVUdBeXRsY0FNaEFDRVhkNk8vc3RrNApKNTFWQjBEWEZrZHJUdW5lQ01jakxMYnFCWDFndUVnK29BQXdCUVlESzJWd0EwRUFSNFo2bGp0aHlSMktlRnlSClNReFpETEFIelUzNWJQZWtGUSt3bmpPSCtIaHh0bmN2bFN5WmpKeDhyYTNLaTVzZFpLZTdlcFk0WU05Wkk4T1MKSTVXZ0JBPT0KLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: piers}
addressType: IPv4
ports: [{port: 7000}, {name: ferry, port: 7001, protocol: UDP}]
endpoints: [{addresses: [192.0.2.7], conditions: {ready: true}, zone: north}]
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: arrival, labels: {tide: high}}
eventTime: "2031-05-06T10:00:00.000000+02:00"
action: Moor
reason: Arrived
type: Normal
reportingController: becalm.example/harbour
reportingInstance: first
regarding: {apiVersion: v1, kind: Node, name: barge}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: queue}
spec:
  priorityLevelConfiguration: {name: slow-lane}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: [{kind: User, user: {name: tourist}}]
      nonResourceRules: [{verbs: [get], nonResourceURLs: [/sights]}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: slow-lane}
spec:
  type: Limited
  limited: {nominalConcurrencyShares: 1, limitResponse: {type: Queue, queuing: {queues: 16}}}
---
apiVersion: networking.k8s.io/v1
kind: IPAddress
metadata: {name: 192.0.2.9, labels: {berth: nine}}
spec: {parentRef: {group: becalm.example, resource: boats, name: skiff}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: lock}
spec:
  tls: [{hosts: [lock.example]}]
  defaultBackend: {service: {name: harbour, port: {number: 7000}}}
  rules:
    - host: lock.example
      http: {paths: [{path: /up, pathType: Prefix, backend: {service: {name: harbour, port: {name: ferry}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: canal}
spec: {controller: becalm.example/canal, parameters: {kind: Sluice, name: upper}}
---
apiVersion: networking.k8s.io/v1
kind: ServiceCIDR
metadata: {name: spare, labels: {use: later}}
spec: {cidrs: [127.97.0.0/24]}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: padded}
handler: padded
overhead: {podFixed: {cpu: 0.25}}
scheduling: {nodeSelector: {walls: soft}, tolerations: [{key: quiet, operator: Exists}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: lookout}
rules: [{apiGroups: [becalm.example], resources: [boats], verbs: [get, watch]}, {nonResourceURLs: [/sights], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: lookouts}
roleRef: {kind: ClusterRole, name: lookout}
subjects: [{kind: User, name: tourist}, {kind: ServiceAccount, namespace: nowhere, name: mast}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: purser}
rules: [{apiGroups: [""], resources: [configmaps], resourceNames: [plates], verbs: [get]}]
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: winch}
spec:
  selectors: [{cel: {expression: device.driver == 'winch.example'}}]
  config: [{opaque: {driver: winch.example, parameters: {gear: low}}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: one-winch, labels: {deck: fore}}
spec: {devices: {requests: [{name: winch, exactly: {deviceClassName: winch}}]}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: any-winch, labels: {deck: aft}}
spec:
  spec: {devices: {requests: [{name: winch, firstAvailable: [{name: big, deviceClassName: winch}]}]}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: winches}
spec:
  driver: winch.example
  allNodes: true
  pool: {name: quay, generation: 1, resourceSliceCount: 1}
  devices: [{name: first, attributes: {gears: {int: 2}}, capacity: {rope: {value: 0.5k}}}]
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: mail}
value: 70
description: Goes first.
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: hold.becalm.example}
spec: {attachRequired: false, tokenRequests: [{audience: hold}]}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: barge}
spec: {drivers: [{name: hold.becalm.example, nodeID: barge, topologyKeys: [deck]}]}
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: hold}
storageClassName: hold
capacity: 1.5Ti
nodeTopology: {matchLabels: {deck: lower}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: hold}
provisioner: hold.becalm.example
mountOptions: [dry]
parameters: {shelves: "2"}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: crate-on-barge, labels: {rope: tight}}
spec: {attacher: hold.becalm.example, nodeName: barge, source: {persistentVolumeName: crate}}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata: {name: chilled, labels: {ice: plenty}}
driverName: hold.becalm.example
parameters: {degrees: "4"}
---
apiVersion: v1
kind: Endpoints
metadata: {name: piers}
subsets: [{addresses: [{ip: 192.0.2.8}, {ip: 192.0.2.7}], ports: [{port: 7000}]}]
---
apiVersion: v1
kind: Event
metadata: {name: departure}
involvedObject: {kind: Node, name: barge}
reason: Left
count: 2
firstTimestamp: "2031-05-06T10:00:00+02:00"
---
apiVersion: v1
kind: Node
metadata: {name: barge, labels: {deck: lower}}
spec: {unschedulable: true, podCIDR: 127.98.0.0/24, taints: [{key: afloat, effect: PreferNoSchedule}]}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: crate}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 2048Mi}
  storageClassName: hold
  csi: {driver: hold.becalm.example, volumeHandle: crate}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: mould}
template:
  spec:
    containers: [{name: cast, image: cast, envFrom: [{configMapRef: {name: plates}}]}]
    volumes: [{name: notes, projected: {sources: [{downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}}]}}]
---
apiVersion: v1
kind: ReplicationController
metadata: {name: stokers}
spec:
  template:
    metadata: {labels: {app: stokers}}
    spec: {containers: [{name: shovel, image: "shovel:1"}]}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: rations}
spec: {hard: {requests.cpu: 0.5, pods: 10}, scopes: [NotTerminating]}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.charts.example}
spec: {group: charts.example, version: v1, groupPriorityMinimum: 100, versionPriority: 10}
