apiVersion: v1
kind: ServiceAccount
metadata:
  name: example-database
  namespace: default
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: example-database
rules:
  # A patch records the kinds of the children, and that a migration has run.
  - apiGroups: [becalm.example]
    resources: [databases]
    verbs: [get, list, watch, patch]
  - apiGroups: [becalm.example]
    resources: [databases/status]
    verbs: [patch, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch]
  # The only Secret that is deleted is the record of a StatefulSet's recreation.
  - apiGroups: [""]
    resources: [secrets, services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [monitoring.coreos.com]
    resources: [servicemonitors]
    verbs: [get, list, watch, create, patch]
  # Claims are grown, and never created or deleted.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, patch]
  # A child that owns a claim or a snapshot is not pruned.
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [list]
  # While a StatefulSet is recreated for larger claims, these get a second owner.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, patch]
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [list, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: example-database
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: example-database
subjects:
  - kind: ServiceAccount
    name: example-database
    namespace: default
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: example-database
  namespace: default
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: example-database
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: example-database
subjects:
  - kind: ServiceAccount
    name: example-database
    namespace: default
