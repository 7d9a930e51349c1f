"""Resuming TLS sessions. The receivers close each connection, and say how it began."""

import ssl
import time
from datetime import UTC, datetime, timedelta

import pytest

from pombo.destinations.webhook import sessions
from tests.support.receiver import certificate, reply
from tests.support.sending import request_to


class Clock:
    ahead_s = 0

    def monotonic(self):
        return time.monotonic() + self.ahead_s

    def time(self):
        return time.time() + self.ahead_s


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(sessions, "time", clock := Clock())
    return clock


@pytest.fixture(params=[ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=["1.2", "1.3"])
def serve(request, listen):
    async def tell(_, writer):
        resumed = writer.get_extra_info("ssl_object").session_reused
        writer.write(reply(200, b"resumed" if resumed else b"full", {"Connection": "close"}))

    async def start(context=None, replacing=None):
        context = context or certificate()
        context.maximum_version = request.param
        if replacing:
            await replacing.__aexit__()
        return await listen(context, default=tell, port=replacing.port if replacing else 0)

    return start


async def handshake(sender, receiver, host="h.test"):
    outcome = await sender.send(request_to(receiver.url(host=host), timeout_s=30))
    return outcome.cause or outcome.excerpt.decode()


async def handshakes_at(clock, sender, receiver, *times_s):
    found = []
    for clock.ahead_s in times_s:
        found.append(await handshake(sender, receiver))
    return " ".join(found)


async def test_a_session_ends_an_hour_after_the_full_handshake_however_often_it_is_used(
    sender, serve, clock
):
    found = await handshakes_at(clock, sender, await serve(), 0, 1800, 3400, 3601, 3602)
    assert found == "full resumed resumed full resumed"


async def test_a_session_ends_with_its_certificate(sender, serve, clock):
    receiver = await serve(certificate(not_after=datetime.now(UTC) + timedelta(seconds=900)))
    assert await handshakes_at(clock, sender, receiver, 0, 700, 901) == "full resumed full"


async def test_a_session_is_not_offered_under_another_name(sender, serve, resolver):
    receiver = await serve()
    resolver.hosts["other.test"] = ["127.0.0.1"]
    await handshake(sender, receiver)
    assert await handshake(sender, receiver, "other.test") == "certificate_wrong_name"


async def test_the_address_is_judged_again_before_resuming(sender, serve, resolver):
    receiver = await serve()
    await handshake(sender, receiver)
    resolver.hosts["h.test"] = ["127.0.0.2"]
    assert await handshake(sender, receiver) == "unsafe_loopback"


async def test_a_server_that_declines_the_session_has_its_certificate_checked(sender, serve):
    await handshake(sender, first := await serve())
    wrong = await serve(certificate("other.test"), replacing=first)
    assert await handshake(sender, wrong) == "certificate_wrong_name"


async def test_a_server_that_never_resumed_is_offered_no_session_for_a_while(sender, serve, clock):
    await handshake(sender, first := await serve())
    found = await handshakes_at(clock, sender, await serve(replacing=first), 0, 1, 2, 700, 701)
    assert found == "full full full full resumed"


async def test_a_server_that_forgot_a_session_is_offered_its_next_one(sender, serve, clock):
    await handshakes_at(clock, sender, first := await serve(), 0, 1)
    assert await handshakes_at(clock, sender, await serve(replacing=first), 2, 3) == "full resumed"


async def test_a_resumed_handshake_that_fails_is_followed_by_a_full_one(sender, serve):
    context, verdicts = certificate(), iter([None, ssl.ALERT_DESCRIPTION_INTERNAL_ERROR, None])
    context.sni_callback = lambda *_: next(verdicts)
    receiver = await serve(context)
    assert [await handshake(sender, receiver) for _ in range(2)] == ["full", "full"]
    assert list(verdicts) == []


async def test_only_so_many_sessions_are_kept(make_sender, serve):
    sender, a, b = make_sender(max_idle=1), await serve(), await serve()
    found = [await handshake(sender, receiver) for receiver in (a, b, b, a)]
    assert found == ["full", "full", "resumed", "full"]
