"""A TCP relay between loopback ports, which delays what it carries and can keep a record of it."""

import asyncio
from collections import deque


class Relay:
    """With `record`, `round_trips` gets what each client sent before each time it was answered."""

    def __init__(self, server_port, delay_s=0, record=False):
        self.server_port, self.delay_s = server_port, delay_s
        self.round_trips = [] if record else None

    async def listen(self, port=0):
        loop = asyncio.get_running_loop()
        self.server = await loop.create_server(lambda: _FromClient(self), "127.0.0.1", port)
        return self.server.sockets[0].getsockname()[1]


class _End(asyncio.Protocol):
    """One socket. What arrives on it leaves by `other`, in order, after the delay."""

    def __init__(self, relay, other=None):
        self.relay, self.other = relay, other
        self._on_the_way = deque()

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self._on_the_way.append(data)
        asyncio.get_running_loop().call_later(self.relay.delay_s, self._pass_on)

    def connection_lost(self, _):
        if self.other:
            _End.data_received(self, None)

    def _pass_on(self):
        if (data := self._on_the_way.popleft()) is None:
            self.other.transport.close()
        elif not self.other.transport.is_closing():
            self.other.transport.write(data)


class _FromClient(_End):
    unanswered = None

    def connection_made(self, transport):
        super().connection_made(transport)
        transport.pause_reading()
        self._connecting = asyncio.create_task(self._connect())

    async def _connect(self):
        try:
            _, self.other = await asyncio.get_running_loop().create_connection(
                lambda: _FromServer(self.relay, self), "127.0.0.1", self.relay.server_port
            )
            self.transport.resume_reading()
        except OSError:
            self.transport.close()

    def data_received(self, data):
        if self.relay.round_trips is not None:
            if self.unanswered is None:
                self.unanswered = bytearray()
                self.relay.round_trips.append(self.unanswered)
            self.unanswered += data
        super().data_received(data)


class _FromServer(_End):
    def data_received(self, data):
        self.other.unanswered = None
        super().data_received(data)
