# Weir is Envoy's rate limit service, in the namespace default. The Secret weir has the keys token and store.
#   helm install weir packaging/helm/weir --values THIS_FILE --set image=REPOSITORY:TAG
mode: envoy
replicas: 2
secrets:
  token: {name: weir}
  store: {name: weir}
  files: [weir-tokens]
# Envoy gets a token that can only ask for decisions. The Secret weir-tokens has the key tokens.txt, with the line
#   envoy check TOKEN
extraArgs: [--token-file=/etc/weir/tokens.txt]
policy: |
  limits:
    api: {rate: 100/min, per: ip}
