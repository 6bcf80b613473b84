http:
  routers:
    api:
      rule: PathPrefix(`/`)
      middlewares: [weir]
      service: api

  middlewares:
    weir:
      forwardAuth:
        address: http://127.0.0.1:8080/v1/auth
        trustForwardHeader: false
        # The client's headers that match are dropped, and Weir's go to the API. Traefik cannot give
        # the client the quota headers of an allowed request, but the API can copy them to its response.
        authResponseHeadersRegex: (?i)^(X[-_]Weir[-_]|(X-)?RateLimit)

  services:
    api:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
