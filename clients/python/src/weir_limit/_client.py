"""The calls to Weir's decision service, and their connections."""

import asyncio
import json
from collections.abc import AsyncGenerator
from decimal import Decimal
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from ._asgi import Response
from ._errors import WeirDownError, WeirError
from ._timeout import Timeout

DECISION = b"x-weir-decision"

# Less than Weir's two minutes and a usual balancer's one, so that no check is sent on a connection as it closes.
_IDLE_SECONDS = 30
# RateLimit-Policy has an item for each limit, and aiohttp's own bound is 8 KiB.
_MAX_HEADER = 1 << 20
_SETTLE_PAUSES = (0.1, 0.4, 1.5)


def _decimal_text(value: object) -> str:
    if isinstance(value, Decimal):
        return format(value, "f")
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")


_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_decimal_text).encode


class Client:
    """Can be used from several event loops, and keeps connections for each."""

    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("url or WEIR_URL must be that of Weir's decision service, such as http://127.0.0.1:8080")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("url or WEIR_URL cannot have a password, a query or a fragment; give token or WEIR_TOKEN")
        self.timeout = timeout
        self._url = url.rstrip("/")
        self._headers = {"Content-Type": "application/json"}
        if token:
            self._headers["Authorization"] = f"Bearer {token.strip()}"
        self._sessions: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, AsyncGenerator[Any, None]]] = {}

    async def check(self, call: dict[str, Any]) -> tuple[bytes, Response]:
        """Returns Weir's decision and its answer. It is sent once, since a second could be charged too."""
        answer = await self._post("/v1/check", call)
        for name, value in answer.headers:
            if name == DECISION:
                return value, answer
        raise self._failure("/v1/check", answer)

    async def settle(self, call: dict[str, Any]) -> None:
        """Tries again while Weir is down. A receipt counts only once."""
        for pause in (*_SETTLE_PAUSES, None):
            try:
                answer = await self._post("/v1/settle", call)
                if answer.status != 200:
                    raise self._failure("/v1/settle", answer)
                return
            except WeirDownError:
                if pause is None:
                    raise
                await asyncio.sleep(pause)

    async def close(self) -> None:
        """Closes the running loop's connections. A later call opens new ones."""
        opened = self._sessions.get(asyncio.get_running_loop())
        if opened:
            await opened[1].aclose()

    async def _post(self, path: str, call: dict[str, Any]) -> Response:
        try:
            data = _encode(call).encode()
        except (TypeError, ValueError) as error:
            raise WeirError(f"The call to {path} has a value that Weir cannot take: {error}") from error
        session = await self._session()
        url = self._url + path
        seconds = self.timeout + (len(data) >> 20)  # Weir may count a body's tokens, so each MiB gets a second more
        try:
            with Timeout(seconds):
                async with session.post(url, data=data, allow_redirects=False) as answer:
                    headers = [(name.lower(), value) for name, value in answer.raw_headers]
                    return Response(answer.status, headers, await answer.read())
        except TimeoutError as error:
            raise WeirDownError(f"{url} did not answer within {seconds:g} s") from error
        except aiohttp.ClientSSLError as error:  # waiting will not mend it
            raise WeirError(f"{url} failed its TLS handshake: {error}") from error
        except (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError) as error:
            raise WeirDownError(f"{url} did not answer: {error}") from error
        except aiohttp.ClientError as error:
            raise WeirError(f"{url} did not answer in HTTP: {error}") from error

    def _failure(self, path: str, answer: Response) -> WeirError:
        text = f"{self._url}{path} answered {answer.status}: {answer.body[:500].decode(errors='replace').strip()!r}"
        if answer.status in (502, 503, 504):
            return WeirDownError(text)
        if answer.status == 200:
            return WeirError(f"{text}. It has no X-Weir-Decision, so it is an older Weir, a proxy or another server")
        return WeirError(text)

    async def _session(self) -> aiohttp.ClientSession:
        loop = asyncio.get_running_loop()
        if loop not in self._sessions:
            owner = self._own_session(loop)
            self._sessions[loop] = (await anext(owner), owner)
        return self._sessions[loop][0]

    async def _own_session(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[aiohttp.ClientSession, None]:
        """This is a generator because a loop closes those as it ends, even where there is no lifespan."""
        async with aiohttp.ClientSession(
            # With a cap, a flood would wait for connections until it timed out, and Weir would seem to be down.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            headers=self._headers,
            skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            max_field_size=_MAX_HEADER,
        ) as session:
            try:
                yield session
            finally:
                del self._sessions[loop]
