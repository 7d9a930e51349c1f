"""Requests over blocking sockets."""

import socket
from typing import Any

from pombo.client.request import Request
from pombo.client.wire.base import Access, Answer
from pombo.client.wire.messages import AnswerReader, Server, unanswered
from pombo.client.wire.pool import Pool

_PIECE_BYTES = 64 * 1024


class Sockets:
    def __init__(self, access: Access) -> None:
        self._server, self._timeout_s = Server(access), access.timeout_s
        self._pool: Pool[socket.socket] = Pool()

    def send(self, request: Request[Any]) -> Answer:
        message, reader = self._server.encode(request), AnswerReader()
        connection = answer = None
        try:
            connection = self._pool.take() or self._connect()
            _write(connection, message)
            while answer is None:
                answer = reader.feed(connection.recv(_PIECE_BYTES))
            return answer
        except OSError as error:
            raise unanswered(error, maybe_sent=connection is not None) from error
        finally:
            if connection is not None:
                self._pool.release(connection, answer is not None and reader.keep_alive)

    def _connect(self) -> socket.socket:
        server = self._server
        plain = socket.create_connection((server.host, server.port), self._timeout_s)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return server.tls.wrap_socket(plain, server_hostname=server.host) if server.tls else plain

    def close(self) -> None:
        self._pool.close()


def _write(connection: socket.socket, message: bytes) -> None:
    try:
        # The timeout covers a whole `sendall`, so a large request on a slow link goes in pieces.
        for start in range(0, len(message), _PIECE_BYTES):
            connection.sendall(message[start : start + _PIECE_BYTES])
    except TimeoutError:
        raise
    except OSError:
        pass  # A server may refuse a large request and close. Its answer can still be read.
