"""What Weir is told of a request, and what becomes of its answer."""

import asyncio
import gzip
import json

import pytest
from conftest import TOKEN
from fastapi import FastAPI, Response
from fastapi.testclient import TestClient
from support import Relay, ask_weir, new_app, send_raw

from weir_limit import WeirMiddleware
from weir_limit.fastapi import Weir


@pytest.mark.parametrize(("path", "status"), [("/hello", 429), ("/worded", 403)])
def test_refusal_is_passed_on_whole(serve, options, weir_url, caller, path, status):
    client = serve(new_app(options))
    sent = caller | {"X-Request-Id": "one-id"}
    refusal = [client.get(path, headers=sent) for _ in range(3)][-1]
    own = ask_weir(weir_url, sent, path)

    assert refusal.status_code == own.status_code == status
    assert set(refusal.headers) - {"server"} == set(own.headers) - {"x-weir-decision"}
    for name in ("content-type", "x-request-id", "ratelimit-policy", "x-reason", "cache-control"):
        assert refusal.headers.get(name) == own.headers.get(name)
    assert len(refusal.headers.get_list("date")) == 1
    timeless = {"detail": None, "retry_after": None}
    assert refusal.json() | timeless == own.json() | timeless


def test_only_quota_headers_are_copied(serve, options):
    app = new_app(options)
    own = {"X-RateLimit-Limit": "99", "RateLimit-Policy": '"own";q=9;w=1', "Cache-Control": "max-age=5"}
    app.put("/hello")(lambda: Response("hi", 201, own, "text/html"))
    client = serve(app)

    headers = client.put("/hello").headers
    assert headers["x-ratelimit-limit"] == "2"
    assert headers["ratelimit-policy"] == '"own";q=9;w=1, "hello";q=2;w=3600'
    assert headers["cache-control"] == "max-age=5"
    assert headers["content-type"] == "text/html; charset=utf-8"
    assert not [name for name in headers if name.startswith("x-weir")]
    missing = client.delete("/hello")
    assert (missing.status_code, missing.headers["x-ratelimit-remaining"]) == (405, "0")
    assert "cache-control" not in missing.headers
    assert client.get("/worded").headers["x-used"] == "1"


def test_handler_gets_the_caller(serve, options):
    client = serve(new_app(options))
    known = client.get("/hello", headers={"X-API-Key": "key-of-acme"}).json()
    assert known.pop("key") not in (None, "key-of-acme")
    assert known.pop("limits")[0] | {"reset": 0} == {
        "name": "hello",
        "limit": 2,
        "remaining": 1,
        "reset": 0,
        "currency": None,
    }
    assert known == {"checked": True, "tenant": "Acmé", "user": "7", "plan": "pro", "attributes": {"region": "eu"}}
    stranger = client.get("/hello", headers={"X-Weir-Tenant": "acme"}).json()
    assert (stranger["tenant"], stranger["plan"]) == (None, "anonymous")


def test_app_names_the_caller_and_the_cost(serve, options):
    async def attributes(scope):
        return {"tenant": scope["path"], "user": None, "plan": "pro"}

    answer = serve(new_app(options, attributes=attributes, cost=lambda scope: {"hello": 2})).get("/hello").json()
    assert (answer["tenant"], answer["plan"], answer["limits"][0]["remaining"]) == ("/hello", "pro", 0)


def test_address_is_the_servers(serve, options):
    def statuses(client):
        return [client.get("/address", headers={"X-Forwarded-For": f"192.0.2.{n}"}).status_code for n in (1, 2, 1)]

    assert statuses(serve(new_app(options), proxy_headers=True)) == [200, 200, 429]
    assert statuses(serve(new_app(options), proxy_headers=False)) == [200, 429, 429]


def test_path_and_query_are_as_sent(serve, options):
    with Relay(options["url"]) as relay:
        serve(new_app(options, url=relay.url)).get("/a%3Fb%2Fc?q=%C3%A9&q=2")
        assert b'"path":"/a%3Fb%2Fc?q=%C3%A9&q=2"' in relay.sent


def test_root_path_of_the_server(serve, options):
    assert serve(new_app(options), root_path="/api").get("/rooted").headers["x-ratelimit-resource"] == "hello"


@pytest.mark.parametrize("wrapped", [False, True])
def test_root_path_of_the_app_cannot_be_left_out(serve, options, wrapped):
    app = FastAPI() if wrapped else new_app(options)
    app.root_path = "/api"
    app.get("/rooted")(lambda: "ok")
    client = serve(WeirMiddleware(app, **options) if wrapped else app)
    assert [client.get(path).status_code for path in ("/rooted", "/api/rooted", "/rooted")] == [200, 200, 429]


