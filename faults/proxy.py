"""A loopback proxy between a node and PostgreSQL, to cause a fault at an exact point of a turn."""

import asyncio
from contextlib import suppress

from faults import workload

_CATCH_S = 60
_EVENT = workload.PADDING[:32].encode()
_SYNC = b"S\x00\x00\x00\x04"  # The message that ends a round trip's statements.
_COMMIT = b"P\x00\x00\x00\x0e\x00COMMIT\x00"  # The first message of that statement.


class Link:
    """One connection, held just before `chunk` goes to the database, until `release`."""

    def __init__(self, node, database):
        self.node, self.database = node, database
        self.chunk = b""
        self.released = asyncio.Event()

    @property
    def client_port(self):
        """The connection's client port, as PostgreSQL sees it."""
        return self.database.get_extra_info("sockname")[1]

    def send(self, size):
        self.database.write(self.chunk[:size])
        self.chunk = self.chunk[size:]

    def send_all_but_the_commit(self):
        self.send(self.chunk.rindex(_COMMIT))

    def release(self):
        self.released.set()

    def cut(self):
        self.node.close()
        self.database.close()
        self.release()


class Proxy:
    def __init__(self, database_port):
        self._database_port = database_port
        self._trap = None
        self._tasks = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, limit=2**20)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks)

    async def catch(self):
        """Hold the next connection that sends an event's rows, with the COMMIT that follows."""
        self._trap = caught = asyncio.get_running_loop().create_future()
        return await asyncio.wait_for(caught, _CATCH_S)

    async def _serve(self, from_node, to_node):
        self._tasks.add(task := asyncio.current_task())
        with suppress(OSError, asyncio.CancelledError):
            from_database, to_database = await asyncio.open_connection(
                "127.0.0.1", self._database_port
            )
            await asyncio.gather(
                self._pass_requests(from_node, Link(to_node, to_database)),
                _pass_answers(from_database, to_node),
            )
        to_node.close()
        self._tasks.discard(task)

    async def _pass_requests(self, reader, link):
        try:
            while chunk := await reader.read(2**20):
                while _EVENT in chunk and not chunk.endswith(_SYNC) and not reader.at_eof():
                    chunk += await reader.read(2**20)
                link.chunk = chunk
                if self._trap and _EVENT in chunk and _COMMIT in chunk:
                    caught, self._trap = self._trap, None
                    link.released.clear()
                    caught.set_result(link)
                    await link.released.wait()
                if link.database.is_closing():
                    return
                link.database.write(link.chunk)
        finally:
            link.database.close()


async def _pass_answers(reader, writer):
    try:
        while (chunk := await reader.read(2**20)) and not writer.is_closing():
            writer.write(chunk)
    finally:
        writer.close()
