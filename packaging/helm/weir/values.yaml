# The manual's page is docs/operate/kubernetes.md.

# No image is published. Build the repository's Dockerfile, push it, and give it here as REPOSITORY:TAG. Required.
image: ""
imagePullSecrets: []

# proxy:     forwards to the upstream what is within the limits.
# decisions: answers /v1/check, /v1/settle and forward auth.
# envoy:     does as decisions, and is Envoy's rate limit service on port 8082.
mode: proxy

# The API's URL, such as http://api:3000. Required for the proxy.
upstream: ""

# The policy's text, as from --set-file policy=weir.yaml. Or name a ConfigMap of your own that has the key weir.yaml,
# and any other file that the policy names. Give one of the two. A change to either restarts no pod.
policy: ""
policyConfigMap: ""

# Secrets that exist in the release's namespace.
secrets:
  # For the admin API, the decision service and Envoy. It has every scope. Required.
  token: {name: "", key: token}
  # Redis's URL. Releases with one Redis share their counts, unless extraArgs gives each its own --store-prefix.
  store: {name: "", key: store}
  # PostgreSQL's URL, for the record. It needs the store.
  database: {name: "", key: database}
  # The LLM provider's key, for the proxy. It changes with no restart.
  upstreamKey: {name: "", key: upstream-key}
  # A kubernetes.io/tls Secret, for every port but the admin port. It changes with no restart.
  tls: {name: ""}
  # Secrets whose keys become files beside the policy in /etc/weir, such as keys.csv. They change with no restart.
  files: []

# More variables, as in a container: for ${VAR} in the policy, OTEL_* and WEIR_PEER.
env: []
envFrom: []

# More flags of weir serve, such as --log-format=json. Those that carry a secret, or that the chart sets, are refused.
extraArgs: []

# More than one needs secrets.store. So does null, which leaves the number to an autoscaler.
replicas: 1

# With no store, a volume keeps the quotas, tenants, keys and overrides. One pod at a time can use it, so an upgrade
# stops the old pod first. If it is not enabled, they are lost with each pod. With a store, no volume is claimed.
persistence:
  enabled: true
  size: 1Gi
  storageClass: "" # the cluster's default

# A pod that is told to stop serves for the delay, while it is taken out of the Service. Running requests then get the
# timeout to finish. The pod's grace period is the two together, and 10 seconds to save its data.
stopDelaySeconds: 10
stopTimeoutSeconds: 25

service:
  type: ClusterIP # or, for the proxy, LoadBalancer or NodePort
  port: 8080
  annotations: {}

resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}

# The image's user. Set these to null where the cluster assigns them.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532

podAnnotations: {}
podLabels: {}
serviceAccountName: "" # one that exists, as for a mesh; Weir itself never calls Kubernetes
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
