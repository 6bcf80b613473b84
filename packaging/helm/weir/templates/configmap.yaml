{{- if .Values.policy -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "weir.metadata" . | nindent 2 }}
data:
  {{- dict "weir.yaml" .Values.policy | toYaml | nindent 2 }}
{{- end }}
