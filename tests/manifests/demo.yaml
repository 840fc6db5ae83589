# What `cargo xtask demo` applies when it is given no file.
apiVersion: apps/v1
kind: Deployment
metadata: {name: gallery}
spec:
  selector: {matchLabels: {app: gallery}}
  template:
    metadata: {labels: {app: gallery}}
    spec:
      containers:
        - name: app
          image: gallery:1
          ports: [{containerPort: 8080}]
          env:
            - {name: THEME, value: ""}
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          resources: {limits: {cpu: 0.5, memory: 1.5Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: gallery}
spec:
  type: NodePort
  selector: {app: gallery}
  ports: [{name: web, port: 80, targetPort: 8080}]
---
apiVersion: v1
kind: Secret
metadata: {name: gallery}
stringData: {token: only-an-example}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gallery-viewers}
roleRef: {kind: ClusterRole, name: view}
subjects: [{kind: Group, name: curators}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: few-replicas}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}
  validations:
    - expression: object.spec.replicas <= 20
