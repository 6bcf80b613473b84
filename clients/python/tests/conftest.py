"""One real Weir for all the tests, and a real uvicorn for each app."""

import os
import socket
import subprocess
import threading
import time
import uuid
from collections.abc import Callable
from pathlib import Path

import httpx
import pytest
import uvicorn

PATIENCE = 20
TOKEN = "the-token-of-these-tests"
HERE = Path(__file__).parent


def eventually(done: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not done():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)


def bound_socket() -> socket.socket:
    """Returns a socket that has a port, and refuses connections until it listens."""
    bound = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    bound.bind(("127.0.0.1", 0))
    return bound


def url_of(bound: socket.socket) -> str:
    return f"http://127.0.0.1:{bound.getsockname()[1]}"


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    monkeypatch.delenv("WEIR_URL", raising=False)
    monkeypatch.delenv("WEIR_TOKEN", raising=False)


@pytest.fixture(scope="session")
def weir_url(tmp_path_factory):
    """Starts the binary that WEIR_BINARY names, or else one built from this checkout."""
    folder = tmp_path_factory.mktemp("weir")
    binary = os.environ.get("WEIR_BINARY")
    if not binary:
        binary = folder / "weir"
        subprocess.run(
            ["go", "build", "-buildvcs=false", "-ldflags=-s", "-o", binary, "./cmd/weir"],
            cwd=HERE.parents[2],
            check=True,
        )
    with bound_socket() as free:
        port = free.getsockname()[1]
    flags = ["--policy", HERE / "weir.yaml", "--listen", f"127.0.0.1:{port}", "--admin", "127.0.0.1:0"]
    with subprocess.Popen([binary, "serve", *flags, "--token", TOKEN], cwd=folder, env={"HOME": str(folder)}) as weir:
        try:
            eventually(lambda: weir.poll() is not None or listens(port))
            assert weir.poll() is None, "weir has ended"
            yield f"http://127.0.0.1:{port}"
        finally:
            weir.kill()


@pytest.fixture
def errors():
    """What on_error was told. A test that expects any takes them out."""
    told = []
    yield told
    assert told == []


@pytest.fixture
def options(weir_url, errors):
    return {"url": weir_url, "token": TOKEN, "timeout": PATIENCE, "on_error": errors.append}


@pytest.fixture
def caller():
    """The headers of a caller who has spent nothing."""
    return {"X-Caller": uuid.uuid4().hex}


class Server(uvicorn.Server):
    def __init__(self, app, **config):
        super().__init__(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=PATIENCE, **config))
        self.socket = bound_socket()
        self.port = self.socket.getsockname()[1]
        self.thread = threading.Thread(target=self.run, args=([self.socket],), daemon=True)
        self.thread.start()
        eventually(lambda: self.started)

    def stop(self):
        self.should_exit = True
        self.thread.join(PATIENCE)
        assert not self.thread.is_alive()


@pytest.fixture(scope="session")
def stopping(weir_url):
    """A uvicorn takes a fifth of a second to stop, which the next test need not wait for."""
    servers = []
    yield servers
    for server in servers:
        server.stop()


@pytest.fixture
def serve(caller, errors, stopping):
    """Serves an app, and returns a client whose `server` is that uvicorn."""
    clients = []

    def start(app, **config):
        server = Server(app, **config)
        client = httpx.Client(
            base_url=url_of(server.socket),
            headers=caller,
            timeout=PATIENCE,
            trust_env=False,
            verify=False,  # loading certificates is slow
        )
        client.server = server
        clients.append(client)
        return client

    yield start
    for client in clients:
        client.close()
        client.server.should_exit = True
        stopping.append(client.server)
