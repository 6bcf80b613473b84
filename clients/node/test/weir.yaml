# Each test sends its own X-Caller, so one Weir serves them all.
identify:
  sources:
    - api_key: {header: X-API-Key, file: keys.csv}

plans: [pro]

response:
  cors_origins: [https://app.example.com]

routes:
  two: /two
  mounted: /v1/mounted
  teapot: /teapot
  tokens: /tokens
  header: /header
  chat: POST /v1/chat/completions
  slot: /slot
  login: POST /login
  account: POST /account
  paced: /paced
  brisk: /brisk

limits:
  two: {routes: [two], per: header.x-caller, rate: 2/h, algorithm: sliding_log}
  mounted: {routes: [mounted], when: {query.page: "2"}, per: header.x-caller, rate: 9/h, algorithm: sliding_log}
  teapot:
    routes: [teapot]
    per: header.x-caller
    rate: 1/h
    response: {status: 418, refusal_headers: {X-Reason: tea}, body: {message: "Wait for {limit}."}}
  tokens:
    routes: [tokens, slot]
    per: header.x-caller
    unit: tokens
    rate: 1000/h
    algorithm: sliding_log
  header:
    routes: [header]
    per: header.x-caller
    rate: 1000/h
    algorithm: sliding_log
    cost: {estimate: 100, response_header: X-Used}
  model: {routes: [chat], per: header.x-caller, rate: 1000/h, algorithm: sliding_log, cost: llm}
  slot: {routes: [slot], per: header.x-caller, concurrency: 1}
  login: {routes: [login], per: header.x-caller, rate: 5/h, algorithm: sliding_log, count_status: [401]}
  account: {routes: [account], per: body.email, rate: 1/h, algorithm: sliding_log}
  paced: {routes: [paced], per: header.x-caller, rate: 1/10s, max_wait: 1min}
  brisk: {routes: [brisk], per: header.x-caller, rate: 1/2200ms, max_wait: 1min}
  office: {when: {ip: 192.0.2.7}, rate: 0/s}
  spelling: {when: {header.x-name: Zoë}, rate: 0/s}
