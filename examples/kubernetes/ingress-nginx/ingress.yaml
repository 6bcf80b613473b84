# The Ingress sends requests to Weir, which forwards them to the API. That needs no snippets.
#
# Do not use auth-url in its place. nginx turns a 429 from there into a 500, and only a snippet can turn the 403 of
# /v1/auth/nginx back into Weir's answer. Keep 429 out of the controller's custom-http-errors, which replaces the body.
#
# The controller must see the client's address: give its Service externalTrafficPolicy: Local, or use the PROXY protocol.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: api
  annotations:
    # Uploads, event streams and WebSockets pass as they arrive, and Weir can refuse an upload before it is sent.
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
spec:
  ingressClassName: nginx
  rules:
    - host: api.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: weir, port: {name: http}}
---
# The policy trusts the pods' network, so no other pod may reach the proxy and claim an address.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: weir
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/instance: weir}
  ingress:
    - ports: [{port: http}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: ingress-nginx}
    - ports: [{port: admin}] # for Prometheus
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
