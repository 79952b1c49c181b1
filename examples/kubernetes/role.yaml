# All the rights that --kube needs, in one namespace.
#
#   kubectl apply --namespace bench -f role.yaml
#   kubectl create rolebinding dsort --namespace bench --role dsort --user USER
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dsort
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, patch, delete]
  # A pod is deleted only if dsort has died in it and a sidecar keeps it from ending.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  # Without this, a run cannot say why a volume or a pod is refused.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
