"""Servers that ask for an optional client certificate only once they have seen the path."""

import asyncio
import select
import socket
import ssl
import threading
from contextlib import suppress

import pytest
from OpenSSL import SSL

from pombo.models import Blocks
from tests.support.certificates import client_tls, private_authority
from tests.support.receiver import WAIT_S, authority, certificate, reply
from tests.support.sending import request_to, result


class Server:
    """Runs one script for each connection, in a thread. Python's `ssl` cannot renegotiate."""

    def __init__(self, *scripts):
        self._context = SSL.Context(SSL.TLS_SERVER_METHOD)
        self._context.set_max_proto_version(SSL.TLS1_2_VERSION)
        self._context.set_session_cache_mode(SSL.SESS_CACHE_OFF)
        self._context.set_options(SSL.OP_NO_TICKET)
        authority().issue_cert("127.0.0.1").configure_cert(self._context)
        private_authority().configure_trust(self._context)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(WAIT_S)
        self.url = f"https://127.0.0.1:{self._listener.getsockname()[1]}/"
        self.renegotiations = 0
        self._thread = threading.Thread(target=self._serve, args=[scripts], daemon=True)
        self._thread.start()

    def _serve(self, scripts):
        with self._listener:
            for script in scripts:
                with self._listener.accept()[0] as sock, suppress(SSL.Error):
                    self.tls = SSL.Connection(self._context, sock)
                    self.tls.set_accept_state()
                    for step in script:
                        step(self)

    async def finished(self):
        await asyncio.to_thread(self._thread.join, WAIT_S)
        assert not self._thread.is_alive()

    def read(self):
        data = b""
        while not data.endswith(b'{"a":1}'):
            data += self.tls.recv(65536)

    def renegotiate(self):
        self.tls.set_verify(SSL.VERIFY_PEER)
        self.tls.renegotiate()
        self.tls.do_handshake()  # This sends the request for a new handshake, and no more.
        self.tls.setblocking(False)
        while self.tls.renegotiate_pending():
            select.select([self.tls], [], [], WAIT_S)
            with suppress(SSL.WantReadError):
                self.tls.recv(1, socket.MSG_PEEK)
        self.tls.setblocking(True)
        self.renegotiations += 1

    def answer(self):
        self.tls.sendall(reply())


READ, RENEGOTIATE, ANSWER = Server.read, Server.renegotiate, Server.answer


async def test_each_attempt_on_a_connection_may_renegotiate_once(sender):
    server = Server([READ, RENEGOTIATE, ANSWER] * 3)
    for _ in range(3):
        assert result(await sender.send(request_to(server.url))) == (200, None)
    await server.finished()
    assert server.renegotiations == 3


async def test_a_renegotiation_gets_the_endpoints_own_certificate(sender):
    server = Server([READ, RENEGOTIATE, ANSWER])
    request = request_to(server.url, blocks=Blocks(tls=client_tls("ana")))
    assert result(await sender.send(request)) == (200, None)
    await server.finished()
    presented = server.tls.get_peer_certificate(as_cryptography=True)
    assert "CN=ana" in presented.subject.rfc4514_string()


@pytest.mark.parametrize("earlier", [0, 1])
async def test_a_second_renegotiation_ends_the_attempt_with_no_repeat(sender, earlier):
    server = Server([READ, ANSWER] * earlier + [READ, RENEGOTIATE, RENEGOTIATE, ANSWER])
    for _ in range(earlier + 1):
        outcome = await sender.send(request_to(server.url))
    await server.finished()
    assert (outcome.error, outcome.cause) == ("tls_error", "tls_renegotiated")
    assert server.renegotiations == 1


async def test_an_idle_connection_is_closed_rather_than_renegotiated(sender):
    idle = threading.Event()
    server = Server([READ, ANSWER, lambda _: idle.wait(WAIT_S), RENEGOTIATE])
    assert result(await sender.send(request_to(server.url))) == (200, None)
    idle.set()
    await server.finished()
    assert server.renegotiations == 0


async def test_an_upload_waits_for_a_renegotiation_and_then_goes_on(sender):
    def ask_along_with_the_handshakes_end(server):
        # Corked, the two leave in one packet, so the renegotiation starts before the upload.
        server.tls.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        server.tls.do_handshake()
        server.renegotiate()

    server = Server([ask_along_with_the_handshakes_end, READ, ANSWER])
    request = request_to(server.url, body=b" " * 200_000 + b'{"a":1}', timeout_s=WAIT_S)
    assert result(await sender.send(request)) == (200, None)
    await server.finished()
    assert server.renegotiations == 1


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [(ssl.CERT_OPTIONAL, (200, None)), (ssl.CERT_REQUIRED, (None, "tls_client_certificate"))],
)
async def test_tls_1_3_may_ask_for_a_certificate_after_the_handshake(sender, wanted, expected):
    context = certificate()
    context.verify_mode, context.post_handshake_auth = wanted, True

    def answer(listener):
        with context.wrap_socket(listener.accept()[0], server_side=True) as tls:
            tls.settimeout(WAIT_S)
            tls.recv(65536)
            tls.verify_client_post_handshake()  # This raises unless the client offered it.
            tls.do_handshake()
            if wanted == ssl.CERT_OPTIONAL:
                tls.sendall(reply(headers={"Connection": "close"}))
            with suppress(OSError):
                tls.recv(1)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"https://127.0.0.1:{listener.getsockname()[1]}/"
        outcome, _ = await asyncio.gather(
            sender.send(request_to(url)), asyncio.to_thread(answer, listener)
        )
    assert (outcome.status_code, outcome.cause) == expected
