"""An admitted request on its way through the app."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from . import _headers
from ._admission import Admission
from ._asgi import Headers, Message, Receive, Scope, Send

_STARTS = ("http.response.start", "websocket.http.response.start", "websocket.accept")
_BODIES = ("http.response.body", "websocket.http.response.body", "http.response.pathsend", "http.response.zerocopysend")


class Exchange:
    """Stands between the app and the server, to add the quota headers and to see how the request ends."""

    def __init__(
        self,
        scope: Scope,
        admission: Admission,
        receive: Receive,
        send: Send,
        settle: Callable[[dict[str, Any]], Awaitable[None]],
    ) -> None:
        self.started = False
        self._admission = admission
        self._receive = receive
        self._send = send
        self._settle = settle
        self._may_refund = scope["type"] == "http" and admission._answer.get("settle", False)
        self._receivers = 0
        self._read_ahead: asyncio.Task[Message] | None = None
        self._hung_up = False
        self._status: int | None = None  # without one, Weir refunds nothing
        self._headers: Headers = []

    async def receive(self) -> Message:
        if ahead := self._read_ahead:
            message = await asyncio.shield(ahead)
            if self._read_ahead is ahead:  # and no other task has taken it
                self._read_ahead = None
                return message
        return await self._next_message()

    async def send(self, message: Message) -> None:
        kind = message["type"]
        if kind in _STARTS:
            self._headers = _headers.merge(message.get("headers") or (), self._admission._headers)
            message = {**message, "headers": self._headers}
            await self.answered(message.get("status", 101))
        elif kind == "websocket.close":
            await self.answered(403)  # which it is only before the handshake
        elif kind in _BODIES and not message.get("more_body"):
            # Before the caller has the last byte, so that its next request finds the slot free and the refund made.
            await self._end()
        await self._send(message)

    async def answered(self, status: int) -> None:
        """Notes the first status, unless the caller has hung up: as in the proxy, that earns no refund."""
        if self.started:
            return
        self.started = True
        if self._may_refund and not self._receivers:
            # Only receive tells of a hang-up. Whatever else it gives is kept for the app.
            self._read_ahead = asyncio.create_task(self._next_message())
            await asyncio.sleep(0)
        if not self._hung_up:
            self._status = min(status, 599)  # Weir takes none higher

    async def close(self) -> None:
        """Is called once the app has returned, failed or been cancelled."""
        if self._read_ahead:
            self._read_ahead.cancel()
        await self._end()

    async def _next_message(self) -> Message:
        self._receivers += 1
        try:
            message = await self._receive()
        finally:
            self._receivers -= 1
        if message["type"] in ("http.disconnect", "websocket.disconnect"):
            self._hung_up = True
        return message

    async def _end(self) -> None:
        """Settles, if the outcome matters. Only the first call counts."""
        admission = self._admission
        if admission._ended:
            return
        admission._ended = True
        answer = admission._answer
        wanted = [name.lower() for name in answer.get("settle_headers", ())]
        if not admission.checked or not (answer.get("settle") or wanted or admission._charges):
            return
        headers: dict[str, list[str]] = {}
        for raw_name, value in self._headers:
            name = raw_name.decode("latin-1").lower()
            if name in wanted:
                headers.setdefault(name, []).append(value.decode("latin-1"))
        call = {"receipt": answer["receipt"], "status": self._status, "headers": headers}
        await self._settle(call | admission._charges)
