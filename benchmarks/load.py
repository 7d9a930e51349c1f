"""The load generator: keep-alive connections that each send one request at a time."""

import asyncio
import time
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import httptools
import msgspec

CONNECTIONS = 64


def request(method, path, token, body):
    body = body if isinstance(body, bytes) else msgspec.json.encode(body)
    return (
        f"{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {token}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    ).encode() + body


@dataclass
class Answers:
    """The 2xx answers, as (when the request was due, body), and how many others there were."""

    accepted: list = field(default_factory=list)
    refused: int = 0
    last_refusal: bytes = b""

    def note(self, due, status, body):
        if status < 300:
            self.accepted.append((due, body))
        else:
            self.refused, self.last_refusal = self.refused + 1, body


class _Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.parser = transport, httptools.HttpResponseParser(self)
        self.answer = None

    def send(self, data):
        self.body, self.answer = b"", asyncio.get_running_loop().create_future()
        self.transport.write(data)
        return self.answer

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_body(self, body):
        self.body += body

    def on_message_complete(self):
        self.answer.set_result((self.parser.get_status_code(), self.body))

    def connection_lost(self, _):
        if self.answer and not self.answer.done():
            self.answer.set_exception(ConnectionError("the server closed the connection"))


async def drive(url, requests, *, seconds=3600, rate=None, connections=CONNECTIONS, answers=None):
    """Sends until the requests or the seconds run out: flat out, or `rate` a second.

    At a fixed rate a request counts from when it was due, so a stall cannot hide its own victims.
    """
    address, loop = urlsplit(url), asyncio.get_running_loop()
    assert address.hostname == "127.0.0.1", "benchmarks send only to loopback"
    opened = [
        (await loop.create_connection(_Connection, address.hostname, address.port))[1]
        for _ in range(connections)
    ]
    answers, numbered, began = answers or Answers(), enumerate(requests), time.time()

    async def work(connection):
        for number, data in numbered:
            now = time.time()
            due = began + number / rate if rate else now
            if max(due, now) >= began + seconds:
                break
            if due > now:
                await asyncio.sleep(due - now)
                due = time.time()  # The timer's own lateness is not the server's.
            answers.note(due, *await connection.send(data))

    try:
        await asyncio.gather(*map(work, opened))
    finally:
        for connection in opened:
            connection.transport.close()
    return answers


async def send_all(url, requests, connections=16):
    """For setting up: every request has to succeed. Gives the answers, in no particular order."""
    answers = await drive(url, requests, connections=connections)
    assert not answers.refused, answers.last_refusal
    return [msgspec.json.decode(body) for _, body in answers.accepted]
