"""How a request ends, and what it then costs."""

import asyncio
import threading

import pytest
from conftest import PATIENCE, eventually
from fastapi import BackgroundTasks, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field
from support import Relay, ask_weir, new_app, points_spent, send_raw

from weir_limit import WeirDownError, WeirMiddleware
from weir_limit.fastapi import Weir


@pytest.fixture
def app(options):
    return new_app(options)


@pytest.fixture
def spent(weir_url, caller):
    return lambda: points_spent(weir_url, caller)


def fail():
    raise RuntimeError("the handler failed")


def test_only_failed_logins_count(serve, app):
    @app.get("/login")
    def login(status: int):
        return Response("an answer", status)

    client = serve(app)
    statuses = [
        client.get("/login", params={"status": status}).status_code for status in (200, 401, 200, 200, 401, 200)
    ]
    assert statuses == [200, 401, 200, 200, 401, 429]


def test_true_cost(serve, app, spent):
    @app.get("/work/sync")
    def in_a_thread(weir: Weir):
        weir.set_cost({"points": 7})

    @app.get("/work/state")
    async def from_the_state(request: Request):
        request.state.weir.set_cost({"work": 300})

    app.get("/work/header")(lambda: Response("ok", headers={"X-Points": "20"}))
    client = serve(app)
    for kind, total in (("sync", 7), ("state", 307), ("header", 327), ("quick", 427)):
        client.get(f"/work/{kind}")
        assert spent() == total


def test_cost_of_a_limit_that_needs_no_settlement(serve, app):
    @app.put("/hello")
    def free(weir: Weir):
        weir.set_cost({"hello": 0})

    client = serve(app)
    assert [client.put("/hello").status_code for _ in range(3)] == [200, 200, 200]


def test_only_wanted_headers_go_to_weir(serve, options):
    with Relay(options["url"]) as relay:
        app = new_app(options, url=relay.url)
        app.get("/work/header")(lambda: Response("ok", headers={"X-Points": "20", "Set-Cookie": "private=1"}))
        serve(app).get("/work/header")
        assert relay.sent.count(b"POST /v1/settle") == 1
        assert b"private" not in relay.sent


class GeminiUsage(BaseModel):
    prompt_token_count: int = Field(30, alias="promptTokenCount")
    candidates_token_count: int = Field(12, alias="candidatesTokenCount")
    thoughts_token_count: int | None = Field(None, alias="thoughtsTokenCount")


@pytest.mark.parametrize("usage", [{"prompt_tokens": 30, "completion_tokens": 12}, GeminiUsage()], ids=type)
def test_usage(serve, app, usage):
    @app.post("/v1/chat/completions")
    def chat(weir: Weir):
        weir.set_usage(usage)
        weir.set_usage({"prompt_tokens": None, "service_tier": "default"})
        weir.set_usage(None)
        return weir.limits[0].remaining

    client = serve(app)
    call = {"model": "gpt-4o", "max_tokens": 500, "messages": [{"role": "user", "content": "Hello"}]}
    first, second = (client.post("/v1/chat/completions", json=call).json() for _ in range(2))
    assert first - second == 42


def test_stream_keeps_its_slot_and_is_not_held_back(serve, app):
    go_on = threading.Event()

    def parts():
        yield "first\n"
        go_on.wait(PATIENCE)
        yield "last\n"

    app.get("/slot/stream")(lambda: StreamingResponse(parts()))
    client = serve(app)
    with client.stream("GET", "/slot/stream") as stream:
        lines = stream.iter_lines()
        assert next(lines) == "first"
        assert client.get("/slot/quick").json()["code"] == "concurrency_limit_exceeded"
        go_on.set()
        assert list(lines) == ["last"]
    assert client.get("/slot/quick").status_code == 200


