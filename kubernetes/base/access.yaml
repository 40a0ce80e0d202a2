apiVersion: v1
kind: ServiceAccount
metadata:
  name: tfleet-kube
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tfleet-kube
rules:
  # It patches only finalizers and the external name.
  - apiGroups: [fleet.m.tfleet.io]
    resources:
      - providerconfigs
      - clusterproviderconfigs
      - workspaces
      - templates
      - templateversions
      - teams
      - users
      - groups
      - tokens
      - runnerkeys
      - variablesets
    verbs: [get, list, watch, patch]
  - apiGroups: [fleet.m.tfleet.io]
    resources:
      - providerconfigs/status
      - clusterproviderconfigs/status
      - workspaces/status
      - templates/status
      - templateversions/status
      - teams/status
      - users/status
      - groups/status
      - tokens/status
      - runnerkeys/status
      - variablesets/status
    verbs: [update]
  # It lists and watches only their metadata, but RBAC has no verb for that.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch]
  # Connection Secrets. The garbage collector deletes them with their owner.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, update]
  # A finalizer keeps a token's Secret while its namespace is being deleted.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
