{{- if include "weir.claimsVolume" . -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "weir.metadata" . | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep # it has the record, which must outlast an uninstall or a move to Redis
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .Values.persistence.size }}}
{{- end }}
