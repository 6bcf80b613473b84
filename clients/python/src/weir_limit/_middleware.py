"""The middleware: it asks Weir, and then refuses the request or hands it to the app."""

import asyncio
import base64
import inspect
import json
import os
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal

from . import _headers, _request
from ._admission import Admission, Cost
from ._asgi import App, Message, Receive, Response, Scope, Send
from ._client import Client
from ._errors import ErrorLog, WeirDownError, WeirError, logger
from ._exchange import Exchange
from ._refusals import MISCONFIGURED, UNAVAILABLE, RefusedError
from ._settler import Settler

Attributes = Mapping[str, str | None]

_PLAIN_500 = Response(500, [(b"content-type", b"text/plain; charset=utf-8")], b"Internal Server Error")


class WeirMiddleware:
    """Puts an ASGI app behind Weir's policy: each HTTP request, and each WebSocket's handshake. It needs asyncio.

    Args:
        url: Weir's decision service. The default is WEIR_URL, or else http://127.0.0.1:8080.
        token: Its token. The default is WEIR_TOKEN.
        timeout: Seconds to wait for each call to Weir.
        hold: Seconds for which a request can keep its slots and be settled, up to 3600. Weir's default is 60.
        when_down: Whether a request gets 503 or is let in while Weir is down. A wrong setting, such as the token,
            gives 500 either way, and a request whose body a limit needs is never let in unchecked.
        on_error: Is told of each failed call to Weir. The default logs to "weir_limit", without flooding.
        attributes: For an app that has authenticated the caller. It takes the ASGI scope, may be async, and returns
            any of "tenant", "user", "key", "plan" and "attr.NAME".
        cost: Likewise returns the first charge, by a limit's name or unit.
    """

    def __init__(
        self,
        app: App,
        *,
        url: str | None = None,
        token: str | None = None,
        timeout: float = 2,
        hold: float | None = None,
        when_down: Literal["refuse", "allow"] = "refuse",
        on_error: Callable[[WeirError], object] | None = None,
        attributes: Callable[[Scope], Attributes | Awaitable[Attributes | None] | None] | None = None,
        cost: Callable[[Scope], Cost | Awaitable[Cost | None] | None] | None = None,
    ) -> None:
        if when_down not in ("refuse", "allow"):
            raise ValueError(f'when_down must be "refuse" or "allow", not {when_down!r}')
        if not isinstance(timeout, int | float) or not timeout > 0:
            raise ValueError(f"timeout must be seconds above 0, not {timeout!r}")
        if hold is not None and not (isinstance(hold, int | float) and 0.001 <= hold <= 3600):
            raise ValueError(f"hold must be seconds from 0.001 to 3600, not {hold!r}")
        if inspect.iscoroutinefunction(on_error):
            raise ValueError("on_error must be a plain function, and not async")
        self.app = app
        url = url or os.environ.get("WEIR_URL") or "http://127.0.0.1:8080"
        self._client = Client(url, os.environ.get("WEIR_TOKEN") if token is None else token, timeout)
        self._settler = Settler(self._client, self._report)
        self._when_down = when_down
        self._on_error = on_error or ErrorLog()
        self._functions = {name: given for name, given in (("attributes", attributes), ("cost", cost)) if given}
        self._fixed_fields: dict[str, Any] = {"caller_waits": True}
        if hold is not None:
            self._fixed_fields["hold"] = f"{round(hold * 1000)}ms"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] not in ("http", "websocket"):
            await self.app(scope, receive, self._closing_at_shutdown(send))
            return
        try:
            admission, receive = await self._admit(scope, receive)
        except RefusedError as refusal:
            await refusal.response.send(scope, send)
            return
        except _request.HungUpError:
            return
        await self._serve(scope, admission, Exchange(scope, admission, receive, send, self._settler.settle))

    async def aclose(self) -> None:
        """Waits for the settlements in flight, and closes the connections. The end of the lifespan does this."""
        await self._settler.drain()
        await self._client.close()

    def _closing_at_shutdown(self, send: Send) -> Send:
        async def closing(message: Message) -> None:
            if message["type"] in ("lifespan.shutdown.complete", "lifespan.shutdown.failed"):
                await self.aclose()
            await send(message)

        return closing

    async def _admit(self, scope: Scope, receive: Receive) -> tuple[Admission, Receive]:
        """Also returns the `receive` from which the app can read the whole body."""
        # A FastAPI app that is wrapped has not yet put its own in the scope.
        root_path = getattr(self.app, "root_path", "") or scope.get("root_path", "")
        call = _request.describe(scope, root_path) | self._fixed_fields
        for name, function in self._functions.items():
            given = function(scope)
            values = await given if inspect.isawaitable(given) else given
            call[name] = dict(values) if values else None
        may_allow = self._when_down == "allow"
        try:
            decision, answer = await self._check(call)
            if decision == b"body-needed":
                may_allow = False  # or a caller could get past the limit with a body that is slow to judge
                body = await _request.read_body(scope, receive)
                receive = _request.replay(body, receive)
                call["has_body"] = None
                call["body_base64"] = base64.b64encode(body).decode()
                decision, answer = await self._check(call)
        except WeirDownError as error:
            self._report(error)
            if may_allow:
                return Admission({}, [], self._report), receive
            raise RefusedError(UNAVAILABLE) from error
        except WeirError as error:
            self._report(error)
            raise RefusedError(MISCONFIGURED) from error
        if decision != b"allowed":
            raise RefusedError(Response(answer.status, _headers.for_refusal(answer.headers), answer.body))
        return Admission(json.loads(answer.body), _headers.for_app(answer.headers), self._report), receive

    async def _check(self, call: dict[str, Any]) -> tuple[bytes, Response]:
        check = asyncio.create_task(self._client.check(call))
        try:
            await asyncio.wait([check])  # which leaves it running if the request is cancelled
        except asyncio.CancelledError:
            self._settler.abandon(check)
            raise
        return check.result()

    async def _serve(self, scope: Scope, admission: Admission, exchange: Exchange) -> None:
        scope.setdefault("state", {})["weir"] = admission
        around = scope.get("app")  # now, since the app puts itself there
        try:
            if delay := admission._answer.get("delay_ms"):
                await asyncio.sleep(delay / 1000)
            await self.app(scope, exchange.receive, exchange.send)
            await exchange.answered(500)  # what the server says for an app that said nothing
        except Exception:
            if not exchange.started and scope["type"] == "http" and self._plain_500_follows(around):
                await _PLAIN_500.send(scope, exchange.send)  # the same, but with the quota headers
            await exchange.answered(500)
            raise
        finally:
            await exchange.close()

    def _plain_500_follows(self, around: object) -> bool:
        """Tells whether an exception would meet no other middleware, handler or debug page on its way out."""
        if around is None:
            return True
        errors: Any = getattr(around, "middleware_stack", None)  # Starlette's ServerErrorMiddleware
        return getattr(errors, "app", None) is self and not getattr(errors, "handler", True) and not errors.debug

    def _report(self, error: WeirError) -> None:
        try:
            self._on_error(error)
        except Exception:
            logger.exception("on_error failed")
