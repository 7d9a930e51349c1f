"""Each way of failing, with its error, its cause, and whether the request may have arrived."""

import asyncio
import errno
import socket
import ssl
import struct
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

import pytest
import trustme

from pombo.destinations.webhook.failure import system_cause
from pombo.domain import causes
from pombo.domain.addresses import Verdict
from tests.support.receiver import authority, certificate, hang, reply, then_close
from tests.support.sending import request_to


async def failure(sender, url, **changes):
    outcome = await sender.send(request_to(url, **changes))
    assert causes.read(outcome.cause)[1] in causes.SENTENCES
    return outcome.error, outcome.cause, outcome.sent


def serving(chain, key):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with trustme.Blob(b"".join(pem.bytes() for pem in [key, *chain])).tempfile() as path:
        context.load_cert_chain(path)
    return context


def self_signed():
    issuer = trustme.CA()
    return serving([issuer.cert_pem], issuer.private_key_pem)


def without_intermediate():
    leaf = authority().create_child_ca().issue_cert("h.test", "127.0.0.1")
    return serving(leaf.cert_chain_pems[:1], leaf.private_key_pem)


def with_its_own_root():
    issuer = trustme.CA()
    leaf = issuer.issue_cert("h.test", "127.0.0.1")
    return serving([*leaf.cert_chain_pems, issuer.cert_pem], leaf.private_key_pem)


CERTIFICATES = [
    ("certificate_expired", lambda: certificate(not_after=datetime(2020, 1, 1, tzinfo=UTC))),
    ("certificate_not_yet_valid", lambda: certificate(not_before=datetime(2999, 1, 1, tzinfo=UTC))),
    ("certificate_wrong_name", lambda: certificate("other.test")),
    ("certificate_self_signed", self_signed),
    ("certificate_untrusted", with_its_own_root),
    ("certificate_unknown_issuer", without_intermediate),
    ("certificate_unknown_issuer", lambda: certificate(issuer=trustme.CA())),
]


@pytest.mark.parametrize("host", ["h.test", "127.0.0.1"])
@pytest.mark.parametrize(("cause", "make"), CERTIFICATES)
async def test_a_bad_certificate_is_named_and_nothing_is_sent(sender, listen, cause, make, host):
    receiver = await listen(make())
    assert await failure(sender, receiver.url(host=host)) == ("tls_error", cause, False)
    assert receiver.requests == []


def alert(number):
    return b"\x15\x03\x03\x00\x02\x02" + bytes([number])


# A TLS 1.0 server's hello: a version, 32 random bytes, no session, a cipher and no compression.
OLD_HELLO = b"\x16\x03\x01\x00\x2a\x02\x00\x00\x26\x03\x01" + bytes(33) + b"\x00\x2f\x00"


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (reply(400), "not_tls"),
        (b"", "tls_closed"),
        (OLD_HELLO, "tls_version"),
        (alert(70), "tls_version"),
        (alert(40), "tls_refused"),
        (alert(48), "tls_client_refused"),
        (alert(112), "tls_unknown_name"),
        (alert(80), "tls_failed tlsv1 alert internal error"),
    ],
)
async def test_a_failed_handshake_is_explained(sender, stack, answer, cause):
    async def greet(reader, writer):
        await reader.read(65536)
        writer.write(answer)
        writer.close()

    server = await asyncio.start_server(greet, "127.0.0.1", 0)
    stack.callback(server.close)
    url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
    assert await failure(sender, url) == ("tls_error", cause, False)


async def reset(request, writer):
    linger = struct.pack("ii", 1, 0)
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    writer.transport.abort()


@pytest.mark.parametrize(
    ("answer", "error", "cause"),
    [
        (reset, "connection_error", "connection_reset"),
        (then_close(b""), "connection_error", "closed_without_answer"),
        (then_close(b"HTTP/1.1 2"), "connection_error", "closed_during_answer"),
        (reply(200, b"x" * 8193), "response_too_large", "answer_too_large 8192"),
    ],
)
async def test_a_failure_after_the_request_left(sender, listen, tls, answer, error, cause):
    receiver = await listen(tls, default=answer)
    assert await failure(sender, receiver.url()) == (error, cause, True)


