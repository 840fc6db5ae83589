apiVersion: v1
kind: ServiceAccount
metadata:
  name: example-operator
  namespace: default
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: example-operator
rules:
  - apiGroups: [becalm.example]
    resources: [registries]
    verbs: [get, list, watch]
  - apiGroups: [becalm.example]
    resources: [registries/status]
    verbs: [patch, update]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies]
    verbs: [get, list, watch, create, patch]
  # The one kind that is ever recreated.
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: example-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: example-operator
subjects:
  - kind: ServiceAccount
    name: example-operator
    namespace: default
