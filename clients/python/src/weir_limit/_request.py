"""An ASGI request, as /v1/check takes it."""

import socket
import string
from typing import Any
from urllib.parse import quote

from ._asgi import Message, Receive, Scope
from ._refusals import BODY_TOO_LARGE, HEAD_TOO_LARGE, RefusedError

_MAX_BODY = 32 << 20
_MAX_HEAD = 1 << 20


class HungUpError(Exception):
    """The caller left before its body had arrived."""


def describe(scope: Scope, root_path: str) -> dict[str, Any]:
    """Returns the fields that come from the request's head."""
    path = _target(scope, root_path)
    size = len(path)
    headers: dict[str, list[str]] = {}
    for name, value in scope["headers"]:
        size += len(name) + len(value)
        headers.setdefault(name.decode("latin-1").lower(), []).append(value.decode(errors="replace"))
    if size > _MAX_HEAD:  # some servers set no limit, and a caller could then make the check time out
        raise RefusedError(HEAD_TOO_LARGE)
    call = {"method": scope.get("method", "GET"), "path": path, "ip": _address(scope), "headers": headers}
    if scope["type"] == "http" and _has_body(scope, headers):
        call["has_body"] = True
    return call


def _target(scope: Scope, root_path: str) -> str:
    raw_path = scope.get("raw_path")
    # Some servers and test clients leave the query in raw_path.
    path = _escape(raw_path.partition(b"?")[0]) if raw_path else quote(scope["path"])
    # Starlette serves /api/login and /login alike under the root path /api, so Weir must see one path for both.
    root = root_path.rstrip("/")
    if root and not f"{scope['path']}/".startswith(f"{root}/"):
        path = quote(root) + path
    query = scope.get("query_string")
    return f"{path}?{_escape(query)}" if query else path


def _escape(sent: bytes) -> str:
    return sent.decode() if sent.isascii() else quote(sent, safe=string.punctuation)


def _address(scope: Scope) -> str | None:
    """A Unix socket has no address, and a test client has a name in its place."""
    client = scope.get("client")
    if not client:
        return None
    host: str = client[0].partition("%")[0]  # less the zone of a link-local address
    try:
        socket.inet_pton(socket.AF_INET6 if ":" in host else socket.AF_INET, host)  # far quicker than ipaddress
    except (OSError, ValueError):
        return None
    return host


def _has_body(scope: Scope, headers: dict[str, list[str]]) -> bool:
    if "transfer-encoding" in headers:
        return True
    if "content-length" in headers:
        return headers["content-length"] != ["0"]
    return scope.get("http_version", "1.1") not in ("1.0", "1.1")  # later versions need not announce a body


async def read_body(scope: Scope, receive: Receive) -> bytes:
    """Reads the whole body. `replay` gives it to the app."""
    for name, value in scope["headers"]:
        if name == b"content-length" and value.isdigit() and float(value) > _MAX_BODY:  # int() refuses long numbers
            raise RefusedError(BODY_TOO_LARGE)
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise HungUpError
        body += message.get("body", b"")
        if len(body) > _MAX_BODY:
            raise RefusedError(BODY_TOO_LARGE)
        if not message.get("more_body"):
            return bytes(body)


def replay(body: bytes, receive: Receive) -> Receive:
    """Returns a `receive` that starts with a body that was read already."""
    unread: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    return again
