"""An HTTP client that costs little, since the load shares its cores with what it tests."""

import asyncio
from collections import defaultdict

import httptools

from tests.support.service import API_KEY

_HEAD = b"POST %b HTTP/1.1\r\nhost: pombo\r\nauthorization: Bearer %b\r\ncontent-length: %d\r\n\r\n"


class Client:
    def __init__(self):
        self._idle = defaultdict(list)

    async def post(self, port, path, body, key=API_KEY):
        """The status and the body of the answer. Raises OSError if there is none."""
        idle = self._idle[port]
        reader, writer = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
        answer = _Answer()
        parser = httptools.HttpResponseParser(answer)
        try:
            if writer.is_closing():
                raise ConnectionResetError
            writer.writelines([_HEAD % (path.encode(), key.encode(), len(body)), body])
            while not answer.complete:
                if not (chunk := await reader.read(2**18)):
                    raise ConnectionResetError
                parser.feed_data(chunk)
        except BaseException:
            writer.close()
            raise
        if answer.is_last:
            writer.close()
        else:
            idle.append((reader, writer))
        return parser.get_status_code(), answer.body

    def forget(self, port):
        for _, writer in self._idle[port]:
            writer.close()
        self._idle[port].clear()

    def close(self):
        for port in self._idle:
            self.forget(port)


class _Answer:
    body = b""
    complete = False
    is_last = False  # The server is closing the connection, as nginx does after 1,000 requests.

    def on_header(self, name, value):
        self.is_last |= (name.lower(), value.lower()) == (b"connection", b"close")

    def on_body(self, body):
        self.body += body

    def on_message_complete(self):
        self.complete = True
