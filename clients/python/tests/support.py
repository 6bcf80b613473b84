"""The app that the tests serve, and what they ask of it and of Weir."""

import select
import socket
import threading

import httpx
from conftest import PATIENCE, TOKEN
from fastapi import FastAPI, Request

from weir_limit import WeirMiddleware
from weir_limit.fastapi import Weir


def new_app(options, **more) -> FastAPI:
    app = FastAPI()
    app.add_middleware(WeirMiddleware, **options | more)

    @app.get("/hello")
    def hello(weir: Weir):
        fields = ("checked", "tenant", "user", "key", "plan", "attributes", "limits")
        return {field: getattr(weir, field) for field in fields}

    @app.post("/body")
    @app.post("/hello")
    async def echo(request: Request):
        return (await request.body()).decode()

    for path in ("/worded", "/paced", "/address", "/rooted", "/slot/quick", "/work/quick"):
        app.get(path)(lambda: "ok")
    return app


def ask_weir(weir_url, caller, path, **fields) -> httpx.Response:
    """Asks Weir itself, past the middleware."""
    call = {"path": path, "headers": caller, **fields}
    headers = {"Authorization": f"Bearer {TOKEN}"}
    return httpx.post(f"{weir_url}/v1/check", json=call, headers=headers, trust_env=False, verify=False)


def points_spent(weir_url, caller) -> int:
    return 1000 - ask_weir(weir_url, caller, "/work/quick", cost={"points": 0}).json()["limits"][0]["remaining"]


def send_raw(client, request_line, *headers, body=b"") -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", client.server.port), PATIENCE)
    lines = [f"{request_line} HTTP/1.1", "Host: test", f"X-Caller: {client.headers['X-Caller']}", *headers, "", ""]
    connection.sendall("\r\n".join(lines).encode() + body)
    return connection


class Relay:
    """Passes connections on to Weir, and counts them. `intercept` can drop a call's connection in its place."""

    def __init__(self, weir_url, intercept=lambda data: False):
        self.connections = 0
        self.sent = b""
        self._weir = ("127.0.0.1", httpx.URL(weir_url).port)
        self._intercept = intercept
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.close()

    def _accept(self):
        while True:
            try:
                near, _ = self._listener.accept()
            except OSError:
                return
            self.connections += 1
            threading.Thread(target=self._relay, args=(near,), daemon=True).start()

    def _relay(self, near):
        with near, socket.create_connection(self._weir) as far:
            while ready := select.select([near, far], [], [])[0]:
                data = ready[0].recv(1 << 16)
                if ready[0] is near:
                    self.sent += data
                if not data or (ready[0] is near and self._intercept(data)):
                    return
                (far if ready[0] is near else near).sendall(data)
