{{/* Refuses values with which Weir would not start, or would not hold its limits. The schema checks their types. */}}
{{- define "weir.check" -}}
{{- $secrets := .Values.secrets }}
{{- $proxy := eq .Values.mode "proxy" }}

{{- if not .Values.image }}
  {{- fail "image: no image of Weir is published; build the repository's Dockerfile, push it, and give --set image=REPOSITORY:TAG" }}
{{- end }}
{{- if not $secrets.token.name }}
  {{- fail "secrets.token.name: the admin port needs a token; run kubectl create secret generic weir --from-literal=token=$(openssl rand -hex 32), and give --set secrets.token.name=weir" }}
{{- end }}
{{- if eq (empty .Values.policy) (empty .Values.policyConfigMap) }}
  {{- fail "policy: give either --set-file policy=weir.yaml, or a ConfigMap with the key weir.yaml as policyConfigMap" }}
{{- end }}

{{- if $proxy }}
  {{- if not .Values.upstream }}
    {{- fail "upstream: the proxy needs the API's URL, such as http://api:3000; or set mode to decisions or envoy" }}
  {{- end }}
{{- else if or .Values.upstream $secrets.upstreamKey.name }}
  {{- fail "mode: only the proxy takes upstream and secrets.upstreamKey" }}
{{- else if ne .Values.service.type "ClusterIP" }}
  {{- fail "service.type: the decision service believes its callers, so only the proxy may be opened beyond the cluster" }}
{{- end }}
{{- if and (eq .Values.mode "envoy") (eq (int .Values.service.port) 8082) }}
  {{- fail "service.port: 8082 is the port of the rate limit service; choose another for HTTP" }}
{{- end }}

{{- if not $secrets.store.name }}
  {{- if or (kindIs "invalid" .Values.replicas) (gt (int .Values.replicas) 1) }}
    {{- fail "replicas: without Redis each replica would allow the whole of every limit; give secrets.store, or keep one replica" }}
  {{- end }}
  {{- if $secrets.database.name }}
    {{- fail "secrets.database: instances that share a record must share their counts; give secrets.store too" }}
  {{- end }}
{{- end }}

{{- if .Values.policy }}
  {{- $policy := fromYaml .Values.policy }}
  {{- if $policy.Error }}
    {{- fail (printf "policy: want the YAML of a policy, as from --set-file policy=weir.yaml: %s" $policy.Error) }}
  {{- end }}
  {{- $namesProxies := and (kindIs "map" $policy.identify) (hasKey $policy.identify "trusted_proxies") }}
  {{- if and $proxy (eq .Values.service.type "ClusterIP") (not $namesProxies) }}
    {{- fail "policy: behind an ingress all callers would share its address, and so one limit; list the ingress's network in identify.trusted_proxies, or write [] there if callers reach Weir directly" }}
  {{- end }}
{{- end }}

{{/* The flags that would show a secret or undo a check, each with the value that takes its place. */}}
{{- $owned := dict
  "token" "secrets.token" "store" "secrets.store" "database" "secrets.database"
  "upstream-key" "secrets.upstreamKey" "upstream-key-file" "secrets.upstreamKey"
  "tls-cert" "secrets.tls" "tls-key" "secrets.tls" "tls-listeners" "secrets.tls"
  "peer" "WEIR_PEER in env, with valueFrom" "upstream" "upstream" "policy" "policy" "limit" "policy"
  "listen" "service.port" "admin" "kubectl port-forward" "grpc" "mode" "data" "persistence"
  "stop-delay" "stopDelaySeconds" "stop-timeout" "stopTimeoutSeconds"
}}
{{- range $flag, $instead := $owned }}
  {{- range $.Values.extraArgs }}
    {{- if regexMatch (printf "^--%s($|[= ])" $flag) . }}
      {{- fail (printf "extraArgs: in place of --%s, use %s" $flag $instead) }}
    {{- end }}
  {{- end }}
  {{- $variable := printf "WEIR_%s" ($flag | upper | replace "-" "_") }}
  {{- range $.Values.env }}
    {{- if and (eq .name $variable) (not (and (eq $flag "peer") .valueFrom)) }}
      {{- fail (printf "env: in place of this %s, use %s" $variable $instead) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
