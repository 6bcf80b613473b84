# Weir is a proxy between ingress-nginx and the Service api. The Secret weir has the keys token and store.
#   helm install weir packaging/helm/weir --values THIS_FILE --set image=REPOSITORY:TAG
upstream: http://api:3000
replicas: 2
secrets:
  token: {name: weir}
  store: {name: weir}
policy: |
  identify:
    # The network of the controller's pods. Only from there is X-Forwarded-For believed.
    trusted_proxies: [10.0.0.0/8]
  limits:
    api: {rate: 100/min, per: ip}
