"""A DNS server for loopback, whose names all lead to loopback. It forwards nothing."""

import asyncio
import struct
from contextlib import asynccontextmanager

NO_ERROR, SERVER_FAILURE, NO_SUCH_NAME = 0, 2, 3
_A, _SOA = 1, 6


class NameServer(asyncio.DatagramProtocol):
    """`answer(name)` gives a status and the last byte of an address in 127.0.0.0/24, or None.

    If it gives None in place of both, the question is never answered.
    """

    def __init__(self, answer, ttl_s):
        self.answer, self.ttl_s = answer, ttl_s
        self.questions = 0

    def connection_made(self, transport):
        self.transport = transport
        self.host, self.port = transport.get_extra_info("sockname")
        self.address = f"{self.host}:{self.port}"

    def datagram_received(self, query, client):
        self.questions += 1
        labels, at = [], 12
        while length := query[at]:
            labels.append(query[at + 1 : at + 1 + length].decode().lower())
            at += 1 + length
        if (answer := self.answer(".".join(labels))) is None:
            return
        (status, host), question = answer, query[12 : at + 5]
        found = bool(host) and question.endswith(struct.pack("!HH", _A, 1))
        if found:
            record = b"\xc0\x0c" + self._record(_A, bytes([127, 0, 0, host]))
        else:  # The zone's SOA record says for how long the lack of an address may be cached.
            record = b"\0" + self._record(_SOA, bytes(18) + struct.pack("!I", self.ttl_s))
        header = query[:2] + bytes([0x85, 0x80 | status, 0, 1, 0, found, 0, not found, 0, 0])
        self.transport.sendto(header + question + record, client)

    def _record(self, kind, data):
        return struct.pack("!HHIH", kind, 1, self.ttl_s, len(data)) + data


@asynccontextmanager
async def serving_names(answer, ttl_s=0, address=("127.0.0.1", 0)):
    transport, server = await asyncio.get_running_loop().create_datagram_endpoint(
        lambda: NameServer(answer, ttl_s), local_addr=address
    )
    try:
        yield server
    finally:
        transport.close()