def test_mounted_app(serve, options):
    outer = FastAPI()
    outer.mount("/api", new_app(options))
    assert serve(outer).get("/api/rooted").headers["x-ratelimit-resource"] == "hello"


def test_limit_on_the_body(serve, options):
    client = serve(new_app(options))
    body = json.dumps({"padding": "x" * 300_000, "account": "é"})
    headers = {"Content-Type": "application/json"}
    assert client.post("/body", content=body, headers=headers).json() == body
    assert (
        client.post("/body", content=iter([body[:9].encode(), body[9:].encode()]), headers=headers).status_code == 429
    )
    assert client.post("/body", data={"account": "é"}).status_code == 429
    assert client.post("/body", data={"account": "b"}).json() == "account=b"
    zipped = client.post("/body", content=gzip.compress(body.encode()), headers=headers | {"Content-Encoding": "gzip"})
    assert zipped.json()["code"] == "unsupported_encoding"


def test_body_is_sent_only_where_a_limit_needs_it(serve, options):
    with Relay(options["url"]) as relay:
        assert serve(new_app(options, url=relay.url)).post("/hello", content="private").json() == "private"
        assert relay.sent.count(b"POST /v1/") == 1
        assert b"body_base64" not in relay.sent


def test_body_that_is_too_large(serve, options):
    client = serve(new_app(options))
    with send_raw(client, "POST /body", "Content-Type: application/json", f"Content-Length: {(32 << 20) + 1}") as raw:
        assert raw.recv(12) == b"HTTP/1.1 413"
    chunks = (b" " * (1 << 20) for _ in range(33))
    refusal = client.post("/body", content=chunks, headers={"Content-Type": "application/json"})
    assert (refusal.status_code, refusal.json()["code"]) == (413, "body_too_large")


def test_odd_requests_are_refused_and_are_no_outage(serve, options):
    client = serve(new_app(options, when_down="allow"), http="h11", h11_max_incomplete_event_size=2 << 20)
    for line in ("GET /hello#part", "GET /%zz", "GET hello"):
        with send_raw(client, line) as raw:
            assert raw.recv(12) == b"HTTP/1.1 400"
    assert client.get("/hello", headers={"X-Long": "x" * (1 << 20)}).json()["code"] == "request_too_large"
    assert client.get("/hello", headers={"X-Odd": b"\xff\xfe"}).json()["checked"]


def test_leaky_bucket_waits_here_and_not_in_weir(serve, options, monkeypatch):
    slept = []
    sleep = asyncio.sleep

    async def skip_long_sleeps(seconds, *args):
        if seconds > 60:
            slept.append(seconds)
        else:
            await sleep(seconds, *args)

    monkeypatch.setattr(asyncio, "sleep", skip_long_sleeps)
    client = serve(new_app(options))
    assert (client.get("/paced").status_code, slept) == (200, [])
    assert (client.get("/paced").status_code, slept) == (200, [pytest.approx(3600, abs=600)])


def test_one_call_for_each_request_on_one_connection(serve, options):
    with Relay(options["url"]) as relay:
        client = serve(new_app(options, url=relay.url, hold=90))
        assert [client.get("/hello").status_code for _ in range(4)] == [200, 200, 429, 429]
        assert (relay.connections, relay.sent.count(b"POST /v1/"), relay.sent.count(b'"hold":"90000ms"')) == (1, 4, 4)


def test_settings_come_from_the_environment(serve, weir_url, monkeypatch):
    monkeypatch.setenv("WEIR_URL", weir_url + "/")
    monkeypatch.setenv("WEIR_TOKEN", TOKEN)
    assert serve(new_app({})).get("/hello").json()["checked"]


@pytest.mark.parametrize(
    "wrong",
    [{"url": "weir:8080"}, {"url": "http://a:b@weir"}, {"when_down": "open"}, {"timeout": 0}, {"hold": "1min"}],
    ids=str,
)
def test_wrong_option_is_named(options, wrong):
    with pytest.raises(ValueError, match=f"^{next(iter(wrong))} "):
        WeirMiddleware(FastAPI(), **options | wrong)


def test_dependency_without_the_middleware():
    app = FastAPI()

    @app.get("/")
    def handler(weir: Weir):
        return weir.tenant

    with pytest.raises(RuntimeError, match="add_middleware"):
        TestClient(app).get("/")