@pytest.mark.parametrize(
    ("answer", "cause"), [(hang, "timeout_answer"), (b"HTTP/1.1 2", "timeout_reading")]
)
async def test_a_timeout_says_whether_the_answer_had_begun(sender, listen, answer, cause):
    receiver = await listen()
    receiver.script(reply(), answer)
    await sender.send(request_to(receiver.url()))
    assert await failure(sender, receiver.url(), timeout_s=0.5) == ("timeout", cause, True)


async def test_a_timeout_names_the_step_before_the_answer(sender, make_sender, stack):
    def silent(backlog):
        return stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=backlog))

    async def timeout(sender, url, **changes):
        error, *rest = await failure(sender, url, timeout_s=0.5, **changes)
        assert error == "timeout"
        return rest

    full = silent(0).getsockname()
    stack.enter_context(socket.create_connection(full))
    host = f"127.0.0.1:{silent(8).getsockname()[1]}"
    assert await timeout(sender, f"http://127.0.0.1:{full[1]}/") == ["timeout_connect", False]
    assert await timeout(sender, f"https://{host}/") == ["timeout_handshake", False]
    assert await timeout(sender, f"http://{host}/", body=bytes(2**24)) == ["timeout_upload", True]
    proxied = make_sender(proxy=f"http://{host}")
    assert await timeout(proxied, f"https://{host}/") == ["timeout_proxy", False]


@pytest.fixture
def refusing(stack):
    sock = stack.enter_context(socket.socket())
    sock.bind(("127.0.0.1", 0))
    return f"http://127.0.0.1:{sock.getsockname()[1]}"


async def test_a_refused_connection(sender, refusing):
    assert await failure(sender, refusing) == ("connection_error", "connection_refused", False)


def test_a_refusal_is_reported_even_if_another_address_was_unreachable():
    errors = [OSError(errno.ENETUNREACH, "first"), OSError(errno.ECONNREFUSED, "second")]
    assert system_cause(errors[0]) == "unreachable"
    joined = OSError(f"Multiple exceptions: {errors[0]}, {errors[1]}")
    assert system_cause(joined) == "connection_refused"


async def test_a_proxys_trouble_is_not_blamed_on_the_endpoint(make_sender, listen, refusing):
    proxy = await listen(default=reply(403, b"denied by squid-7.internal"))
    for url, cause in [
        (proxy.url(), "proxy_refused 403"),
        (refusing, "proxy_failed"),
        ("http://unknown.test:3128", "proxy_failed"),
    ]:
        assert await failure(make_sender(proxy=url), refusing) == ("connection_error", cause, False)


async def test_an_unsafe_address_is_described_but_not_given_away(make_sender, refusing):
    sender = make_sender(allow=())
    for url in refusing, refusing.replace("127.0.0.1", "h.test"):
        assert await failure(sender, url) == ("unsafe_address", "unsafe_loopback", False)
    strict = make_sender(allow_http=False)
    assert await failure(strict, refusing) == ("unsafe_address", "insecure_url", False)


def test_every_kind_of_unsafe_address_has_a_sentence():
    kinds = set(get_args(Verdict)) - {"public"}
    assert {f"unsafe_{kind}" for kind in kinds} <= causes.SENTENCES.keys()


def test_the_docs_list_every_cause():
    page = (Path(__file__).parents[3] / "docs/failed-attempts.md").read_text()
    assert [code for code in causes.SENTENCES if f"`{code}`" not in page] == []


async def test_a_request_counts_as_sent_even_if_its_repeat_cannot_connect(sender, resolver, listen):
    receiver = await listen()
    receiver.script(reply(), then_close(b""))
    await sender.send(request_to(receiver.url(host="h.test")))
    resolver.hosts["h.test"] = []
    assert await failure(sender, receiver.url(host="h.test")) == ("dns_error", "no_address", True)


async def test_an_attempt_past_its_lease_sends_nothing(sender, refusing):
    found = await failure(sender, refusing, lease_ends=time.monotonic())
    assert found == ("interrupted", "started_late", False)


@pytest.mark.parametrize(
    ("headers", "cause"),
    [({}, "challenge_missing"), ({"webhook-challenge-response": "v1,no"}, "challenge_wrong")],
)
async def test_a_challenge_that_is_not_met(sender, listen, headers, cause):
    receiver = await listen(default=reply(headers=headers))
    found = await failure(sender, receiver.url(), challenge=True)
    assert found == ("challenge_mismatch", cause, True)
