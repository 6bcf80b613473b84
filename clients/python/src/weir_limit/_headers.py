"""Which of the headers in Weir's answer go to the caller."""

from collections.abc import Iterable, Sequence

from ._asgi import Headers

# These are about the call to Weir, or come from a balancer in front of it.
_OF_THE_CALL = frozenset(
    (
        b"alt-svc",
        b"connection",
        b"content-encoding",
        b"content-length",
        b"date",
        b"keep-alive",
        b"proxy-authenticate",
        b"server",
        b"set-cookie",
        b"strict-transport-security",
        b"trailer",
        b"transfer-encoding",
        b"upgrade",
        b"via",
    )
)
_OF_THE_BODY = (b"cache-control", b"content-", b"x-content-type-options")
_LISTS = (b"access-control-expose-headers", b"ratelimit", b"ratelimit-policy", b"vary")


def for_refusal(answer: Headers) -> Headers:
    return [(name, value) for name, value in answer if name not in _OF_THE_CALL and not name.startswith(b"x-weir-")]


def for_app(answer: Headers) -> Headers:
    return [(name, value) for name, value in for_refusal(answer) if not name.startswith(_OF_THE_BODY)]


def merge(own: Iterable[Sequence[bytes]], quota: Headers) -> Headers:
    """Weir's header replaces the app's of that name, unless it is a list, which has room for both."""
    replaced = {name for name, _ in quota if name not in _LISTS}
    return [(name, value) for name, value in own if name.lower() not in replaced] + quota
