openapi: 3.0.3
info:
  title: Weir
  version: "1"
  description: What `weir serve` answers on its two listeners. An unknown field is an error.
tags:
  - name: decisions
    description: The decision service, at `--listen` when there is no `--upstream`.
  - name: admin
    description: >-
      The admin API, at `--admin`. With Redis, any instance speaks for the fleet. A text has at most 1,024 bytes, and
      an unknown parameter is an error. Every answer has the header `Weir-Admin-Version: 1`.
servers:
  - url: "{scheme}://{admin}"
    description: The admin API.
    variables:
      scheme: &scheme {default: http, enum: [http, https]}
      admin: {default: "127.0.0.1:8081"}
security:
  - bearer: []
  - header: []
  - {}
paths:
  /v1/check:
    servers: &decisions
      - url: "{scheme}://{listen}"
        description: The decision service.
        variables:
          scheme: *scheme
          listen: {default: "127.0.0.1:8080"}
    post:
      operationId: check
      tags: [decisions]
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
        "401": {$ref: "#/components/responses/NoTokenOrCaller"}
        "402": {$ref: "#/components/responses/NoCredits"}
        "403": {$ref: "#/components/responses/RefusedOrWrong"}
        "413":
          description: "`request_too_large`: the call is past 48 MiB. Or `body_too_large`: a limit needs a body of over 32 MiB."
          content: &refusal
            application/problem+json:
              schema: {$ref: "#/components/schemas/Problem"}
            application/json:
              schema: {description: "The policy's own envelope, GraphQL errors, or an LLM provider's error."}
            application/graphql-response+json:
              schema: {type: object}
        "428":
          description: "`body_needed`: the call has `has_body`, and a limit needs the body. Nothing was charged."
          headers:
            X-Weir-Decision: {required: true, schema: {type: string, enum: [body-needed]}}
          content: &problem
            application/problem+json:
              schema: {$ref: "#/components/schemas/Problem"}
        "429": {$ref: "#/components/responses/Refused"}
        "503": {$ref: "#/components/responses/Refused"}
        default: {$ref: "#/components/responses/OtherRefusal"}
  /v1/settle:
    servers: *decisions
    post:
      operationId: settle
      tags: [decisions]
      summary: Release a request's slots, and correct its charges to its status and real cost.
      description: A receipt counts once, however often and to whichever instance it is sent.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Settle"}
      responses:
        "200":
          description: Settled, now or before. While Redis is away, it is kept until that is back.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Settled"}
        "400": {$ref: "#/components/responses/WrongCall"}
        "401": {$ref: "#/components/responses/NoTokenOrCaller"}
        "403": {$ref: "#/components/responses/WrongCall"}
        "409":
          description: "`receipt_not_here`: it was issued without Redis, and settles only in the process that issued it."
          content: *problem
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
    servers: *decisions
    get:
      operationId: auth
      tags: [decisions]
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
        "401": {$ref: "#/components/responses/NoTokenOrCaller"}
        "402": {$ref: "#/components/responses/NoCredits"}
        "403": {$ref: "#/components/responses/RefusedOrWrong"}
        "429": {$ref: "#/components/responses/Refused"}
        "500":
          description: "`limit_needs_proxy`: a limit on this request needs its body or its response."
          content: *refusal
        "503": {$ref: "#/components/responses/Refused"}
        default: {$ref: "#/components/responses/OtherRefusal"}
  /v1/auth/nginx:
    servers: *decisions
    get:
      operationId: authNginx
      tags: [decisions]
      summary: Forward auth for nginx's auth_request.
      parameters: *forwarded
      responses:
        "200": {$ref: "#/components/responses/Passed"}
        "401": {$ref: "#/components/responses/NoTokenOrCaller"}
        "403":
          description: >-
            Any other answer of `/v1/auth`, with its headers, and with its status and body in headers too.
            Only `insufficient_scope` is a plain problem.
          headers:
            X-Weir-Status: {schema: {type: integer, minimum: 400, maximum: 599}}
            X-Weir-Content-Type: {schema: {type: string}}
            X-Weir-Body: {schema: {type: string}}
            Retry-After: {schema: {type: integer, minimum: 1}}
  /v1/overrides:
    get:
      operationId: listOverrides
      tags: [admin]
      summary: List the overrides that have not expired, by limit, then subject, then precedence.
      parameters:
        - $ref: "#/components/parameters/OnlyLimit"
        - $ref: "#/components/parameters/OnlySubject"
      responses:
        "200":
          description: The overrides.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [overrides, durable]
                properties:
                  overrides: {type: array, items: {$ref: "#/components/schemas/Override"}}
                  durable: {$ref: "#/components/schemas/Durable"}
                  stale: {type: boolean, description: "Redis or the database is away, so this is the instance's own copy."}
        "400": {$ref: "#/components/responses/Wrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}
    post:
      operationId: setOverride
      tags: [admin]
      summary: Give a subject other numbers under a limit.
      description: >-
        An override with dates lies over the standing one, which returns when it ends. A new one replaces
        the standing one if it is standing too, one with the same dates, or one whose numbers it renews.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [limit, subject, reason]
              properties:
                limit: {type: string, example: api}
                subject: {$ref: "#/components/schemas/Subject"}
                rate: {type: string, example: 5000/min}
                burst: {oneOf: [{type: integer, format: int64}, {type: string}], example: 1000}
                max_wait: {type: string}
                quota: {type: string}
                concurrency: {oneOf: [{type: integer, format: int64}, {type: string}]}
                overage:
                  description: "`unlimited`, `none`, an amount or a percentage. It may stand alone."
                  oneOf: [{type: integer, format: int64}, {type: string}]
                unlimited: {oneOf: [{type: boolean}, {type: string, enum: ["true", "false"]}]}
                reason: {type: string, example: launch week}
                by: {$ref: "#/components/schemas/By"}
                starts: {type: string, format: date-time}
                expires: {type: string, format: date-time}
                lasts: {type: string, description: "In place of `expires`, a duration from the start.", example: 2d}
                force: {$ref: "#/components/schemas/Force"}
      responses:
        "200":
          description: The override is stored, with its audit record.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [override, durable]
                properties:
                  override: {$ref: "#/components/schemas/Override"}
                  others:
                    type: array
                    description: The subject's other overrides under this limit.
                    items: {$ref: "#/components/schemas/Override"}
                  durable: {$ref: "#/components/schemas/Durable"}
        "400": {$ref: "#/components/responses/Wrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: removeOverride
      tags: [admin]
      summary: End an override, named by its id, or by its limit and subject if they have only one.
      parameters:
        - {name: id, in: query, schema: {type: string}}
        - {name: limit, in: query, schema: {type: string}}
        - {name: subject, in: query, schema: {$ref: "#/components/schemas/Subject"}}
        - {name: reason, in: query, schema: {type: string}}
        - {name: by, in: query, schema: {$ref: "#/components/schemas/By"}}
      responses:
        "204": {description: "The override is gone, and its audit record is stored."}
        "400": {$ref: "#/components/responses/Wrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/audit:
    get:
      operationId: readAudit
      tags: [admin]
      summary: Read the audit trail, newest first.
      parameters:
        - $ref: "#/components/parameters/OnlyLimit"
        - $ref: "#/components/parameters/OnlySubject"
        - {name: count, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 100}}
      responses:
        "200":
          description: The records.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [records]
                properties:
                  records: {type: array, items: {$ref: "#/components/schemas/Record"}}
        "400": {$ref: "#/components/responses/Wrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/refusals:
    get:
      operationId: findRefusals
      tags: [admin]
      summary: Find refusals of the last 7 days, newest first. Under a flood they are sampled, and counted in full.
      parameters:
        - {name: request_id, in: query, schema: {type: string}}
        - {name: subject, in: query, description: "Any of tenant, user, key and ip.", schema: {$ref: "#/components/schemas/Subject"}}
        - {name: from, in: query, schema: {type: string, format: date-time}}
        - {name: to, in: query, description: Just after the end., schema: {type: string, format: date-time}}
        - {name: count, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: cursor, in: query, description: The `next` of the page before., schema: {type: string}}
      responses:
        "200":
          description: What was found.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [refusals]
                properties:
                  refusals: {type: array, items: {$ref: "#/components/schemas/Refusal"}}
                  next: {type: string}
                  counts:
                    description: The 100 greatest, by whole minutes. On the first page, unless a request id was found.
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [subject, code, refused, sampled]
                      properties:
                        subject: {type: string, description: Empty for callers who were too many to count apart.}
                        limit: {type: string}
                        code: {type: string}
                        refused: {type: integer, format: int64}
                        sampled: {type: integer, format: int64}
                  refused_at: {type: string, format: date-time, description: "Of an id that Weir made, and did not find."}
                  not_sampled:
                    type: boolean
                    description: The id was not found, and its caller had refusals then that were only counted.
                  neighbours: {type: array, items: {$ref: "#/components/schemas/Refusal"}}
        "400": {$ref: "#/components/responses/Wrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "501": {$ref: "#/components/responses/NeedsDatabase"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/usage:
    get:
      operationId: readUsage
      tags: [admin]
      summary: Read a subject's counts, and charge nothing.
      parameters:
        - $ref: "#/components/parameters/Subject"
        - $ref: "#/components/parameters/OnlyLimit"
        - {name: plan, in: query, schema: {$ref: "#/components/schemas/Plan"}}
      responses:
        "200":
          description: Where the subject stands.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Usage"}
        "400": {$ref: "#/components/responses/Wrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/credits:
    get:
      operationId: listGrants
      tags: [admin]
      summary: Read a subject's balances, and what is left of each grant.
      parameters:
        - $ref: "#/components/parameters/Subject"
        - $ref: "#/components/parameters/OnlyLimit"
        - {name: cursor, in: query, description: The `next` of the page before., schema: {type: string}}
        - {name: count, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
      responses:
        "200":
          description: Every balance, and a page of the grants, by limit and then oldest first.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [balances, grants]
                properties:
                  balances:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [limit, subject, kind, balance]
                      properties:
                        limit: {type: string}
                        subject: {$ref: "#/components/schemas/Subject"}
                        kind: {type: string, enum: [credits, top_ups]}
                        currency: {$ref: "#/components/schemas/Currency"}
                        balance: {type: number, description: Negative in debt.}
                  grants: {type: array, items: {$ref: "#/components/schemas/Grant"}}
                  next: {type: string}
        "400": {$ref: "#/components/responses/Wrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "501": {$ref: "#/components/responses/NeedsDatabase"}
        "503": {$ref: "#/components/responses/Unavailable"}
    post:
      operationId: addGrant
      tags: [admin]
      summary: Add credits to a balance, or top up a quota, once for each id.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [id, limit, subject, amount]
              properties:
                id: {type: string, maxLength: 255, description: "Your own name for the grant, such as a payment's id."}
                limit: {type: string}
                subject: {$ref: "#/components/schemas/Subject"}
                amount:
                  description: A whole number up to 4 × 10^15, or for a limit in money, dollars up to 4,000,000.
                  oneOf: [{type: number, minimum: 0}, {type: string}]
                expires: {type: string, format: date-time, description: "To the second. Without it, the grant lasts."}
                reason: {type: string}
                by: {$ref: "#/components/schemas/By"}
                force: {$ref: "#/components/schemas/Force"}
      responses:
        "200":
          description: The grant, and the balance with it.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [grant, balance, repeated, durable]
                properties:
                  grant: {$ref: "#/components/schemas/Grant"}
                  balance: {$ref: "#/components/schemas/Amount"}
                  currency: {$ref: "#/components/schemas/Currency"}
                  repeated: {type: boolean, description: "It had been made already, so nothing changed."}
                  durable: {type: boolean, description: False if grants end with the process.}
        "400": {$ref: "#/components/responses/Wrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409":
          description: "`id_in_use`: another grant has this id."
          content: *problem
        "413": {$ref: "#/components/responses/TooLarge"}
        "501": {$ref: "#/components/responses/NeedsDatabase"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/tenants:
    get:
      operationId: listTenants
      tags: [admin]
      summary: List the tenants by name.
      parameters:
        - {name: search, in: query, description: "Only names that contain this, with A to Z in either case.", schema: {type: string}}
        - {$ref: "#/components/parameters/TenantCursor"}
        - {$ref: "#/components/parameters/TenantCount"}
      responses:
        "200": {description: A page., content: {application/json: {schema: {$ref: "#/components/schemas/TenantList"}}}}
        default: {$ref: "#/components/responses/TenantFailure"}
  /v1/tenants/{tenant}:
    parameters: [{name: tenant, in: path, required: true, schema: {type: string}}]
    get:
      operationId: getTenant
      tags: [admin]
      summary: Read a tenant.
      responses:
        "200": {description: The tenant., content: {application/json: {schema: {$ref: "#/components/schemas/Tenant"}}}}
        "404": {$ref: "#/components/responses/NoTenantOrKey"}
        default: {$ref: "#/components/responses/TenantFailure"}
    put:
      operationId: putTenant
      tags: [admin]
      summary: Create or change a tenant. A field that is left out is kept, and attributes replace all that it had.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/TenantChange"}}}}
      responses:
        "200": {description: The tenant., content: {application/json: {schema: {$ref: "#/components/schemas/Tenant"}}}}
        default: {$ref: "#/components/responses/TenantFailure"}
    patch:
      operationId: patchTenant
      tags: [admin]
      summary: As PUT, but other attributes are kept.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/TenantChange"}}}}
      responses:
        "200": {description: The tenant., content: {application/json: {schema: {$ref: "#/components/schemas/Tenant"}}}}
        default: {$ref: "#/components/responses/TenantFailure"}
    delete:
      operationId: deleteTenant
      tags: [admin]
      summary: Delete a tenant, and revoke its keys.
      parameters:
        - {name: reason, in: query, schema: {type: string}}
        - {name: by, in: query, schema: {type: string}}
      responses:
        "204": {description: It is deleted.}
        "404": {$ref: "#/components/responses/NoTenantOrKey"}
        default: {$ref: "#/components/responses/TenantFailure"}
  /v1/tenants/{tenant}/payments:
    parameters: [{name: tenant, in: path, required: true, schema: {type: string}}]
    post:
      operationId: addPayment
      tags: [admin]
      summary: Add to a tenant's spend, once for each id.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [id, amount]
              properties:
                id: {type: string}
                amount: {$ref: "#/components/schemas/Spend"}
                reason: {type: string}
                by: {$ref: "#/components/schemas/By"}
      responses:
        "200": {description: The tenant., content: {application/json: {schema: {$ref: "#/components/schemas/Tenant"}}}}
        "404": {$ref: "#/components/responses/NoTenantOrKey"}
        "409": {$ref: "#/components/responses/TenantConflict"}
        default: {$ref: "#/components/responses/TenantFailure"}
  /v1/tenants/{tenant}/keys:
    parameters: [{name: tenant, in: path, required: true, schema: {type: string}}]
    get:
      operationId: listTenantKeys
      tags: [admin]
      summary: List a tenant's keys that are not revoked.
      parameters:
        - {name: user, in: query, schema: {type: string}}
        - {$ref: "#/components/parameters/TenantCursor"}
        - {$ref: "#/components/parameters/TenantCount"}
      responses:
        "200": {description: A page., content: {application/json: {schema: {$ref: "#/components/schemas/KeyList"}}}}
        default: {$ref: "#/components/responses/TenantFailure"}
    post:
      operationId: addKey
      tags: [admin]
      summary: Make a key. Only this answer shows it.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                user: {type: string}
                name: {type: string}
                expires: {type: string, format: date-time}
                lasts: {type: string, description: In place of expires., example: 90d}
                request_id: {type: string, description: "A second call with the same one makes no key, and gets `key_exists`."}
                reason: {type: string}
                by: {$ref: "#/components/schemas/By"}
      responses:
        "200": {description: The key., content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}}
        "404": {$ref: "#/components/responses/NoTenantOrKey"}
        "409": {$ref: "#/components/responses/TenantConflict"}
        default: {$ref: "#/components/responses/TenantFailure"}
  /v1/keys:
    get:
      operationId: listKeys
      tags: [admin]
      summary: List the keys that are not revoked, by id.
      parameters:
        - {name: tenant, in: query, schema: {type: string}}
        - {name: user, in: query, schema: {type: string}}
        - {$ref: "#/components/parameters/TenantCursor"}
        - {$ref: "#/components/parameters/TenantCount"}
      responses:
        "200": {description: A page., content: {application/json: {schema: {$ref: "#/components/schemas/KeyList"}}}}
        default: {$ref: "#/components/responses/TenantFailure"}
  /v1/keys/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    get:
      operationId: getKey
      tags: [admin]
      summary: Read a key, without its secret.
      responses:
        "200": {description: The key., content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}}
        "404": {$ref: "#/components/responses/NoTenantOrKey"}
        default: {$ref: "#/components/responses/TenantFailure"}
    patch:
      operationId: changeKey
      tags: [admin]
      summary: Disable, enable or rename a key, or change its expiry.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                name: {type: string}
                disabled: {type: boolean}
                expires: {type: string, format: date-time, nullable: true, description: Null is never.}
                reason: {type: string}
                by: {$ref: "#/components/schemas/By"}
      responses:
        "200": {description: The key., content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}}
        "404": {$ref: "#/components/responses/NoTenantOrKey"}
        "409": {$ref: "#/components/responses/TenantConflict"}
        default: {$ref: "#/components/responses/TenantFailure"}
    delete:
      operationId: revokeKey
      tags: [admin]
      summary: Revoke a key for good.
      parameters:
        - {name: reason, in: query, schema: {type: string}}
        - {name: by, in: query, schema: {type: string}}
      responses:
        "204": {description: It is revoked.}
        "404": {$ref: "#/components/responses/NoTenantOrKey"}
        default: {$ref: "#/components/responses/TenantFailure"}
  /v1/keys/{id}/rotate:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    post:
      operationId: rotateKey
      tags: [admin]
      summary: Make a key for the same owner, and have this one expire. A key is rotated only once.
      description: >-
        With no expiry, the new key lasts as long as the old one was meant to.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                overlap: {type: string, default: 24h, description: How long the old key still works at most.}
                expires: {type: string, format: date-time}
                lasts: {type: string, description: In place of expires., example: 90d}
                reason: {type: string}
                by: {$ref: "#/components/schemas/By"}
      responses:
        "200": {description: The new key., content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}}
        "404": {$ref: "#/components/responses/NoTenantOrKey"}
        "409": {$ref: "#/components/responses/TenantConflict"}
        default: {$ref: "#/components/responses/TenantFailure"}
  /v1/imports:
    post:
      operationId: importBatch
      tags: [admin]
      summary: Store tenants and the hashes of keys, all or none.
      description: >-
        The body has at most 8 MiB. A row may give its `line` in a file, for errors. A key that the record has is left
        as it is, and a tenant that only a key names is created.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                tenants: {type: array, maxItems: 5000, nullable: true, items: {type: object, description: "`tenant`, and the fields of a PATCH."}}
                keys: {type: array, maxItems: 5000, nullable: true, items: {type: object, description: "`sha256`, `tenant`, `user`, `plan` and `attributes`."}}
                keep_tenants: {type: boolean, description: "Only create tenants, and only for keys that are new."}
                dry_run: {type: boolean}
                reason: {type: string}
                by: {$ref: "#/components/schemas/By"}
      responses:
        "200": {description: What was stored., content: {application/json: {schema: {$ref: "#/components/schemas/Imported"}}}}
        "409": {$ref: "#/components/responses/TenantConflict"}
        default: {$ref: "#/components/responses/TenantFailure"}
  /v1/forget:
    post:
      operationId: forget
      tags: [admin]
      summary: Make every instance look up a subject's credentials again.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [subject]
              properties:
                subject: {$ref: "#/components/schemas/Subject"}
                reason: {type: string}
                by: {$ref: "#/components/schemas/By"}
      responses:
        "200":
          description: The subject as the audit trail has it, with any key as its id.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [subject]
                properties:
                  subject: {$ref: "#/components/schemas/Subject"}
        "400": {$ref: "#/components/responses/Wrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/fleet:
    get:
      operationId: getFleet
      tags: [admin]
      summary: Show this region's recent traffic, its instances, and the tenants closest to their limits.
      parameters:
        - name: seconds
          in: query
          description: How far back the traffic goes.
          schema: {type: integer, minimum: 1, maximum: 300, default: 60}
      responses:
        "200":
          description: The fleet, or this instance alone if `scope` says so.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Fleet"}
        "400": {$ref: "#/components/responses/Wrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
  /v1/regions:
    get:
      operationId: listRegions
      tags: [admin]
      summary: Show the other regions, as this one sees them.
      responses:
        "200": &regions
          description: This region and its peers.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Regions"}
        "400": {$ref: "#/components/responses/Wrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
  /v1/regions/drain:
    post:
      operationId: drainRegion
      tags: [admin]
      summary: Give a lost region's share to the others.
      requestBody: &regionChange
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [region]
              properties:
                region: {type: string}
                reason: {type: string}
                by: {$ref: "#/components/schemas/By"}
      responses: &regionChanged
        "200": *regions
        "400": {$ref: "#/components/responses/Wrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/regions/restore:
    post:
      operationId: restoreRegion
      tags: [admin]
      summary: Give a drained region its share again.
      requestBody: *regionChange
      responses: *regionChanged
  /v1/webhooks:
    get:
      operationId: listDeliveries
      tags: [admin]
      summary: List the deliveries of webhooks, those of the newest events first.
      parameters:
        - {name: id, in: query, description: Only this event., schema: {type: string}}
        - name: type
          in: query
          schema: &eventType
            type: string
            enum: [quota.threshold, quota.exhausted, credits.low, credits.exhausted, period.closed]
        - {name: subject, in: query, description: Exactly this subject., schema: {$ref: "#/components/schemas/Subject"}}
        - {name: state, in: query, schema: &deliveryState {type: string, enum: [pending, delivered, failed]}}
        - {name: count, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: cursor, in: query, description: The `next` of the page before., schema: {type: string}}
      responses:
        "200":
          description: A page, with an entry for each event and receiver.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [deliveries]
                properties:
                  next: {type: string, description: Absent from the last page.}
                  deliveries:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [id, type, limit, subject, created, url, state, attempts, body]
                      properties:
                        id: {type: string, description: The event's.}
                        type: *eventType
                        limit: {type: string}
                        subject: {$ref: "#/components/schemas/Subject"}
                        created: {type: string, format: date-time}
                        url: {type: string, description: "Without its user, password and query."}
                        state: *deliveryState
                        attempts: {type: integer}
                        last_attempt: {type: string, format: date-time}
                        next_attempt: {type: string, format: date-time}
                        error: {type: string, description: Why the last attempt failed.}
                        body: {type: object, description: What is sent.}
        "400": {$ref: "#/components/responses/Wrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "501": {$ref: "#/components/responses/NeedsDatabase"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/webhooks/resend:
    post:
      operationId: resendEvent
      tags: [admin]
      summary: Send an event again, to each webhook of the present policy that takes its type.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [id]
              properties:
                id: {type: string}
                url: {type: string, description: Only to this webhook.}
                reason: {type: string}
                by: {$ref: "#/components/schemas/By"}
      responses:
        "200":
          description: Where it will be sent.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [id, urls]
                properties:
                  id: {type: string}
                  urls: {type: array, items: {type: string}}
        "400": {$ref: "#/components/responses/Wrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404":
          description: "`event_not_found`."
          content: *problem
        "413": {$ref: "#/components/responses/TooLarge"}
        "501": {$ref: "#/components/responses/NeedsDatabase"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/usage/report:
    get:
      operationId: reportUsage
      tags: [admin]
      summary: Read what tenants have used, in order of tenant, subject and limit.
      parameters:
        - $ref: "#/components/parameters/OnlySubject"
        - $ref: "#/components/parameters/OnlyLimit"
        - {name: from, in: query, description: "A date or a time. By default, the start of the month.", schema: {type: string}}
        - {name: to, in: query, description: "A date or a time, which is left out. By default, now.", schema: {type: string}}
        - {name: by, in: query, schema: {type: string, enum: [period, day, hour, route, key, model, region], default: period}}
        - {name: count, in: query, description: The most subjects in a page., schema: {type: integer, minimum: 1}}
        - {name: cursor, in: query, description: The `next` of the page before., schema: {type: string}}
      responses:
        "200":
          description: The periods or the hours that overlap that time. Only a page with no `next` is the last.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [rows]
                properties:
                  rows: {type: array, items: {$ref: "#/components/schemas/ReportRow"}}
                  next: {type: string}
        "400": {$ref: "#/components/responses/Wrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404":
          description: "`unknown_limit`: the policy lacks the limit, and no usage was found under its name."
          content: *problem
        "501": {$ref: "#/components/responses/NeedsDatabase"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/charges:
    post:
      operationId: charge
      tags: [admin]
      summary: Count usage that happened elsewhere, once for each id, whether or not it fits.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [id, limit, subject, amount]
              properties:
                id: {type: string, maxLength: 200, description: It is remembered for 400 days.}
                limit: {type: string, description: A quota or credits.}
                subject: {$ref: "#/components/schemas/Subject"}
                amount:
                  description: A whole number up to 10^12, or for a limit in money, dollars up to 4,000,000.
                  oneOf: [{type: number, minimum: 0}, {type: string}]
                at: {type: string, format: date-time, description: "When it happened. By default, now."}
                plan: {$ref: "#/components/schemas/Plan"}
                by: {$ref: "#/components/schemas/By"}
                force: {$ref: "#/components/schemas/Force"}
      responses:
        "200":
          description: It is in the record.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [id, limit, subject, amount, repeated]
                properties:
                  id: {type: string}
                  limit: {type: string}
                  subject: {type: string, description: The count that was charged.}
                  amount: {$ref: "#/components/schemas/Amount"}
                  currency: {$ref: "#/components/schemas/Currency"}
                  repeated: {type: boolean}
        "400": {$ref: "#/components/responses/Wrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409":
          description: "`id_in_use`: another charge has the id. Or `period_closed`: leave out `at`."
          content: *problem
        "413": {$ref: "#/components/responses/TooLarge"}
        "501": {$ref: "#/components/responses/NeedsDatabase"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/reset:
    post:
      operationId: reset
      tags: [admin]
      summary: Forget the counts that are a subject's own.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [subject]
              properties:
                subject: {$ref: "#/components/schemas/Subject"}
                limit: {type: string, description: Only this limit.}
                plan: {$ref: "#/components/schemas/Plan"}
                reason: {type: string}
                by: {$ref: "#/components/schemas/By"}
                force: {$ref: "#/components/schemas/Force"}
      responses:
        "200":
          description: What the counts held before.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Usage"}
        "400": {$ref: "#/components/responses/Wrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/boosts:
    get:
      operationId: listBoosts
      tags: [admin]
      summary: Read a subject's boosts.
      parameters:
        - {$ref: "#/components/parameters/Subject"}
        - {$ref: "#/components/parameters/OnlyLimit"}
        - {name: plan, in: query, schema: {$ref: "#/components/schemas/Plan"}}
      responses:
        "200":
          description: The limits that the subject may boost.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Boosts"}
        "400": {$ref: "#/components/responses/Wrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}
    post:
      operationId: startBoost
      tags: [admin]
      summary: Start one of the month's boosts. While one is running, this spends nothing.
      description: Status 403 has the code `no_boost` or `boosts_used_up`, and 409 `boost_starting`.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [subject]
              properties:
                subject: {$ref: "#/components/schemas/Subject"}
                limit: {type: string, description: Needed if the subject can boost several.}
                plan: {$ref: "#/components/schemas/Plan"}
                reason: {type: string}
                by: {$ref: "#/components/schemas/By"}
                force: {$ref: "#/components/schemas/Force"}
      responses:
        "200":
          description: The limits that the subject may boost.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Boosts"}
        "400": {$ref: "#/components/responses/Wrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
  /v1/unblock:
    post:
      operationId: unblock
      tags: [admin]
      summary: End a subject's lockouts, and keep its counts.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [subject]
              properties:
                subject: {$ref: "#/components/schemas/Subject"}
                limit: {type: string, description: Only this limit.}
                plan: {$ref: "#/components/schemas/Plan"}
                reason: {type: string}
                by: {$ref: "#/components/schemas/By"}
      responses:
        "200":
          description: The limits that had a lockout, as they stood before.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Usage"}
        "400": {$ref: "#/components/responses/Wrong"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/openapi.yaml:
    get:
      operationId: describe
      summary: This description, which the decision service serves too.
      security: []
      responses:
        "200":
          description: OpenAPI 3.0.
          content:
            application/yaml: {}
    head:
      operationId: describeHead
      summary: The same, without the body.
      security: []
      responses:
        "200": {description: It is there.}
components:
  securitySchemes:
    bearer:
      type: http
      scheme: bearer
      description: >-
        `--token`, or one from `--token-file`. The decision service needs the scope check. In the admin API a GET needs
        read or admin, and all else admin. Another token gets 403 `insufficient_scope`.
    header: {type: apiKey, in: header, name: X-Weir-Token, description: "The same, where Authorization is the client's."}
  parameters:
    Subject: {name: subject, in: query, required: true, schema: {$ref: "#/components/schemas/Subject"}}
    TenantCursor: {name: cursor, in: query, description: The `next` of the page before., schema: {type: string}}
    TenantCount: {name: count, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    OnlyLimit: {name: limit, in: query, description: Only this limit., schema: {type: string}}
    OnlySubject:
      name: subject
      in: query
      description: Only subjects that have all of these attributes.
      schema: {$ref: "#/components/schemas/Subject"}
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
      content: *refusal
    OtherRefusal:
      description: A refusal in a status of the policy's own, or a request that cannot be judged. The caller should get it.
      headers: *quota
      content: *refusal
    NoCredits:
      description: "`credits_exhausted`: the caller's balance does not cover the request. There is no `Retry-After`."
      headers: *quota
      content: *refusal
    RefusedOrWrong:
      description: >-
        A refusal that waiting cannot help, such as `blocked` or `cost_exceeds_limit`; a request that cannot be judged;
        or a wrong call.
      headers: *quota
      content: *refusal
    WrongCall:
      description: A wrong call. `detail` names the field or the cause.
      content: *problem
    NoTokenOrCaller:
      description: >-
        `token_required`: the token is missing or wrong. Or `identity_required`, which the caller should get:
        the policy has `identify.required`, and nothing verified the caller.
      content: *refusal
    Wrong:
      description: "`invalid_request`, `request_incomplete` or `too_many_overrides`."
      content: *problem
    NoToken: {description: "`token_required`.", content: *problem}
    Forbidden:
      description: "`insufficient_scope`. Or `not_local`: with no token, the call came from another origin or host name. Or `not_overridable`."
      content: *problem
    NotFound: {description: "`unknown_limit`, `unknown_region`, `override_not_found`, or `unknown_subject`, which `force` overrules.", content: *problem}
    Conflict:
      description: "`several_overrides`: give an id. Or `newer_override`: only a newer release of Weir can change it."
      content: *problem
    NeedsDatabase: {description: "`needs_database`: beside `--store`, this call takes `--database`.", content: *problem}
    NoTenantOrKey: {description: "`unknown_tenant` or `unknown_key`.", content: *problem}
    TenantConflict: {description: "`key_exists`, `key_revoked` or `id_in_use`.", content: *problem}
    TenantFailure:
      description: As for other calls, or 501 `needs_database`. Only after a 503 may anything have changed.
      content: *problem
    TooLarge: {description: "`request_too_large`: the body is past 1 MiB for a settlement, 8 MiB for an import, or else 64 KiB.", content: *problem}
    Unavailable:
      description: "`limiter_unavailable`: Redis or the disk failed. A change may have been made; it is safe to repeat."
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
      description: Amounts by a limit's name or unit. They round up, or for a limit in money are dollars up to 1,000.
      additionalProperties: {type: number, nullable: true, minimum: 0, maximum: 1000000000000}
    Allowed:
      type: object
      additionalProperties: false
      required: [allowed, limits, receipt, caller]
      properties:
        allowed: {type: boolean, enum: [true]}
        limits:
          type: array
          items: {$ref: "#/components/schemas/Standing"}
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
    Standing:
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
    Subject:
      type: string
      description: Attributes with commas between them. In a value, a comma is `%2C` and a percent sign `%25`.
      example: tenant=acme
    Plan: {type: string, description: "The subject's plan. If it is left out, the key file or its latest request says."}
    Force:
      description: Go on although the subject has never been seen.
      oneOf: [{type: boolean}, {type: string, enum: ["true", "false"]}]
    By:
      type: string
      description: Who makes the change. Weir cannot verify it, and records it after the token's name, as `[deploy] alice`.
    Refusal:
      type: object
      additionalProperties: false
      required: [request_id, time, subject, plan, method, status, code, explanation]
      properties:
        request_id: {type: string}
        time: {type: string, format: date-time}
        subject: {$ref: "#/components/schemas/Subject"}
        tenant: {type: string}
        user: {type: string}
        key: {type: string, description: Its id.}
        ip: {type: string}
        plan: {type: string}
        method: {type: string}
        route: {type: string}
        status: {type: integer}
        code: {type: string}
        detail: {type: string}
        retry_after: {type: integer, format: int64}
        limit: {type: string, description: The one that refused for longest.}
        shed: {type: string, description: Why capacity refused.}
        explanation: {type: array, items: {type: string}, description: Sentences for people.}
        limits:
          description: Up to 8 limits as they stood, with those that refused first.
          type: array
          items:
            type: object
            additionalProperties: false
            required: [name, code, terms, key, limit, used, remaining, cost]
            properties:
              name: {type: string}
              code: {type: string, description: "This limit's own answer, which may be `allowed`."}
              terms: {type: string}
              key: {type: string, description: Whose count it is.}
              unit: {type: string}
              currency: {$ref: "#/components/schemas/Currency"}
              limit: {$ref: "#/components/schemas/Amount"}
              included: {$ref: "#/components/schemas/Amount"}
              top_ups: {$ref: "#/components/schemas/Amount"}
              used: {$ref: "#/components/schemas/Amount"}
              remaining: {$ref: "#/components/schemas/Amount"}
              cost: {$ref: "#/components/schemas/Amount"}
              locked_out: {type: boolean}
              degraded: {type: boolean}
              uncounted: {type: boolean}
              override: {$ref: "#/components/schemas/Override"}
    Durable: {type: boolean, description: "False if overrides end with the process, for want of Redis or `--data`."}
    Boosts:
      type: object
      additionalProperties: false
      required: [subject, plan, boosts]
      properties:
        subject: {$ref: "#/components/schemas/Subject"}
        plan: {type: string}
        boosts:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [limit, factor, lasts_seconds, per_month, remaining, renews]
            properties:
              limit: {type: string}
              factor: {type: number}
              lasts_seconds: {type: number}
              per_month: {type: integer}
              remaining: {type: integer}
              renews: {type: string, format: date-time, description: When the next month's can be started.}
              active_until: {type: string, format: date-time, description: The end of the one that is running.}
    Amount:
      type: number
      description: A whole number, or where there is a `currency`, dollars with up to nine decimals.
    Currency: {type: string, enum: [USD], description: Only for a limit in money.}
    Grant:
      type: object
      additionalProperties: false
      required: [id, limit, subject, amount, left, state, created]
      properties:
        id: {type: string}
        limit: {type: string}
        subject: {$ref: "#/components/schemas/Subject"}
        amount: {$ref: "#/components/schemas/Amount"}
        left: {$ref: "#/components/schemas/Amount"}
        currency: {$ref: "#/components/schemas/Currency"}
        state: {type: string, enum: [active, spent, expired]}
        created: {type: string, format: date-time}
        expires: {type: string, format: date-time}
        by: {$ref: "#/components/schemas/By"}
        reason: {type: string}
    Spend:
      description: An amount of your currency, with at most six decimals.
      oneOf: [{type: number}, {type: string}]
    TenantChange:
      type: object
      additionalProperties: false
      description: Null or an empty text removes a plan, an attribute, a billing day or a time zone.
      properties:
        plan: {type: string, nullable: true}
        attributes: {type: object, nullable: true, description: "Up to 64 texts, numbers or booleans.", example: {included: 5000}}
        billing_day: {nullable: true, description: "1 to 31, or a date."}
        timezone: {type: string, nullable: true, example: Europe/Paris}
        created: {type: string, description: "A date or a time, from which its age is counted."}
        spend: {$ref: "#/components/schemas/Spend"}
        restore: {type: boolean, description: "Bring back a deleted tenant. Without it, its name gets 409 `tenant_deleted`."}
        reason: {type: string}
        by: {$ref: "#/components/schemas/By"}
    Tenant:
      type: object
      additionalProperties: false
      required: [tenant, attributes, created, spend]
      properties:
        tenant: {type: string}
        plan: {type: string}
        current_plan: {type: string, description: "Its plan, or the one that it has risen to."}
        attributes: {type: object, additionalProperties: {type: string}}
        billing_day: {oneOf: [{type: integer}, {type: string, format: date}]}
        timezone: {type: string}
        created: {type: string, format: date-time}
        spend: {type: number}
    TenantList:
      type: object
      additionalProperties: false
      required: [tenants]
      properties:
        tenants: {type: array, items: {$ref: "#/components/schemas/Tenant"}}
        next: {type: string, description: "The cursor of the next page, if there is one."}
    Key:
      type: object
      additionalProperties: false
      required: [id, created, state]
      properties:
        id: {type: string}
        key: {type: string, description: Only when it is new.}
        tenant: {type: string}
        user: {type: string}
        name: {type: string}
        plan: {type: string, description: What a key file said of this key and not of its tenant.}
        attributes: {type: object, description: The same., additionalProperties: {type: string}}
        created: {type: string, format: date-time}
        expires: {type: string, format: date-time}
        state: {type: string, enum: [active, disabled, expired, revoked]}
        replaced_by: {type: string, description: The id of the key that it was rotated to.}
        replaces: {$ref: "#/components/schemas/Key"}
        warnings: {type: array, items: {type: string}}
    KeyList:
      type: object
      additionalProperties: false
      required: [keys]
      properties:
        keys: {type: array, items: {$ref: "#/components/schemas/Key"}}
        next: {type: string, description: "The cursor of the next page, if there is one."}
    Imported:
      type: object
      additionalProperties: false
      properties:
        tenants_added: {type: integer}
        tenants_changed: {type: integer}
        keys_added: {type: integer}
        keys_kept: {type: integer}
        warnings: {type: array, items: {type: string}}
    Override:
      type: object
      additionalProperties: false
      required: [limit, subject, reason, created]
      properties:
        id: {type: string, description: Only under /v1/overrides. An override that replaces this one has another.}
        limit: {type: string}
        subject: {$ref: "#/components/schemas/Subject"}
        rate: {type: string}
        burst: {type: string}
        max_wait: {type: string}
        quota: {type: string}
        concurrency: {type: string}
        overage: {type: string}
        boost: {type: boolean, description: "In place of numbers: it multiplies the subject's rate."}
        unlimited: {type: boolean}
        reason: {type: string}
        by: {$ref: "#/components/schemas/By"}
        created: {type: string, format: date-time}
        starts: {type: string, format: date-time}
        expires: {type: string, format: date-time}
        state:
          type: string
          enum: [active, covered, scheduled, ignored]
          description: >-
            Only under /v1/overrides. An override is covered while another lies over it,
            and ignored if the policy no longer takes it.
        below_plan: {type: string, description: "Only under /v1/overrides. The subject's plan, if that gives more."}
    Record:
      type: object
      additionalProperties: false
      required: [time, action, subject]
      properties:
        time: {type: string, format: date-time}
        action: {type: string, enum: [set, remove, charge, grant, forget, resend, reset, unblock, tenant.set, tenant.delete, tenant.pay, key.add, key.change, key.rotate, key.revoke, import, region.drain, region.restore, unreadable]}
        detail: {type: string, description: What was changed in the record.}
        limit: {type: string, description: Absent from a reset of every limit.}
        subject: {$ref: "#/components/schemas/Subject"}
        reason: {type: string}
        by: {$ref: "#/components/schemas/By"}
        override: {$ref: "#/components/schemas/Override"}
    Fleet:
      type: object
      additionalProperties: false
      required: [scope, region, traffic, instances, unlisted, closest]
      properties:
        scope:
          type: string
          enum: [fleet, single, cut_off]
          description: "`single` has no Redis. With `cut_off`, Redis is away: this is one instance, and `closest` is empty."
        region: {type: string, description: Empty if the server has none. Other regions' instances and traffic are left out.}
        traffic:
          type: object
          description: With `fleet`, it ends three seconds ago. Exempt requests are left out.
          additionalProperties: false
          required: [total, timeline, plans, shadows, refused, would_refuse]
          properties:
            total: {$ref: "#/components/schemas/Decisions"}
            timeline:
              type: array
              description: By the second, the oldest first.
              items: {$ref: "#/components/schemas/Decisions"}
            plans:
              type: array
              items:
                type: object
                additionalProperties: false
                required: [plan, allowed, refused, would_refuse]
                properties:
                  plan: {type: string}
                  allowed: {type: integer, format: int64}
                  refused: {type: integer, format: int64}
                  would_refuse: {type: integer, format: int64}
            shadows:
              type: array
              items:
                type: object
                additionalProperties: false
                required: [limit, next, allowed, refused, would_refuse]
                properties:
                  limit: {type: string}
                  next: {type: boolean, description: These are the limit's announced numbers.}
                  allowed: {type: integer, format: int64}
                  refused: {type: integer, format: int64}
                  would_refuse: {type: integer, format: int64}
            refused: {$ref: "#/components/schemas/Ranking"}
            would_refuse: {$ref: "#/components/schemas/Ranking"}
        instances: {type: array, maxItems: 1001, items: {$ref: "#/components/schemas/Instance"}}
        unlisted:
          type: integer
          description: How many other processes count in this Redis and do not report. Their traffic is left out.
        closest:
          type: array
          description: Up to ten counts under quotas, credits and budgets, and three under rates, the fullest first.
          items:
            type: object
            additionalProperties: false
            required: [subject, plan, name, limit, used, reset]
            properties:
              subject: {$ref: "#/components/schemas/Subject"}
              plan: {type: string}
              name: {type: string, description: The limit's.}
              unit: {type: string}
              currency: {$ref: "#/components/schemas/Currency"}
              limit: {$ref: "#/components/schemas/Amount"}
              used: {$ref: "#/components/schemas/Amount"}
              reset: {type: integer, format: int64, description: Seconds from now. It is 0 for credits.}
              credits: {type: boolean}
              overridden: {type: boolean}
    Instance:
      type: object
      additionalProperties: false
      required: [id, name, version, started, starting, policy, store, last_minute, self, silent, seen]
      properties:
        id: {type: string, description: New at each start.}
        name: {type: string, description: "`--instance`, or the host's name."}
        version: {type: string}
        started: {type: string, format: date-time}
        starting: {type: boolean, description: "It is not ready, since it has yet to read the overrides or the record."}
        policy:
          type: object
          additionalProperties: false
          required: [fingerprint, loaded, reload_failed]
          properties:
            fingerprint: {type: string}
            loaded: {type: string, format: date-time}
            reload_failed: {type: boolean, description: So the policy before stays in force. That instance logs why.}
        store:
          type: object
          additionalProperties: false
          required: [state, mean_millis, degraded]
          properties:
            state: {type: string, description: "`memory`, `available`, `catching_up` or `unavailable`."}
            mean_millis: {type: number, description: "Of the last minute's round trips, or 0 if there were none."}
            degraded: {type: integer, format: int64, description: "Decisions made without Redis, since it started."}
            database: {type: string, description: "`available` or `unavailable`, if there is one."}
        last_minute: {$ref: "#/components/schemas/Decisions"}
        self: {type: boolean, description: It gave this answer.}
        silent: {type: boolean, description: It has not reported for 6 seconds. After 60 it is dropped.}
        seen: {type: string, format: date-time, description: Its latest report.}
    Decisions:
      type: object
      additionalProperties: false
      required: [allowed, refused, would_refuse]
      properties:
        allowed: {type: integer, format: int64}
        refused: {type: integer, format: int64}
        would_refuse: {type: integer, format: int64, description: "Among the allowed, by a limit in shadow."}
    Ranking:
      type: object
      additionalProperties: false
      required: [callers, slack]
      properties:
        callers:
          type: array
          maxItems: 10
          items:
            type: object
            additionalProperties: false
            required: [subject, clipped, plan, limit, count]
            properties:
              subject: {$ref: "#/components/schemas/Subject"}
              clipped: {type: boolean, description: "A long name was cut or hashed, so the subject cannot be looked up."}
              plan: {type: string}
              limit: {type: string}
              count: {type: integer, format: int64}
        slack: {type: integer, format: int64, description: How far too low a count may be.}
    Regions:
      type: object
      additionalProperties: false
      required: [region, peers]
      properties:
        region: {type: string, description: Empty if the server has none.}
        peers:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [name, lag_seconds, silent, drained, waiting]
            properties:
              name: {type: string}
              lag_seconds: {type: number, description: The age of the latest news from it.}
              silent: {type: boolean, description: So this region keeps to its share.}
              drained: {type: boolean}
              waiting: {type: integer, format: int64, description: Counts whose changes it has not acknowledged.}
    Usage:
      type: object
      additionalProperties: false
      required: [subject, plan, limits]
      properties:
        subject: {$ref: "#/components/schemas/Subject"}
        plan: {type: string}
        unknown: {type: string, description: "Says that the caller has never been seen, and who may be meant."}
        regions: {$ref: "#/components/schemas/Regions"}
        limits:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [name, limit, used, remaining, reset]
            properties:
              name: {type: string}
              key: {type: string, description: Whose count it is.}
              unit: {type: string}
              currency: {$ref: "#/components/schemas/Currency"}
              unlimited: {type: boolean, description: The numbers are then 0.}
              limit: {$ref: "#/components/schemas/Amount"}
              used: {type: number, description: It can be more than the limit.}
              remaining: {$ref: "#/components/schemas/Amount"}
              reset: {type: integer, format: int64, description: Seconds from now.}
              blocked_until: {type: string, format: date-time, description: The end of a lockout.}
              overage:
                type: object
                description: What is served beyond `limit`, if the quota has overage.
                additionalProperties: false
                required: [used]
                properties:
                  used: {$ref: "#/components/schemas/Amount"}
                  unlimited: {type: boolean}
                  limit: {$ref: "#/components/schemas/Amount"}
                  remaining: {$ref: "#/components/schemas/Amount"}
              boosted: {type: boolean}
              regional: {type: boolean, description: "There are peers, and the count is this region's own."}
              parts:
                type: array
                description: What each region has charged to a global quota in this period.
                items:
                  type: object
                  additionalProperties: false
                  required: [region, used]
                  properties:
                    region: {type: string}
                    used: {type: number}
                    currency: {$ref: "#/components/schemas/Currency"}
              fallback: {type: string, description: "Which attribute is missing, unreadable or not known of this subject."}
              balance:
                type: number
                description: Only for credits, whose limit and used run from the latest grant or expiry. Negative in debt.
              top_ups: {type: number, description: The part of a quota's limit that top-ups give.}
              shared: {type: boolean, description: Others use the same count.}
              shadow: {type: boolean}
              degraded: {type: boolean, description: "Redis did not answer, and the count is the instance's own."}
              override: {$ref: "#/components/schemas/Override"}
        skipped:
          type: array
          description: The limits that were left out, and why.
          items:
            type: object
            additionalProperties: false
            required: [name, reason]
            properties:
              name: {type: string}
              reason: {type: string}
    ReportRow:
      type: object
      description: Only a row by period has the fields after `used`.
      additionalProperties: false
      required: [tenant, subject, limit, from, to, used]
      properties:
        tenant: {type: string}
        subject: {type: string}
        limit: {type: string}
        from: {type: string, format: date-time}
        to: {type: string, format: date-time}
        route: {type: string}
        key: {type: string, description: A key's id.}
        model: {type: string}
        region: {type: string, description: "By region, and by period for a quota with `scope: region`."}
        input_tokens: {type: integer, format: int64}
        output_tokens: {type: integer, format: int64}
        currency: {$ref: "#/components/schemas/Currency"}
        used: {$ref: "#/components/schemas/Amount"}
        included: {$ref: "#/components/schemas/Amount"}
        top_ups: {$ref: "#/components/schemas/Amount"}
        uncounted: {type: number, description: The part of `used` that was unlimited or reset.}
        overage: {$ref: "#/components/schemas/Amount"}
        closed: {type: boolean}
        late: {type: number, description: The part of `used` that came after the period had closed.}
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
