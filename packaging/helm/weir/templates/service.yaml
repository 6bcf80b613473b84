# The admin port is in no Service. Reach it with kubectl port-forward, and scrape it on each pod.
apiVersion: v1
kind: Service
metadata:
  {{- include "weir.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- if ne .Values.service.type "ClusterIP" }}
  externalTrafficPolicy: Local # or every caller would have a node's address
  {{- end }}
  selector:
    {{- include "weir.selector" . | nindent 4 }}
  ports:
    - {name: {{ if .Values.secrets.tls.name }}https{{ else }}http{{ end }}, port: {{ int .Values.service.port }}, targetPort: http}
    {{- if eq .Values.mode "envoy" }}
    - {name: grpc, port: 8082, targetPort: grpc}
    {{- end }}
