"""One FastAPI app of the benchmark. servers.go says which, in the environment."""

import asyncio
import math
import os
import time

import uvicorn
from fastapi import FastAPI
from limits import RateLimitItemPerHour
from limits.aio.strategies import FixedWindowRateLimiter
from limits.storage import storage_from_string

from weir_limit import WeirMiddleware

LIMITER = os.environ["LIMITER"]
NAMES = os.environ["LIMITS"].split(",")
AMOUNT = int(os.environ["AMOUNT"])
POLICY = ", ".join(f'"{name}";q={AMOUNT};w=3600' for name in NAMES).encode()


class PeerMiddleware:
    """The package limits as plain ASGI, which is the quickest way to put it before an app."""

    def __init__(self, app):
        self.app = app
        self.item = RateLimitItemPerHour(AMOUNT)
        storage = storage_from_string("async+" + os.environ["REDIS_URL"], implementation="redispy")
        self.limiter = FixedWindowRateLimiter(storage)

    async def charge(self, name, key, with_stats):
        if not await self.limiter.hit(self.item, name, key):
            raise RuntimeError("refused")
        return await self.limiter.get_window_stats(self.item, name, key) if with_stats else None

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        sent = dict(scope["headers"])
        key = sent[b"x-caller"].decode()
        with_headers = LIMITER != "silent" or b"x-audit" in sent
        charges = (self.charge(name, key, with_headers) for name in NAMES)
        stats = [await charge for charge in charges] if LIMITER == "in-turn" else await asyncio.gather(*charges)

        async def send_with_headers(message):
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *quota_headers(stats)]
            await send(message)

        await self.app(scope, receive, send_with_headers if with_headers else send)


def quota_headers(stats):
    """Returns the headers that Weir would."""
    items = []
    for name, (reset_time, remaining) in zip(NAMES, stats, strict=True):
        reset = math.ceil(reset_time - time.time())
        items.append(f'"{name}";r={remaining};t={reset};a={remaining};w={reset}')
    return [
        (b"x-ratelimit-limit", b"%d" % AMOUNT),
        (b"x-ratelimit-remaining", b"%d" % stats[0].remaining),
        (b"x-ratelimit-reset", b"%d" % stats[0].reset_time),
        (b"x-ratelimit-resource", NAMES[0].encode()),
        (b"ratelimit-policy", POLICY),
        (b"ratelimit", ", ".join(items).encode()),
    ]


app = FastAPI()
if LIMITER == "weir":
    app.add_middleware(WeirMiddleware, url=os.environ["WEIR_URL"])
elif LIMITER != "none":
    app.add_middleware(PeerMiddleware)


@app.get("/")
async def handler():
    return {"ok": True}


host, port = os.environ["ADDRESS"].split(":")
uvicorn.run(app, host=host, port=int(port), loop="uvloop", http="httptools", log_level="warning", timeout_keep_alive=60)
