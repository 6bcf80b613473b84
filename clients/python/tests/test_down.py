"""What a caller gets when Weir is down, or the settings are wrong."""

import asyncio
import time

import pytest
from conftest import bound_socket, url_of
from fastapi import FastAPI, Response
from support import Relay, new_app

from weir_limit import WeirDownError, WeirError


@pytest.fixture(params=["refuses", "hangs", "drops", "balancer"])
def down(request, options, serve):
    """The options for a Weir that is down."""
    with bound_socket() as bound, Relay(options["url"], lambda data: True) as dropping:
        if request.param == "hangs":
            bound.listen()
            yield options | {"url": url_of(bound), "timeout": 0.05}
        elif request.param == "balancer":
            balancer = FastAPI()
            balancer.post("/v1/check")(lambda: Response("no healthy upstream", 503))
            yield options | {"url": str(serve(balancer).base_url)}
        else:
            yield options | {"url": dropping.url if request.param == "drops" else url_of(bound)}


def test_down_refuses_by_default(serve, down, errors):
    refusal = serve(new_app(down)).get("/hello")
    assert (refusal.status_code, refusal.json()["code"]) == (503, "limiter_unavailable")
    assert (refusal.headers["retry-after"], refusal.headers["content-type"]) == ("1", "application/problem+json")
    assert isinstance(errors.pop(), WeirDownError)


def test_down_can_allow(serve, down, errors):
    client = serve(new_app(down, when_down="allow"))
    answer = client.get("/hello").json()
    assert (answer["checked"], answer["tenant"], answer["limits"]) == (False, None, [])
    assert isinstance(errors.pop(), WeirDownError)


def test_app_that_blocks_its_loop_does_not_take_weir_for_down(serve, options):
    def block(scope):
        asyncio.get_running_loop().call_later(0, asyncio.get_running_loop().call_soon, time.sleep, 1.1)

    assert serve(new_app(options, timeout=1, attributes=block)).get("/hello").status_code == 200


def test_check_is_not_sent_twice(serve, options, errors):
    with Relay(options["url"], lambda data: b"/worded" in data) as relay:
        client = serve(new_app(options, url=relay.url))
        assert [client.get(path).status_code for path in ("/hello", "/worded", "/hello")] == [200, 503, 200]
        assert relay.sent.count(b"/worded") == 1
    assert isinstance(errors.pop(), WeirDownError)


def test_body_that_a_limit_needs_is_never_let_in_unchecked(serve, options, errors):
    with Relay(options["url"], lambda data: b"body_base64" in data) as relay:
        client = serve(new_app(options, url=relay.url, when_down="allow"))
        assert client.post("/body", json={"account": "a"}).status_code == 503
    assert isinstance(errors.pop(), WeirDownError)


@pytest.mark.parametrize("cause", ["token_required", "not_found", "TLS", "is not the name or the unit"])
def test_wrong_settings_let_nobody_in(serve, options, errors, cause):
    wrong = {
        "token_required": {"token": "not-the-token"},
        "not_found": {"url": options["url"] + "/elsewhere"},
        "TLS": {"url": options["url"].replace("http", "https")},
        "is not the name or the unit": {"cost": lambda scope: {"unknown": 1}},
    }[cause]
    failure = serve(new_app(options, when_down="allow", **wrong)).get("/hello")
    assert (failure.status_code, failure.json()["code"]) == (500, "internal_error")
    error = errors.pop()
    assert type(error) is WeirError
    assert cause in str(error)
    assert "not-the-token" not in str(error)


def test_errors_are_logged_without_flooding(serve, options, caplog):
    client = serve(new_app(options, token="not-the-token", on_error=None))
    for _ in range(3):
        client.get("/hello")
    assert ["token_required" in record.message for record in caplog.records if record.name == "weir_limit"] == [True]


def test_one_error_hides_no_other(serve, options, caplog):
    client = serve(new_app(options, on_error=None, cost=lambda scope: {scope["query_string"].decode(): 1}))
    for name in ["first", "second", "first"]:
        client.get(f"/hello?{name}")
    logged = [record.message for record in caplog.records if record.name == "weir_limit"]
    assert [("cost.first" in message, "cost.second" in message) for message in logged] == [(True, False), (False, True)]


def test_hook_that_fails_changes_no_answer(serve, options, caplog):
    with bound_socket() as closed:
        client = serve(new_app(options, url=url_of(closed), when_down="allow", on_error=lambda error: 1 / 0))
        assert client.get("/hello").status_code == 200
    assert "ZeroDivisionError" in caplog.text
