"""What tests of the client, the commands and the examples share: a server, and a receiver for it.

A conftest.py imports the fixtures it needs. A folder shares one server; each test has an account.
"""

import queue
import threading
import time
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

from pombo import Pombo
from tests.support.service import Service

WAIT_S = 30

CONFIG = """
default_policy = "simple"

[policies.quick]
extends = "strict"
schedule = ["200ms", "200ms", "500ms", "1s", "2s", "5s", "10s"]
schedule_from = "previous_attempt"

[signatures.stripe]
header = "Stripe-Signature"
signed = "{timestamp}.{body}"
value = "t={timestamp},v1={signature}"

[signatures.github]
header = "X-Hub-Signature-256"
value = "sha256={signature}"
"""


class Request(NamedTuple):
    method: str
    path: str
    headers: dict[str, str]
    body: bytes


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, body)
        self.server.requests.append(request)
        answer = self.server.answer(request)
        self.server.arrivals.put(request)
        if answer is not None:
            status, headers, body = answer
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

    def log_message(self, *_):
        pass


class Stub(ThreadingHTTPServer):
    """`answer` takes a Request, and gives (status, headers, body), or None to hang up."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.arrivals = [], queue.Queue()
        self.respond(200)

    def respond(self, status, body=b""):
        self.answer = lambda request: (status, {}, body)

    def next(self):
        return self.arrivals.get(timeout=WAIT_S)


@contextmanager
def stub():
    with Stub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def eventually(probe):
    """The first true value of `probe`, for what another process does and gives no signal of."""
    deadline = time.monotonic() + WAIT_S
    while not (value := probe()):
        assert time.monotonic() < deadline, "It never came true."
        time.sleep(0.02)
    return value


def ended(pombo, account, delivery):
    """The delivery, once it has no attempts to come."""

    def probe():
        now = pombo.get_delivery(account, delivery.id)
        return now.state not in ("pending", "sending") and now

    return eventually(probe)


@pytest.fixture(scope="session")
def service():
    with Service("--dev", config=CONFIG) as service:
        yield service


@pytest.fixture(scope="session")
def pombo(service):
    with Pombo(service.url, service.api_key, trust_env=False) as client:
        yield client


@pytest.fixture
def account(pombo):
    made = pombo.put_account(f"acct-{uuid.uuid4().hex}", envelope="none")
    yield made.id
    pombo.put_account(made.id)  # The test may have deleted it.
    pombo.delete_account(made.id)


@pytest.fixture
def receiver():
    with stub() as server:
        yield server


@pytest.fixture
def endpoint(pombo, account, receiver):
    return pombo.create_endpoint(account, receiver.url)
