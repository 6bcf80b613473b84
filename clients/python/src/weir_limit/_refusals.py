"""The middleware's own refusals, which have the shape of Weir's."""

import json

from ._asgi import Headers, Response

_MANUAL = "https://github.com/weir/weir/blob/main/docs/reference/http.md"


class RefusedError(Exception):
    """The request goes no further, and gets this response."""

    def __init__(self, response: Response) -> None:
        self.response = response


def _problem(status: int, title: str, code: str, detail: str) -> Response:
    kind = f"{_MANUAL}?code={code}#other-errors"
    fields = {"type": kind, "title": title, "status": status, "detail": detail, "code": code}
    headers: Headers = [(b"content-type", b"application/problem+json"), (b"cache-control", b"no-store")]
    if status == 503:
        fields["type"] = "https://iana.org/assignments/http-problem-types#temporary-reduced-capacity"
        fields["retry_after"] = 1
        headers.append((b"retry-after", b"1"))
    return Response(status, headers, json.dumps(fields).encode())


UNAVAILABLE = _problem(
    503, "Service Unavailable", "limiter_unavailable", "The rate limiter is unavailable. Try again in 1 s."
)
MISCONFIGURED = _problem(
    500,
    "Internal Server Error",
    "internal_error",
    "The request could not be checked against the rate limits. The server's log has the cause.",
)
BODY_TOO_LARGE = _problem(
    413, "Request Entity Too Large", "body_too_large", "A limit needs the request's body, which is over 32 MiB."
)
HEAD_TOO_LARGE = _problem(
    413, "Request Entity Too Large", "request_too_large", "The target and the headers are over 1 MiB."
)
