// What a caller is told in place of the app's response.

import type { Header } from "./headers.js";

export interface Refusal {
  outcome: "refused";
  status: number;
  headers: Header[];
  body: Buffer;
}

const manual = "https://github.com/weir/weir/blob/main/docs/reference/http.md";

// The middleware's own refusals have the shape of Weir's.

export const unavailable = problem([["Retry-After", "1"]], {
  type: "https://iana.org/assignments/http-problem-types#temporary-reduced-capacity",
  title: "Service Unavailable",
  status: 503,
  detail: "The rate limiter is unavailable. Try again in 1 s.",
  code: "limiter_unavailable",
  retry_after: 1,
});

export const misconfigured = problem([], {
  type: `${manual}?code=internal_error#other-errors`,
  title: "Internal Server Error",
  status: 500,
  detail: "The request could not be checked against the rate limits. The server's log has the cause.",
  code: "internal_error",
});

export const tooLarge = problem([], {
  type: `${manual}?code=body_too_large#other-errors`,
  title: "Request Entity Too Large",
  status: 413,
  detail: "A limit needs the request's body, which is over 32 MiB.",
  code: "body_too_large",
});

function problem(headers: Header[], body: { status: number } & Record<string, unknown>): Refusal {
  return {
    outcome: "refused",
    status: body.status,
    headers: [["Content-Type", "application/problem+json"], ["Cache-Control", "no-store"], ...headers],
    body: Buffer.from(JSON.stringify(body)),
  };
}
