import asyncio
import os
import time

import pytest

from pombo.destinations.webhook.connection import Connection
from pombo.destinations.webhook.pool import Pool
from tests.support.receiver import drop, hang, reply, then_close
from tests.support.sending import SECRET, request_to, result


async def test_a_connection_is_kept_alive(sender, listen, tls, resolver):
    receiver = await listen(tls)
    for path in "/a", "/b", "/c":
        assert result(await sender.send(request_to(receiver.url(path, "h.test")))) == (200, None)
    assert (receiver.connections, resolver.lookups) == (1, ["h.test"])


async def test_names_that_share_an_address_do_not_share_a_connection(sender, receiver, resolver):
    resolver.hosts["other.test"] = ["127.0.0.1"]
    await sender.send(request_to(receiver.url(host="h.test")))
    assert (await sender.send(request_to(receiver.url(host="other.test")))).error == "tls_error"


async def test_concurrent_attempts_each_get_their_own_answer(sender, receiver):
    async def echo(request, writer):
        writer.write(reply(200, request.body))

    receiver.default = echo
    bodies = [b"%d" % number for number in range(20)]
    for _ in range(2):
        attempts = [sender.send(request_to(receiver.url(), body=body)) for body in bodies]
        assert [outcome.excerpt for outcome in await asyncio.gather(*attempts)] == bodies


@pytest.mark.parametrize(
    ("answers", "expected", "connections"),
    [
        ([drop], (200, None), 2),
        ([drop, drop], (None, "connection_error"), 2),
        ([drop, hang], (None, "timeout"), 2),
        ([then_close(b"HTTP/1.1 2")], (None, "connection_error"), 1),
    ],
)
async def test_a_reused_connection_that_dies_silent_gets_one_repeat(
    sender, listen, tls, answers, expected, connections
):
    receiver = await listen(tls)
    receiver.script(reply(), *answers)
    await sender.send(request_to(receiver.url()))
    assert result(await sender.send(request_to(receiver.url(), timeout_s=0.4))) == expected
    assert receiver.connections == connections
    receiver.requests[-1].verify(SECRET)


@pytest.mark.parametrize(
    "answer", [reply() + reply(410), reply() + b"junk", reply(headers={"Connection": "close"})]
)
async def test_bytes_after_a_response_or_a_close_header_end_reuse(sender, listen, tls, answer):
    receiver = await listen(tls, default=answer)
    for _ in range(2):
        assert result(await sender.send(request_to(receiver.url()))) == (200, None)
    assert receiver.connections == 2


async def test_bytes_on_an_idle_connection_close_it(sender, receiver):
    await sender.send(request_to(receiver.url()))
    receiver.writers[0].write(reply(408))
    await receiver.disconnection()
    assert result(await sender.send(request_to(receiver.url()))) == (200, None)


async def test_stray_bytes_that_the_loop_has_not_seen_are_not_the_next_response(sender, listen):
    receiver = await listen()
    await sender.send(request_to(receiver.url()))
    os.write(receiver.writers[0].get_extra_info("socket").fileno(), reply(410))
    assert result(await sender.send(request_to(receiver.url()))) == (200, None)


async def test_the_least_recently_used_idle_connection_is_evicted(make_sender, listen):
    sender = make_sender(max_idle=2)
    a, b, c = [await listen() for _ in range(3)]
    for receiver in a, b, a, c, a, c:
        await sender.send(request_to(receiver.url()))
    await b.disconnection()
    assert (a.connections, c.connections) == (1, 1)


async def test_idle_connections_expire(listen):
    receiver = await listen()
    loop = asyncio.get_running_loop()
    pool = Pool(8, idle_s=0.02)
    for _ in range(2):
        _, connection = await loop.create_connection(Connection, receiver.host, receiver.port)
        pool.put("origin", connection)
    await receiver.disconnection()
    await receiver.disconnection()
    assert pool.take("origin") is None


async def test_closing_the_sender_closes_idle_connections(sender, receiver):
    await sender.send(request_to(receiver.url()))
    await sender.close()
    await receiver.disconnection()
    assert receiver.writers == []


async def test_nothing_is_written_once_the_lease_has_ended(sender, receiver):
    await sender.send(request_to(receiver.url()))
    outcome = await sender.send(request_to(receiver.url(), lease_ends=time.monotonic()))
    assert result(outcome) == (None, "interrupted")
    assert len(receiver.requests) == 1


async def test_the_lease_is_checked_again_after_connecting(make_sender, receiver):
    request = request_to(receiver.url(host="h.test"))

    async def outlast_the_lease(host):
        request.lease_ends = time.monotonic()
        return ["127.0.0.1"]

    outcome = await make_sender(resolver=outlast_the_lease).send(request)
    assert result(outcome) == (None, "interrupted")
    assert receiver.requests == []


async def test_the_lease_cuts_the_timeout_short(sender, receiver):
    receiver.script(hang)
    request = request_to(receiver.url(), timeout_s=30, lease_ends=time.monotonic() + 0.3)
    outcome = await sender.send(request)
    assert outcome.error == "timeout"
    assert outcome.duration_us < 30e6
