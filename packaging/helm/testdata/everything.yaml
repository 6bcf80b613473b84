imagePullSecrets: [{name: pull}]
upstream: http://api:3000
policy: ""
policyConfigMap: mine
secrets:
  store: {name: weir}
  database: {name: weir}
  upstreamKey: {name: provider, key: api-key}
  tls: {name: certificate}
  files: [keys]
env:
  - {name: GOMEMLIMIT, value: 800MiB}
  - {name: WEIR_PEER, valueFrom: {secretKeyRef: {name: weir, key: peers}}}
envFrom: [{secretRef: {name: variables}}]
extraArgs: [--region=eu, --store-prefix, "shop:"]
replicas: null
service: {type: LoadBalancer, port: 443, annotations: {example.com/internal: "true"}}
podSecurityContext: {runAsUser: null, runAsGroup: null, fsGroup: null}
podAnnotations: {prometheus.io/port: "8081"}
podLabels: {team: edge}
serviceAccountName: default
priorityClassName: system-cluster-critical
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: edge, operator: Exists}]
affinity:
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
        labelSelector: {matchLabels: {app.kubernetes.io/name: weir}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: topology.kubernetes.io/zone
    whenUnsatisfiable: DoNotSchedule
    labelSelector: {matchLabels: {app.kubernetes.io/name: weir}}
