# Free, pro and enterprise plans. This one file serves the proxy, the Go middleware and the gateways.
version: 1
name: Acme API
docs_url: https://docs.example.com/rate-limits

identify:
  sources:
    - api_key: {header: X-API-Key, file: keys.csv}

plans:
  anonymous: {}
  free: {}
  pro: {}
  enterprise: {}

routes:
  health: {match: GET /healthz, exempt: true}
  login: {match: "POST /login{.format}", on_store_failure: closed}
  search: {match: GET /search}

limits:
  api:
    description: The general budget, which a tenant's users share.
    rate: 100/min
    burst: 20
    cost: {routes: {search: 5}}
    plans:
      anonymous: {rate: 60/h, burst: 10}
      pro: {rate: 1000/min, burst: 200}
      enterprise: {rate: 10000/min, burst: 2000}
  seat:
    description: Keeps one user from spending the whole tenant's budget.
    per: [tenant, user]
    rate: 60/min
    plans:
      pro: {rate: 300/min}
      enterprise: unlimited
  monthly:
    quota: 100k/month
    start_day: attr.billing_day
    plans:
      pro: {quota: 5M/month}
      enterprise: unlimited
  login:
    description: Slows down the guessing of passwords.
    routes: [login]
    per: ip
    algorithm: sliding_log
    rate: 5/15min

overrides: {how: Open a ticket with the rate and the dates., lead_time: 2d}
terms: {sla: false}

examples: # weir check runs them
  the 11th request without a key is refused:
    allowed: 10
    refused_by: api
  a search costs five:
    request: GET /search
    caller: {tenant: initech, plan: free}
    allowed: 4
    refused_by: api
  guessing stops after five tries, for a quarter of an hour:
    request: POST /login
    steps:
      - {allowed: 5, refused_by: login}
      - {wait: 14min, refused_by: login}
      - {wait: 1min, allowed: 5}
