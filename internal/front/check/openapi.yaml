openapi: 3.0.3
info:
  title: Weir decision service
  version: "1"
  description: What `weir serve` answers when it has no `--upstream`.
servers:
  - url: /
security:
  - bearer: []
  - header: []
  - {}
paths:
  /v1/check:
    post:
      operationId: check
      summary: Decide on a request, and charge it if it is allowed.
      description: >-
        Read `X-Weir-Decision` before the status. If it is `refused`, pass the answer on to the caller as it is, with its
        status, headers and body. An answer without it is about the call, such as a wrong token, and not for the caller.
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Check"}
      responses:
        "200":
          description: Allowed. The quota headers are those that the policy's `response.headers` picks.
          headers: &quota
            X-Weir-Decision:
              description: On each answer of `/v1/check` that is about the described request.
              schema: {type: string, enum: [allowed, refused, body-needed]}
            X-RateLimit-Limit: {description: "A whole number, or money such as $50.", schema: {type: string}}
            X-RateLimit-Remaining: {schema: {type: string}}
            X-RateLimit-Reset: {schema: {type: integer, format: int64}}
            X-RateLimit-Resource: {schema: {type: string}}
            RateLimit-Policy: {schema: {type: string}}
            RateLimit: {schema: {type: string}}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Allowed"}
        "400": {$ref: "#/components/responses/RefusedOrWrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "402": {$ref: "#/components/responses/NoCredits"}
        "403": {$ref: "#/components/responses/RefusedOrWrong"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "415": {$ref: "#/components/responses/Wrong"}
        "428":
          description: "`body_needed`: the call has `has_body`, and a limit needs the body. Nothing was charged."
          headers:
            X-Weir-Decision: {required: true, schema: {type: string, enum: [body-needed]}}
          content:
            application/problem+json:
              schema: {$ref: "#/components/schemas/Problem"}
        "429": {$ref: "#/components/responses/Refused"}
        "503": {$ref: "#/components/responses/Refused"}
  /v1/settle:
    post:
      operationId: settle
      summary: Release a request's slots, and correct its charges to its status and real cost.
      description: A receipt counts once, however often and to whichever instance it is sent.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Settle"}
      responses:
        "200":
          description: Settled, now or before.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Settled"}
        "400": {$ref: "#/components/responses/Wrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Wrong"}
        "409":
          description: "`receipt_not_here`: it was issued without Redis, and settles only in the process that issued it."
          content: &problem
            application/problem+json:
              schema: {$ref: "#/components/schemas/Problem"}
        "410":
          description: "`receipt_expired`: its hold is over. The slots are free and the charges stand."
          content: *problem
        "413": {$ref: "#/components/responses/TooLarge"}
        "503":
          description: >-
            `limiter_unavailable`: the store did not answer; or `overloaded`: there is no memory for so large a body.
            It is safe to send the receipt again.
          content: *problem
  /v1/auth:
    get:
      operationId: auth
      summary: Forward auth for Caddy and Traefik.
      description: Any method will do. The other headers are read as the client's own.
      parameters: &forwarded
        - {name: X-Forwarded-Method, in: header, required: true, schema: {type: string}}
        - {name: X-Forwarded-Uri, in: header, required: true, schema: {type: string}}
        - {name: X-Forwarded-Host, in: header, required: true, schema: {type: string}}
        - name: X-Forwarded-For
          in: header
          required: true
          description: Its last entry is the address that connected to the gateway.
          schema: {type: string}
      responses:
        "200": {$ref: "#/components/responses/Passed"}
        "400": {$ref: "#/components/responses/RefusedOrWrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "402": {$ref: "#/components/responses/NoCredits"}
        "403": {$ref: "#/components/responses/RefusedOrWrong"}
        "429": {$ref: "#/components/responses/Refused"}
        "500":
          description: "`limit_needs_proxy`: a limit on this request needs its body or its response."
          content: *problem
        "503": {$ref: "#/components/responses/Refused"}
  /v1/auth/nginx:
    get:
      operationId: authNginx
      summary: Forward auth for nginx's auth_request.
      parameters: *forwarded
      responses:
        "200": {$ref: "#/components/responses/Passed"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403":
          description: Any other answer of `/v1/auth`, with its headers, and with its status and body in headers too.
          headers:
            X-Weir-Status: {required: true, schema: {type: integer, minimum: 400, maximum: 599}}
            X-Weir-Content-Type: {required: true, schema: {type: string}}
            X-Weir-Body: {required: true, schema: {type: string}}
            Retry-After: {schema: {type: integer, minimum: 1}}
  /v1/openapi.yaml:
    get:
      operationId: describe
      summary: This description.
      security: []
      responses:
        "200":
          description: OpenAPI 3.0.
          content:
            application/yaml: {}
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: "`--token`, or one from `--token-file` with the scope check. Another gets 403 `insufficient_scope`."}
    header: {type: apiKey, in: header, name: X-Weir-Token, description: "The same, where Authorization is the client's."}
  responses:
    Passed:
      description: Allowed, with the quota headers and the caller's identity. Each `attr.NAME` is `X-Weir-Attr-NAME`.
      headers:
        <<: *quota
        X-Weir-Tenant: {schema: {type: string}}
        X-Weir-User: {schema: {type: string}}
        X-Weir-Key: {schema: {type: string}}
        X-Weir-Plan: {schema: {type: string}}
    Refused:
      description: What the caller should get. The body is the API's own envelope if the policy has `response.body`.
      headers:
        <<: *quota
        Retry-After: {required: true, schema: {type: integer, minimum: 1}}
      content: &refusal
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
        application/json:
          schema: {}
    NoCredits:
      description: "`credits_exhausted`: the caller's balance does not cover the request. There is no `Retry-After`."
      headers: *quota
      content: *refusal
    RefusedOrWrong:
      description: >-
        With `X-RateLimit-Resource`, a refusal that waiting cannot help: `blocked` or `cost_exceeds_limit`.
        Without it, a wrong call.
      headers: *quota
      content: *refusal
    Wrong:
      description: A wrong call. `detail` names the field or the cause.
      content: *problem
    NoToken:
      description: >-
        `token_required`: the token is missing or wrong. Or `identity_required`, which the caller should get:
        the policy has `identify.required`, and nothing verified the caller.
      content: *problem
    TooLarge:
      description: "`request_too_large`: the body is past 48 MiB for a check, or 1 MiB for a settlement."
      content: *problem
  schemas:
    Check:
      type: object
      additionalProperties: false
      example: {method: GET, path: /search?q=weir, ip: 192.0.2.1, attributes: {tenant: acme, plan: pro}}
      properties:
        method: {type: string, nullable: true, default: GET}
        path: {type: string, nullable: true, default: /, description: "As it was sent, with its query if it has one."}
        host: {type: string, nullable: true, description: By default the `Host` among the headers.}
        ip: {type: string, nullable: true, description: The caller's address. All callers without one are one caller.}
        headers: {$ref: "#/components/schemas/Headers"}
        body:
          nullable: true
          description: For limits that read the body. A string is its text, and any other value is what it was parsed to.
        body_base64:
          type: string
          format: byte
          nullable: true
          description: In place of `body`, its own bytes. `Content-Type` and `Content-Encoding` keep their meaning.
        has_body:
          type: boolean
          nullable: true
          description: The request has a body that is not in this call. If a limit needs it, the answer is 428.
        caller_waits:
          type: boolean
          nullable: true
          description: A leaky bucket does not hold the answer, which has `delay_ms` instead.
        attributes:
          type: object
          nullable: true
          description: >-
            Who calls: `tenant`, `user`, `key`, `plan` and any `attr.NAME`.
            They are believed, and the policy's sources are not asked.
            `key` is an id, which is stored and logged; a credential belongs in `headers`.
          additionalProperties: {type: string, nullable: true}
        cost: {$ref: "#/components/schemas/Cost"}
        hold:
          type: string
          nullable: true
          default: 1min
          description: How long the receipt and the request's slots last, from 1ms to 1h.
    Headers:
      type: object
      nullable: true
      additionalProperties:
        oneOf:
          - {type: string, nullable: true}
          - {type: array, items: {type: string}}
    Cost:
      type: object
      nullable: true
      description: Amounts by a limit's name or unit. They are whole, or for a limit in money, dollars up to 1,000.
      additionalProperties: {type: number, nullable: true, minimum: 0, maximum: 1000000000000}
    Allowed:
      type: object
      additionalProperties: false
      required: [allowed, limits, receipt, caller]
      properties:
        allowed: {type: boolean, enum: [true]}
        limits:
          type: array
          items: {$ref: "#/components/schemas/Limit"}
        receipt: {type: string}
        caller: {$ref: "#/components/schemas/Caller"}
        delay_ms: {type: integer, format: int64, minimum: 1, description: "With `caller_waits`: how long to wait first."}
        settle:
          type: boolean
          enum: [true]
          description: The outcome matters, so call `/v1/settle`. Without it, call that only to give a cost or usage.
        settle_headers:
          type: array
          items: {type: string}
          description: The response's headers that hold a cost, in lower case. Give them to `/v1/settle`.
    Caller:
      type: object
      description: Who calls, as in the identity headers but not percent-encoded. Empty values are left out.
      additionalProperties: false
      properties:
        tenant: {type: string}
        user: {type: string}
        key: {type: string, description: The key's id.}
        plan: {type: string, description: "`anonymous` if nothing verified the caller, and on an exempt route."}
        attributes: {type: object, description: "Each `attr.NAME`, by NAME.", additionalProperties: {type: string}}
    Limit:
      type: object
      description: A secondary limit, and one that could not be counted, has only its name.
      additionalProperties: false
      required: [name]
      properties:
        name: {type: string}
        currency: {type: string, enum: [USD], description: "For a limit in money, whose numbers are dollars."}
        limit: {type: number, minimum: 0}
        remaining: {type: number, minimum: 0}
        reset:
          type: integer
          format: int64
          minimum: 0
          description: Seconds until the limit is whole again or, with nothing left, until the next request fits.
    Settle:
      type: object
      additionalProperties: false
      required: [receipt]
      properties:
        receipt: {type: string}
        status:
          type: integer
          nullable: true
          minimum: 100
          maximum: 599
          description: The response's status, for limits with `count_status` or an `estimate`. Without it their charges stand.
        cost: {$ref: "#/components/schemas/Cost"}
        headers: {$ref: "#/components/schemas/Headers"}
        usage:
          type: object
          nullable: true
          description: "For limits with `cost: llm`: the response's `usage` or `usageMetadata`, as the provider gave it."
    Settled:
      type: object
      additionalProperties: false
      required: [settled, repeated]
      properties:
        settled: {type: boolean, enum: [true]}
        repeated:
          type: boolean
          description: >-
            The receipt had been settled before, so this call changed nothing.
            A call with no slot to release, status to judge or cost to correct is not recorded, and is never repeated.
    Problem:
      type: object
      description: RFC 9457.
      additionalProperties: false
      required: [type, title, status, detail, code]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        detail: {type: string}
        code: {type: string}
        retry_after: {type: integer, format: int64, minimum: 1}
        request_id: {type: string, description: "Of a request that the policy refused, as in the header `X-Request-Id`."}
        violated-policies: {type: array, items: {type: string}}
