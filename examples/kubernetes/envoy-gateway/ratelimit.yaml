# Has the Gateway's Envoy ask Weir about each request. Envoy Gateway's own rate limits cannot name another service, so
# this is a patch, which its configuration must allow: extensionApis.enableEnvoyPatchPolicy: true.
#
# A patch that does not apply limits nothing, so see that this says Programmed, also after each upgrade:
#   kubectl get envoypatchpolicy weir --output yaml
#
# Each value is a --part of weir export envoy. Do not also give this Gateway a global rateLimit in a BackendTrafficPolicy.
# default/api/http is the Gateway's namespace, name and listener. With the runtime flag XDSNameSchemeV2, the Listener is
# tcp-80 and the RouteConfiguration http-80. An HTTPS listener has filter_chains/0 in place of default_filter_chain.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyPatchPolicy
metadata:
  name: weir
  namespace: default
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: api}
  type: JSONPatch
  jsonPatches:
    # --part cluster
    - type: type.googleapis.com/envoy.config.cluster.v3.Cluster
      name: weir
      operation:
        op: add
        path: ""
        value:
          name: weir
          type: STRICT_DNS
          dns_lookup_family: V4_PREFERRED
          connect_timeout: 1s
          typed_extension_protocol_options:
            envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
              "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
              explicit_http_config: {http2_protocol_options: {}}
          load_assignment:
            cluster_name: weir
            endpoints:
              - lb_endpoints:
                  - endpoint: {address: {socket_address: {address: "weir.default.svc.cluster.local", port_value: 8082}}}

    # --part filter
    - type: type.googleapis.com/envoy.config.listener.v3.Listener
      name: default/api/http
      operation:
        op: add
        path: /default_filter_chain/filters/0/typed_config/http_filters/0
        value:
          name: envoy.filters.http.ratelimit
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
            domain: weir
            timeout: 0.250s
            # With false, a request whose call fails passes unlimited, and a header that is not UTF-8 fails the call.
            failure_mode_deny: true
            rate_limited_as_resource_exhausted: true
            rate_limit_service:
              transport_api_version: V3
              grpc_service:
                envoy_grpc: {cluster_name: weir}
                initial_metadata:
                  - {key: x-weir-token, value: "%ENVIRONMENT(WEIR_TOKEN)%"}

    # --part actions. Export it again when the policy starts to read another header, such as X-API-Key.
    - type: type.googleapis.com/envoy.config.route.v3.RouteConfiguration
      name: default/api/http
      operation:
        op: add
        jsonPath: $.virtual_hosts[*]
        path: /rate_limits
        value:
          - actions:
              - request_headers: {header_name: ":method", descriptor_key: method}
              - request_headers: {header_name: ":path", descriptor_key: path, skip_if_absent: true}
              - request_headers: {header_name: ":authority", descriptor_key: host, skip_if_absent: true}
              - request_headers: {header_name: "access-control-request-method", descriptor_key: "header.access-control-request-method", skip_if_absent: true}
              - request_headers: {header_name: "authorization", descriptor_key: "header.authorization", skip_if_absent: true}
              - request_headers: {header_name: "cookie", descriptor_key: "header.cookie", skip_if_absent: true}
              - request_headers: {header_name: "origin", descriptor_key: "header.origin", skip_if_absent: true}
          - actions:
              - remote_address: {}
    - type: type.googleapis.com/envoy.config.route.v3.RouteConfiguration
      name: default/api/http
      operation:
        op: add
        jsonPath: $.virtual_hosts[*]
        path: /response_headers_to_remove
        value:
          [x-ratelimit-limit, x-ratelimit-remaining, x-ratelimit-reset, x-ratelimit-resource, ratelimit, ratelimit-policy,
           ratelimit-limit, ratelimit-remaining, ratelimit-reset]

    # --part replies. Without it, every refusal is a 429.
    - type: type.googleapis.com/envoy.config.listener.v3.Listener
      name: default/api/http
      operation:
        op: add
        path: /default_filter_chain/filters/0/typed_config/local_reply_config
        value:
          mappers:
            - status_code: 400
              filter:
                metadata_filter:
                  matcher: {filter: envoy.filters.http.ratelimit, path: [key: status], value: {string_match: {exact: "400"}}}
                  match_if_key_not_found: false
            - status_code: 401
              filter:
                metadata_filter:
                  matcher: {filter: envoy.filters.http.ratelimit, path: [key: status], value: {string_match: {exact: "401"}}}
                  match_if_key_not_found: false
            - status_code: 402
              filter:
                metadata_filter:
                  matcher: {filter: envoy.filters.http.ratelimit, path: [key: status], value: {string_match: {exact: "402"}}}
                  match_if_key_not_found: false
            - status_code: 403
              filter:
                metadata_filter:
                  matcher: {filter: envoy.filters.http.ratelimit, path: [key: status], value: {string_match: {exact: "403"}}}
                  match_if_key_not_found: false
            - status_code: 500
              filter:
                metadata_filter:
                  matcher: {filter: envoy.filters.http.ratelimit, path: [key: status], value: {string_match: {exact: "500"}}}
                  match_if_key_not_found: false
            - status_code: 503
              filter:
                metadata_filter:
                  matcher: {filter: envoy.filters.http.ratelimit, path: [key: status], value: {string_match: {exact: "503"}}}
                  match_if_key_not_found: false
