"""A scriptable webhook receiver on loopback, with a private CA and a stub resolver.

    async with Receiver(certificate()) as receiver:
        receiver.script(reply(503), hang)   # the next two answers; after those, 200
        ...                                 # send to receiver.url("/hook")
        request = await receiver.next()
        request.verify(secret)

An answer is raw bytes, or a coroutine function of the request and the stream's writer.
"""

import asyncio
import ssl
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import trustme
from standardwebhooks import Webhook

WAIT_S = 10


@cache
def authority():
    return trustme.CA()


def write_ca_file(directory):
    """Returns the value for `network.ca_file`."""
    path = directory / "test-ca.pem"
    authority().cert_pem.write_to_path(str(path))
    return str(path)


def certificate(*names, issuer=None, **options):
    """A server's TLS context, by default good for `h.test`, `localhost` and `127.0.0.1`."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    names = names or ("h.test", "localhost", "127.0.0.1")
    (issuer or authority()).issue_cert(*names, **options).configure_cert(context)
    return context


class StubResolver:
    """Knows only the names in `hosts`, which a test may change as it goes."""

    def __init__(self, hosts=None):
        self.hosts = {"h.test": ["127.0.0.1"]} if hosts is None else hosts
        self.lookups = []

    async def __call__(self, host):
        self.lookups.append(host)
        if host not in self.hosts:
            raise OSError("no such name")
        return self.hosts[host]


@dataclass
class Received:
    """`headers` has its names in lower case; `head` is the raw text before the body."""

    head: str
    method: str
    path: str
    headers: dict[str, str]
    body: bytes
    reader: asyncio.StreamReader

    def verify(self, secret):
        Webhook(secret).verify(self.body, self.headers, json_parse=False)

    async def read_body(self):
        self.body = await self.reader.readexactly(int(self.headers.get("content-length", 0)))


def reply(status=200, body=b"", headers=None):
    fields = {"Content-Length": len(body), **(headers or {})}
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"HTTP/1.1 {status} Reason\r\n{lines}\r\n".encode("latin-1") + body


def verifying(secret):
    """Answers as a correct receiver does: checks the signature and meets any challenge."""

    async def answer(request, writer):
        request.verify(secret)
        headers = {}
        if challenge := request.headers.get("webhook-challenge"):
            proof = Webhook(secret).endpoint_verification_response(challenge)
            headers["webhook-challenge-response"] = proof
        writer.write(reply(headers=headers))

    return answer


def then_close(data):
    async def answer(request, writer):
        writer.write(data)
        writer.close()

    return answer


async def drop(request, writer):
    writer.transport.abort()


async def hang(request, writer):
    await request.reader.read()


class Receiver:
    """With `read_body=False` it answers on seeing the head, and leaves the body to the answer."""

    def __init__(self, tls=None, *, host="127.0.0.1", port=0, default=None, read_body=True):
        self.tls, self.host, self.port = tls, host, port
        self.default = reply() if default is None else default
        self.requests = []
        self.connections = 0
        self.writers = []
        self._read_body = read_body
        self._script = deque()
        self._arrivals = asyncio.Queue()
        self._departures = asyncio.Queue()
        self._tasks = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(
            self._accept, self.host, self.port, ssl=self.tls, backlog=1024
        )
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for writer in self.writers:
            writer.transport.abort()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def url(self, path="/", host=None):
        return f"{'https' if self.tls else 'http'}://{host or self.host}:{self.port}{path}"

    def script(self, *answers):
        self._script.extend(answers)

    async def next(self, timeout_s=WAIT_S):
        """The oldest request that this method has not returned yet."""
        return await asyncio.wait_for(self._arrivals.get(), timeout_s)

    async def disconnection(self):
        """Waits until one more connection has ended."""
        await asyncio.wait_for(self._departures.get(), WAIT_S)

    def _accept(self, reader, writer):
        self.connections += 1
        self.writers.append(writer)
        task = asyncio.create_task(self._serve(reader, writer))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _serve(self, reader, writer):
        try:
            with suppress(asyncio.IncompleteReadError, OSError):
                while not writer.is_closing():
                    await self._answer(await self._read(reader), writer)
        finally:
            writer.close()
            self.writers.remove(writer)
            self._departures.put_nowait(None)

    async def _read(self, reader):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        first, *lines = head.removesuffix("\r\n\r\n").split("\r\n")
        method, path, _ = first.split(" ")
        fields = (line.split(":", 1) for line in lines)
        headers = {name.lower(): value.strip() for name, value in fields}
        request = Received(head, method, path, headers, b"", reader)
        if self._read_body:
            await request.read_body()
        return request

    async def _answer(self, request, writer):
        answer = self._script.popleft() if self._script else self.default
        self.requests.append(request)
        self._arrivals.put_nowait(request)
        if isinstance(answer, bytes):
            writer.write(answer)
        else:
            await answer(request, writer)
