# A Gateway before the Service api, for Envoy Gateway 1.9 with the GatewayClass eg. ratelimit.yaml adds Weir to it.
#
# For limits that need the proxy, or to do without the patch, install the chart as a proxy, as in ../ingress-nginx,
# and make the route's backend {name: weir, port: 8080}.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: api
  namespace: default
spec:
  gatewayClassName: eg
  infrastructure:
    parametersRef: {group: gateway.envoyproxy.io, kind: EnvoyProxy, name: api}
  listeners:
    - {name: http, protocol: HTTP, port: 80}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: api
  namespace: default
spec:
  parentRefs: [{name: api}]
  hostnames: [api.example.com]
  rules:
    - backendRefs: [{name: api, port: 3000}]
---
# Gives Envoy its token as a variable, so that the patch need not hold it. The Secret is in the namespace of Envoy's
# pods, which is envoy-gateway-system by default. Its token has no newline at the end.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
metadata:
  name: api
  namespace: default
spec:
  provider:
    type: Kubernetes
    kubernetes:
      envoyDeployment:
        container:
          env:
            - name: WEIR_TOKEN
              valueFrom: {secretKeyRef: {name: weir-envoy, key: token}}
