{{- define "weir.name" -}}
{{- ternary .Release.Name (printf "%s-weir" .Release.Name) (contains "weir" .Release.Name) -}}
{{- end }}

{{- define "weir.selector" -}}
app.kubernetes.io/name: weir
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "weir.metadata" -}}
name: {{ include "weir.name" . }}
namespace: {{ quote .Release.Namespace }}
labels:
  {{- include "weir.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
  helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Not empty if the pod's data is on a claimed volume. */}}
{{- define "weir.claimsVolume" -}}
{{- if and .Values.persistence.enabled (not .Values.secrets.store.name) }}true{{ end -}}
{{- end }}

{{- define "weir.secretKeyRef" -}}
valueFrom: {secretKeyRef: {name: {{ quote .name }}, key: {{ quote .key }}}}
{{- end }}

{{/* Not empty if env has GOMEMLIMIT, which a container cannot have twice. */}}
{{- define "weir.setsMemoryLimit" -}}
{{- range .Values.env }}{{ if eq .name "GOMEMLIMIT" }}true{{ end }}{{ end -}}
{{- end }}