def test_body_can_be_read_after_the_response_has_started(serve, options):
    async def echo(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        while (message := await receive())["more_body"]:
            await send({**message, "type": "http.response.body"})
        await send({**message, "type": "http.response.body"})

    client = serve(WeirMiddleware(echo, **options), lifespan="off")
    assert client.post("/slot/echo", content="all of it").text == "all of it"


def test_background_task_holds_no_slot_and_sets_no_cost(serve, app, errors):
    go_on = threading.Event()

    @app.get("/slot/background")
    def handler(weir: Weir, tasks: BackgroundTasks):
        tasks.add_task(go_on.wait, PATIENCE)
        tasks.add_task(weir.set_cost, {"points": 1})

    client = serve(app)
    client.get("/slot/background")
    assert client.get("/slot/quick").status_code == 200
    go_on.set()
    eventually(lambda: errors)
    assert "after its response had ended" in str(errors.pop())


@pytest.mark.parametrize("cost", [{"unknown": 1}, {"slot": object()}], ids=["name", "value"])
def test_wrong_cost_keeps_no_slot(serve, app, errors, cost):
    @app.get("/slot/wrong")
    def handler(weir: Weir):
        weir.set_cost(cost)

    client = serve(app)
    assert client.get("/slot/wrong").status_code == 200
    assert client.get("/slot/quick").status_code == 200
    assert not isinstance(errors.pop(), WeirDownError)


def test_exception_is_a_500_with_the_headers(serve, app, spent, caplog):
    app.get("/work/fail")(fail)
    failure = serve(app).get("/work/fail")
    assert (failure.status_code, failure.text) == (500, "Internal Server Error")
    assert failure.headers["x-ratelimit-remaining"] == "900"
    assert spent() == 0
    eventually(lambda: "the handler failed" in caplog.text)


@pytest.mark.parametrize("wrapped", [False, True])
def test_own_500_handler_still_answers(serve, options, spent, wrapped):
    app = FastAPI() if wrapped else new_app(options)
    app.get("/work/fail")(fail)

    @app.exception_handler(Exception)
    def sorry(request, error):
        return Response("sorry", 500, None if wrapped else request.state.weir.headers)

    failure = serve(WeirMiddleware(app, **options) if wrapped else app).get("/work/fail")
    assert (failure.text, failure.headers["x-ratelimit-remaining"], spent()) == ("sorry", "900", 0)


def test_outer_middleware_still_gets_the_exception(serve, app, spent):
    app.get("/work/fail")(fail)
    app.add_middleware(CORSMiddleware)

    @app.middleware("http")
    async def rescue(request, call_next):
        try:
            return await call_next(request)
        except RuntimeError:
            return Response("rescued", 502)

    client = serve(app)
    assert (client.get("/work/fail").text, spent()) == ("rescued", 0)
    assert (client.get("/work/quick").json(), spent()) == ("ok", 100)


@pytest.mark.parametrize("ending", ["error status", "exception", "cut body"])
def test_hang_up_earns_no_refund(serve, app, spent, ending):
    entered = threading.Event()
    go_on = threading.Event()

    @app.post("/work/slow")
    async def slow(request: Request):
        entered.set()
        await asyncio.to_thread(go_on.wait, PATIENCE)
        if ending == "cut body":
            await request.body()
        return fail() if ending == "exception" else Response("no", 400)

    client = serve(app)
    with send_raw(client, "POST /work/slow", f"Content-Length: {9 if ending == 'cut body' else 0}"):
        assert entered.wait(PATIENCE)
    eventually(lambda: not client.server.server_state.connections)
    go_on.set()
    client.server.stop()
    assert spent() == 100


def test_slot_is_held_after_a_hang_up_until_the_work_ends(serve, app, weir_url, caller):
    entered = threading.Event()
    go_on = threading.Event()

    @app.get("/slot/slow")
    def slow():
        entered.set()
        go_on.wait(PATIENCE)

    client = serve(app)
    with send_raw(client, "GET /slot/slow"):
        assert entered.wait(PATIENCE)
    eventually(lambda: not client.server.server_state.connections)
    assert client.get("/slot/quick").status_code == 429
    go_on.set()
    eventually(lambda: client.get("/slot/quick").status_code == 200)


def test_stream_that_is_cut_costs_what_it_had_set(serve, app, spent):
    @app.get("/work/stream")
    def stream(weir: Weir):
        async def parts():
            weir.set_cost({"points": 250})
            yield "first\n"
            await asyncio.Event().wait()

        return StreamingResponse(parts())

    with serve(app).stream("GET", "/work/stream") as response:
        assert next(response.iter_lines()) == "first"
    eventually(lambda: spent() == 250)


def test_cancelled_request_is_settled_before_the_server_stops(serve, app, weir_url, caller):
    @app.get("/slot/cancelled")
    async def cancelled():
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    client = serve(app)
    assert client.get("/slot/cancelled").status_code == 500
    client.server.stop()
    assert ask_weir(weir_url, caller, "/slot/quick").status_code == 200


def test_request_that_is_cancelled_during_its_check_keeps_no_slot(options, weir_url, caller):
    async def cancel_during_the_check():
        def cancel(data):
            if b"/v1/check" in data:
                loop.call_soon_threadsafe(request.cancel)

        loop = asyncio.get_running_loop()
        with Relay(weir_url, cancel) as relay:
            limited = WeirMiddleware(None, **options | {"url": relay.url})
            scope = {"type": "http", "path": "/slot/quick", "headers": [(b"x-caller", caller["X-Caller"].encode())]}
            request = asyncio.create_task(limited(scope, None, None))
            with pytest.raises(asyncio.CancelledError):
                await request
            await limited.aclose()
            assert b"/v1/settle" in relay.sent

    asyncio.run(cancel_during_the_check())
    assert ask_weir(weir_url, caller, "/slot/quick").status_code == 200


def test_settlement_is_retried_and_shutdown_waits_for_it(serve, options, weir_url, caller):
    drops = [True, True]
    with Relay(weir_url, lambda data: b"/v1/settle" in data and drops and drops.pop()) as relay:

        async def impatient(scope, receive, send):
            """Cancels a request as its settlement begins."""
            task = asyncio.create_task(app(scope, receive, send))
            while scope["type"] == "http" and b"/v1/settle" not in relay.sent:  # noqa: ASYNC110
                await asyncio.sleep(0.001)
            if scope["type"] == "http":
                task.cancel()
            await asyncio.wait([task])

        app = new_app(options, url=relay.url)
        client = serve(impatient)
        with send_raw(client, "GET /slot/quick"):
            eventually(lambda: b"/v1/settle" in relay.sent)
        client.server.stop()
        assert relay.sent.count(b"POST /v1/settle") == 3
    assert ask_weir(weir_url, caller, "/slot/quick").status_code == 200
