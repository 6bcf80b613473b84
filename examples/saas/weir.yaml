# The policy of a made-up SaaS API. It shows most of what a policy can say; only `limits` is required.
version: 1
name: Acme API
scope: global # every region shares one count; with `region`, each counts alone
docs_url: https://docs.example.com/rate-limits
on_store_failure: local # without Redis, each instance keeps limiting by itself

identify:
  trusted_proxies: [10.0.0.0/8] # only these may speak for a caller
  client_ip_header: X-Forwarded-For
  ipv6_prefix: 64 # one subscriber holds a whole network
  sources: # the first that verifies the caller counts
    - api_key: {header: X-API-Key, file: keys.csv}
    - jwt:
        jwks: https://auth.example.com/jwks.json
        issuer: https://auth.example.com
        audience: api
        claims: {tenant: org, user: sub, plan: plan, attr.mode: mode}
    - lookup: {header: Authorization, url: "http://127.0.0.1:9000/whoami", timeout: 200ms, cache: 1min}
    - headers: {tenant: X-Tenant, user: X-User, plan: X-Plan}

plans: # a weight is the plan's share of capacity under load
  anonymous: {weight: 1}
  free: {weight: 1}
  pro: {weight: 4}
  enterprise: {weight: 10, publish: process} # negotiated, so the docs say how to ask and give no numbers

routes:
  health: {match: GET /healthz, exempt: true}
  login: {match: "POST /login{.format}", on_store_failure: closed} # an outage must not help to guess passwords
  search: {match: [GET /search, "GET /v1/{kind}/search"], on_store_failure: open}
  export: {match: POST /v1/exports}
  webhooks: {match: POST /webhooks/}
  chat:
    match: POST /v1/chat
    response: # this endpoint's clients expect its own error shape
      body: {error: {type: "{code}", message: "{detail}", retry_after: "{retry_after}"}}
  graphql:
    match: /graphql
    graphql: {schema: schema.graphql, model: github, max_cost: 1000, report_cost: true}

limits:
  # A token bucket for each tenant: `burst` at once, then `rate`.
  api:
    description: The general budget.
    rate: 100/min
    burst: 20
    except: [graphql]
    cost: {routes: {search: 5}}
    plans:
      anonymous: {rate: 60/h, burst: 10}
      pro: {rate: 1000/min, burst: 200}
      enterprise: {rate: 10000/min, burst: 2000, prefetch: 1s} # busy enough to spare Redis most calls

  # One user cannot spend all that the tenant has.
  seat:
    per: [tenant, user]
    rate: 60/min
    plans: {pro: {rate: 300/min}, enterprise: unlimited}

  # Each tenant's month starts on its billing day, a column of keys.csv.
  monthly:
    quota: 100000/month
    timezone: UTC
    start_day: attr.billing_day
    plans: {pro: {quota: 5000000/month}, enterprise: unlimited}

  # Only test keys meet this one.
  sandbox: {when: {attr.mode: test}, quota: 10000/day}

  # Logins are counted by address, against one guesser, and by account, against many.
  login_ip: {routes: [login], per: ip, algorithm: sliding_log, rate: 10/15min, overridable: false}
  login_account:
    routes: [login]
    per: body.email
    algorithm: sliding_log
    rate: 5/15min
    count_status: [401, 403] # only failures count
    block_for: 30min

  # An export is slow, so what matters is how many run at once.
  exports: {routes: [export], concurrency: 3}

  # The receiver fails on spikes, so requests wait their turn.
  webhooks: {routes: [webhooks], per: global, algorithm: leaky_bucket, rate: 50/s, max_wait: 2s}

  # An estimate is charged first, and corrected to what the response reports.
  tokens:
    routes: [chat]
    unit: tokens
    rate: 60000/min
    burst: 20000
    cost:
      estimate: 1000
      request_json: max_tokens
      response_json: [usage.prompt_tokens, usage.completion_tokens]

  # A query is priced against the schema before it runs.
  points: {routes: [graphql], unit: points, cost: graphql, rate: 100/s, burst: 2000}

  # On trial: it logs whom it would refuse. Once enforced, its numbers will stay private.
  scraping:
    per: ip
    rate: 600/min
    secondary: true
    mode: shadow

  # A tightening, announced six weeks ahead and brought in by steps.
  search:
    routes: [search]
    rate: 600/min
    next:
      rate: 300/min
      announced: 2027-01-04
      steps: [{from: 2027-02-15, share: 10%}, {from: 2027-03-01, share: 100%}]

capacity:
  max_in_flight: 200 # on each instance; beyond it, tenants queue by weight
  max_wait: 1s
  fleet: {max_in_flight: 1000, reserve_critical: 20%}
  priority: # low is shed first
    - {routes: [login], level: critical}
    - {when: {attr.mode: test}, level: low}

response:
  headers: [x-ratelimit, ietf]
  reset: epoch
  cors_origins: [https://app.example.com]

endpoints: # Weir answers these itself
  usage: /rate_limit
  docs: /rate-limits

lint:
  waive: [{rule: shared-bucket, limit: webhooks, reason: The receiver takes 50 a second in all.}]

# What callers are promised. `weir docs` publishes it, and `weir lint` and `weir diff` hold the policy to it.
overrides:
  how: Open a ticket with your organisation, the rate and the dates.
  lead_time: 2d
changes:
  notice: 6w
terms:
  sla: false
  abuse: Scraping, credential stuffing and retrying before Retry-After can get a key suspended.

# What the policy must decide. `weir check` runs each from empty counts, on a clock of its own.
examples:
  a pro tenant's burst is 200:
    caller: {tenant: acme, plan: pro}
    allowed: 200
    refused_by: api
  five wrong passwords lock an account for half an hour:
    request: POST /login
    body: {email: a@example.com}
    upstream_status: 401
    steps:
      - {allowed: 5, refused_by: login_account}
      - {wait: 29min, ip: 203.0.113.9, refused_by: login_account}
      - {wait: 1min, upstream_status: 200, allowed: 1}
  three exports run at once:
    request: POST /v1/exports
    caller: {tenant: acme, plan: pro}
    lasts: 1min
    allowed: 3
    refused_by: exports
  search is tighter from March:
    at: 2027-03-01
    request: GET /search
    caller: {tenant: globex, plan: enterprise}
    allowed: 300
    refused_by: search
