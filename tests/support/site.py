"""The HTTP server with a small app, and raw clients. Its time passes only when a test ticks it."""

import asyncio
import json

from pombo.server.http import listen_on
from pombo.server.http.server import TICK_S, Server

H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n"
LARGE = b"x" * 8_000_000  # More than the kernel holds for a client that does not read.


def head(path=b"/echo", more=b"", size=None, method=b"POST"):
    length = b"" if size is None else b"Content-Length: %d\r\n" % size
    return b"%b %b HTTP/1.1\r\nHost: h\r\n%b%b\r\n" % (method, path, more, length)


def post(body, path=b"/echo", more=b""):
    return head(path, more, len(body)) + body


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.001)


class Client:
    def __init__(self, reader, writer):
        self.reader, self.writer, self.send = reader, writer, writer.write

    async def answer(self):
        """The status and the body. The headers are left in `headers`."""
        first, *lines = (await self.reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        self.headers = dict(line.split(": ", 1) for line in lines)
        size = int(self.headers.get("content-length", 0))
        return int(first.split()[1]), await self.reader.readexactly(size)

    async def refusal(self):
        status, body = await self.answer()
        assert await self.reader.read() == b""
        self.detail = json.loads(body)["detail"]
        return status, json.loads(body)["code"]


class Site:
    def __init__(self):
        self.listener = listen_on("127.0.0.1", 0)
        self.server = Server(self.app, self.listener, max_connections=4)
        self.clients, self.started, self.reading, self.cut = [], 0, 0, 0
        self.go_on = asyncio.Event()

    async def app(self, scope, receive, send):
        self.started += 1
        path, body, headers = scope["path"], b"", []
        if path == "/hold":
            await self.go_on.wait()
        while path in ("/echo", "/hold"):
            self.reading += 1
            message = await receive()
            self.reading -= 1
            if message["type"] == "http.disconnect":
                self.cut += 1
                return
            body += message["body"]
            if not message["more_body"]:
                break
        if path == "/fail":
            raise RuntimeError("a fault")
        if path == "/split":
            headers = [(b"location", b"/\r\nset-cookie: a=b")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        if path == "/stream":
            await send({"type": "http.response.body", "body": b"one", "more_body": True})
            body = b"two"
        await send({"type": "http.response.body", "body": LARGE if path == "/large" else body})

    async def connect(self, data=b"", accepted=True):
        before = set(self.server.connections)
        client = Client(*await asyncio.open_connection(*self.listener.getsockname()))
        self.clients.append(client)
        if accepted:
            await until(lambda: self.server.connections - before)
            [client.far_end] = self.server.connections - before
        client.send(data)
        return client

    async def pass_time(self, seconds):
        for _ in range(round(seconds / TICK_S)):
            self.server.tick()
            await asyncio.sleep(0)
