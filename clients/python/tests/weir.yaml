# Each test is a new X-Caller. Nothing recovers while the tests run, so what remains is exact.
version: 1
identify:
  sources:
    - api_key: {header: X-API-Key, file: keys.csv}
plans: {anonymous: {}, pro: {}}
routes:
  hello: /hello
  worded: /worded
  login: /login
  slot: /slot/{kind}
  work: /work/{kind}
  body: POST /body
  chat: POST /v1/chat/completions
  paced: /paced
  address: /address
  rooted: /api/rooted
limits:
  hello: {routes: [hello, rooted], per: header.x-caller, algorithm: sliding_log, rate: 2/h}
  worded:
    routes: [worded]
    per: header.x-caller
    algorithm: sliding_log
    rate: 1/h
    response: {status: 403, add_headers: {X-Used: "{used}"}, refusal_headers: {X-Reason: slow}, body: {message: Enough.}}
  login: {routes: [login], per: header.x-caller, algorithm: sliding_log, rate: 2/h, count_status: [401]}
  slot: {routes: [slot], per: header.x-caller, concurrency: 1}
  work:
    routes: [work]
    per: header.x-caller
    unit: points
    rate: 1/24h
    burst: 1000
    cost: {estimate: 100, response_header: X-Points}
  account: {routes: [body], per: [header.x-caller, body.account], algorithm: sliding_log, rate: 1/h}
  tokens: {routes: [chat], per: header.x-caller, rate: 1/24h, burst: 10000, cost: llm}
  paced: {routes: [paced], per: header.x-caller, algorithm: leaky_bucket, rate: 1/h, max_wait: 1h}
  address: {routes: [address], per: [header.x-caller, ip], algorithm: sliding_log, rate: 1/h}
