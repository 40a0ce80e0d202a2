{{- define "tfleet.selector" -}}
app.kubernetes.io/name: tfleet
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "tfleet.image" -}}
{{ required "set `image`" .Values.image }}
{{- end }}

{{- define "tfleet.runnerNamespace" -}}
{{ .Values.runners.namespace | default (printf "%s-runners" .Release.Namespace) }}
{{- end }}

{{- define "tfleet.config" -}}
{{- $_ := required "set `s3.bucket`" .Values.s3.bucket }}
{{- $compute := dict
  "image" (include "tfleet.image" .)
  "image_pull_secrets" .Values.imagePullSecrets
  "namespace" (include "tfleet.runnerNamespace" .)
  "api_url" (printf "http://%s.%s.svc:7480" .Release.Name .Release.Namespace) }}
{{- $pools := list }}
{{- range .Values.runners.pools }}
{{- $pools = append $pools (merge (deepCopy .) (dict "provider" "kubernetes" "compute" (deepCopy $compute))) }}
{{- end }}
{{- $own := dict
  "public_url" (required "set `publicUrl`" .Values.publicUrl)
  "storage" (dict "secrets" "/etc/tfleet/secrets" "s3" .Values.s3)
  "pools" (concat $pools (.Values.config.pools | default list)) }}
{{- merge $own (deepCopy .Values.config) | toPrettyJson }}
{{- end }}
