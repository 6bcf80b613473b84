{{- include "weir.check" . }}
{{- $secrets := .Values.secrets }}
{{- $envoy := eq .Values.mode "envoy" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "weir.metadata" . | nindent 2 }}
spec:
  {{- if not (kindIs "invalid" .Values.replicas) }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  strategy:
    {{- if include "weir.claimsVolume" . }}
    type: Recreate # Weir refuses data that another process has open
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
    {{- end }}
  selector:
    matchLabels:
      {{- include "weir.selector" . | nindent 6 }}
  # Nothing here depends on the policy's text, so a change to it restarts no pod.
  template:
    metadata:
      labels:
        {{- merge (include "weir.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # a Service named weir would add variables that start with WEIR_
      terminationGracePeriodSeconds: {{ add .Values.stopDelaySeconds .Values.stopTimeoutSeconds 10 }}
      securityContext:
        {{- $strict := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
        {{- mergeOverwrite $strict (.Values.podSecurityContext | default dict) | toYaml | nindent 8 }}
      containers:
        - name: weir
          image: {{ quote .Values.image }}
          args:
            - serve
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          # Variables, and not flags, so that the admin commands work under kubectl exec.
          env:
            - {name: WEIR_POLICY, value: /etc/weir/weir.yaml}
            - {name: WEIR_LISTEN, value: ":8080"}
            - {name: WEIR_ADMIN, value: ":8081"}
            {{- if $envoy }}
            - {name: WEIR_GRPC, value: ":8082"}
            {{- end }}
            {{- with .Values.upstream }}
            - {name: WEIR_UPSTREAM, value: {{ quote . }}}
            {{- end }}
            - {name: WEIR_DATA, value: /data}
            - {name: WEIR_STOP_DELAY, value: {{ int .Values.stopDelaySeconds }}s}
            - {name: WEIR_STOP_TIMEOUT, value: {{ int .Values.stopTimeoutSeconds }}s}
            - name: WEIR_TOKEN
              {{- include "weir.secretKeyRef" $secrets.token | nindent 14 }}
            {{- if $secrets.store.name }}
            - name: WEIR_STORE
              {{- include "weir.secretKeyRef" $secrets.store | nindent 14 }}
            {{- end }}
            {{- if $secrets.database.name }}
            - name: WEIR_DATABASE
              {{- include "weir.secretKeyRef" $secrets.database | nindent 14 }}
            {{- end }}
            {{- if $secrets.upstreamKey.name }}
            - {name: WEIR_UPSTREAM_KEY_FILE, value: /etc/weir/secrets/upstream-key}
            {{- end }}
            {{- if $secrets.tls.name }}
            - {name: WEIR_TLS_CERT, value: /etc/weir/secrets/tls.crt}
            - {name: WEIR_TLS_KEY, value: /etc/weir/secrets/tls.key}
            - {name: WEIR_TLS_LISTENERS, value: "public,grpc"}
            {{- end }}
            {{- if not (include "weir.setsMemoryLimit" .) }}
            - name: GOMEMLIMIT
              valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 8081}
            {{- if $envoy }}
            - {name: grpc, containerPort: 8082}
            {{- end }}
          # Weir listens once it has upgraded its tables, which may take minutes.
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The whole volume: the kubelet never updates a subPath.
            - {name: config, mountPath: /etc/weir, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          projected:
            defaultMode: 288 # 0440
            sources:
              - configMap: {name: {{ .Values.policyConfigMap | default (include "weir.name" .) | quote }}}
              {{- range $secrets.files }}
              - secret: {name: {{ quote . }}}
              {{- end }}
              {{- with $secrets.upstreamKey.name }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: {{ quote $secrets.upstreamKey.key }}, path: secrets/upstream-key}]
              {{- end }}
              {{- with $secrets.tls.name }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: tls.crt, path: secrets/tls.crt}, {key: tls.key, path: secrets/tls.key}]
              {{- end }}
        - name: data
          {{- if include "weir.claimsVolume" . }}
          persistentVolumeClaim: {claimName: {{ include "weir.name" . }}}
          {{- else }}
          emptyDir: {} # each pod's own, which outlasts a restart of its container
          {{- end }}
        - {name: tmp, emptyDir: {}}
      {{- range $key, $value := pick .Values "imagePullSecrets" "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with $value }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
