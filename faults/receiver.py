"""The customers' side: it answers webhooks, and writes down what it sees."""

import asyncio
import time
from collections import Counter
from contextlib import asynccontextmanager

import httptools
import msgspec

from faults import workload

_HOLD_S = 0.004  # Long enough for attempts to overlap, and for a kill to find some in flight.
_REFUSE_EVERY = 53  # One event in this many first gets a 503, so that retries are always under way.
_ANSWER = b"HTTP/1.1 %d -\r\ncontent-length: 0\r\n\r\n"


class _Data(msgspec.Struct):
    number: int
    padding: str


_decode = msgspec.json.Decoder(_Data).decode


class Receiver:
    def __init__(self, ledger):
        self._ledger = ledger
        self._open = Counter()  # Requests not yet answered, by path and by account.
        self._refused = set()

    @asynccontextmanager
    async def serving(self):
        loop = asyncio.get_running_loop()
        server = await loop.create_server(lambda: _Connection(self), "127.0.0.1", 0, backlog=1024)
        try:
            yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            server.close()

    def begin(self, path, headers, body):
        """Record a request. Returns the status to answer, and the slots to `release` first."""
        ledger, data, account = self._ledger, _decode(body), workload.account_of(path)
        ledger.requests[account] += 1
        ledger.identify(data.number, headers[b"webhook-id"].decode())
        if data.padding != workload.PADDING:
            ledger.wrongs["body changed"] += 1

        # The timestamp is the start of the lease, rounded down. A request whose age is under the
        # lease's length therefore arrived within it.
        age_s = time.time() - int(headers[b"webhook-timestamp"])
        if not 0 <= age_s < 300:
            ledger.wrongs["timestamp that a receiver would reject"] += 1
        if age_s >= workload.LEASE_S:
            ledger.late += 1
            slots = ()
        else:
            slots = (path, account)
            self._open.update(slots)
            if self._open[path] > workload.slots(path):
                ledger.limits_passed["endpoint concurrency, at the receiver"] += 1
            if self._open[account] > workload.ACCOUNT_SLOTS:
                ledger.limits_passed["account concurrency, at the receiver"] += 1
            if workload.is_ordered(path) and data.number < ledger.newest[path]:
                ledger.wrongs["out of order"] += 1

        if data.number % _REFUSE_EVERY == 0 and (path, data.number) not in self._refused:
            self._refused.add((path, data.number))
            return 503, slots
        ledger.receive(path, data.number)
        return 200, slots

    def release(self, slots):
        self._open.subtract(slots)


class _Connection(asyncio.Protocol):
    def __init__(self, receiver):
        self._receiver = receiver
        self._parser = httptools.HttpRequestParser(self)

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_message_begin(self):
        self._path, self._headers, self._body = b"", {}, b""

    def on_url(self, url):
        self._path += url

    def on_header(self, name, value):
        self._headers[name.lower()] = value

    def on_body(self, body):
        self._body += body

    def on_message_complete(self):
        status, slots = self._receiver.begin(self._path.decode(), self._headers, self._body)
        asyncio.get_running_loop().call_later(_HOLD_S, self._answer, status, slots)

    def _answer(self, status, slots):
        self._receiver.release(slots)
        if not self._transport.is_closing():
            self._transport.write(_ANSWER % status)
