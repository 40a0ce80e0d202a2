{{- with .Values.controller }}
{{- if .image }}
{{ $.Files.Get "files/controller-access.yaml" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ ternary "ClusterRoleBinding" "RoleBinding" .clusterWide }}
metadata:
  name: tfleet-kube
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tfleet-kube }
subjects:
  - { kind: ServiceAccount, name: tfleet-kube, namespace: {{ $.Release.Namespace }} }
---
{{- $deployment := $.Files.Get "files/controller.yaml" | fromYaml }}
{{- $container := first $deployment.spec.template.spec.containers }}
{{- $_ := set $container "image" .image }}
{{- if not .clusterWide }}
{{- $_ = set $container "args" (concat $container.args (list "--namespace" $.Release.Namespace)) }}
{{- end }}
{{ toYaml $deployment }}
{{- end }}
{{- end }}
