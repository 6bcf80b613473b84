"""WebSockets, and servers and test clients with and without a lifespan."""

import contextlib
import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import eventually
from fastapi import FastAPI, Request, WebSocket
from fastapi.testclient import TestClient
from starlette.websockets import WebSocketDisconnect
from support import new_app, send_raw

from weir_limit import WeirMiddleware
from weir_limit.fastapi import Weir

HANDSHAKE = (
    "Connection: Upgrade",
    "Upgrade: websocket",
    "Sec-WebSocket-Version: 13",
    "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==",
)


async def greet(socket: WebSocket, weir: Weir):
    await socket.accept()
    await socket.send_text(weir.plan)
    await socket.receive()


def test_websocket_holds_a_slot_while_it_is_open(serve, options):
    app = new_app(options)
    app.websocket("/slot/socket")(greet)
    client = serve(app)
    with send_raw(client, "GET /slot/socket", *HANDSHAKE) as first:
        head = first.recv(4096).lower()
        assert head.startswith(b"http/1.1 101")
        assert b"x-ratelimit-resource: slot" in head
        with send_raw(client, "GET /slot/socket", *HANDSHAKE) as second, second.makefile("rb") as stream:
            refusal = stream.read()
        assert refusal.startswith(b"HTTP/1.1 429")
        assert b"concurrency_limit_exceeded" in refusal
    eventually(lambda: client.get("/slot/quick").status_code == 200)


def test_websocket_is_closed_where_the_server_cannot_send_a_refusal(options, caller):
    app = new_app(options)
    app.websocket("/worded")(greet)
    client = TestClient(without_extensions(app), headers=caller)
    with client.websocket_connect("/worded") as socket:
        assert socket.receive_text() == "anonymous"
    with pytest.raises(WebSocketDisconnect) as closed, client.websocket_connect("/worded"):
        pass
    assert closed.type is WebSocketDisconnect


def without_extensions(app):
    async def plain(scope, receive, send):
        await app(scope | {"extensions": None}, receive, send)

    return plain


def test_lifespan_reaches_the_app(serve, options):
    events = []

    @contextlib.asynccontextmanager
    async def lifespan(app):
        events.append("start")
        yield {"pool": "open"}
        events.append("stop")

    app = FastAPI(lifespan=lifespan)
    app.add_middleware(WeirMiddleware, **options)

    @app.get("/hello")
    def hello(request: Request):
        return [request.state.pool, request.state.weir.plan]

    client = serve(app)
    assert client.get("/hello").json() == ["open", "anonymous"]
    client.server.stop()
    assert events == ["start", "stop"]


@pytest.fixture
def no_leaks(caplog):
    """An unclosed session warns when it is collected, and a warning fails the test."""
    yield
    gc.collect()
    assert [record.message for record in caplog.get_records("call") if record.name == "asyncio"] == []


def test_server_without_a_lifespan(no_leaks, serve, options):
    client = serve(new_app(options), lifespan="off")
    assert [client.get("/slot/quick").status_code for _ in range(2)] == [200, 200]
    client.server.stop()


def test_test_client_has_a_loop_for_each_request(no_leaks, options, caller):
    client = TestClient(new_app(options), headers=caller)
    assert [client.get("/slot/quick").status_code for _ in range(2)] == [200, 200]
    with ThreadPoolExecutor(4) as threads:
        statuses = threads.map(lambda _: client.get("/hello").status_code, range(4))
    assert sorted(statuses) == [200, 200, 429, 429]


def test_test_client_with_one_lifespan_after_another(no_leaks, options, caller):
    app = new_app(options)
    for _ in range(2):
        with TestClient(app, headers=caller) as client:
            assert client.get("/slot/quick").status_code == 200
