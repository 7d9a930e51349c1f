"""The HTTP server's timeouts, its bound on connections, and its stop."""

import asyncio
import socket
from contextlib import suppress

import pytest

from pombo.server.http import limits
from pombo.server.http.server import TICK_S
from tests.support.site import CHUNKED, LARGE, head, post, until


async def test_what_the_app_is_not_ready_for_stays_in_the_socket(site):
    client = await site.connect(post(LARGE, b"/hold"))
    await until(lambda: not client.far_end.transport.is_reading())
    await site.pass_time(2 * limits.IDLE_S)  # The app's slowness is not held against the client.
    site.go_on.set()
    assert await client.answer() == (200, LARGE)


async def test_a_silent_connection_is_closed_sooner_than_one_between_requests(site):
    silent, idle = await site.connect(), await site.connect(post(b""))
    await idle.answer()
    await site.pass_time(limits.PATIENCE_S + TICK_S)
    assert await silent.reader.read() == b""
    idle.send(post(b"a"))
    assert await idle.answer() == (200, b"a")
    await site.pass_time(limits.IDLE_S + TICK_S)
    assert await idle.reader.read() == b""


@pytest.mark.parametrize("start", [head()[:-2], head(size=10**6), head(more=CHUNKED) + b"fff\r\n"])
async def test_a_request_that_only_trickles_is_timed_out(site, start):
    client = await site.connect(start)
    await until(lambda: site.reading or client.far_end._input)
    for _ in range(limits.PATIENCE_S):
        client.send(b"A: b\r\n")
        await asyncio.sleep(0.002)
        await site.pass_time(1)
    await site.pass_time(TICK_S)
    assert await client.refusal() == (408, "request_timeout")


async def test_a_slow_upload_that_keeps_going_is_not_timed_out(site):
    piece = b"x" * limits.PROGRESS_BYTES
    client = await site.connect(head(size=4 * len(piece)))
    for _ in range(4):
        await until(lambda: site.reading and not client.far_end._waited_s)
        await site.pass_time(limits.PATIENCE_S)
        client.send(piece)
    assert await client.answer() == (200, piece * 4)


@pytest.mark.parametrize("more", [b"", b"Connection: close\r\n"])
async def test_a_client_that_never_reads_is_served_no_further_and_is_cut_off(site, more):
    with socket.create_connection(site.listener.getsockname()) as client:
        client.sendall(head(b"/large", more) * (1 if more else 50))
        await until(lambda: site.started)
        async with asyncio.timeout(60):
            while site.server.connections:
                await site.pass_time(1)
    assert site.started == 1


async def test_a_refused_client_cannot_stay_by_sending_on(site):
    client = await site.connect(b"nonsense")
    await client.refusal()
    client.send(b"x" * 100_000)
    await site.pass_time(limits.PATIENCE_S + TICK_S)
    await until(lambda: not site.server.connections)


async def test_a_full_server_closes_connections_that_do_nothing_to_let_others_in(site):
    working = await site.connect(post(b"a", b"/hold"))
    silent = [await site.connect() for _ in range(3)]
    late = await site.connect(post(b"b"), accepted=False)
    await site.pass_time(limits.PATIENCE_WHEN_FULL_S)
    assert (len(site.server.connections), site.started) == (4, 1)
    await site.pass_time(TICK_S)
    assert await late.answer() == (200, b"b")
    assert [await each.reader.read() for each in silent] == [b""] * 3
    site.go_on.set()
    assert await working.answer() == (200, b"a")


async def test_busy_clients_of_a_full_server_make_way_for_one_that_waits(site):
    busy = [await site.connect(post(b"a", b"/hold")) for _ in range(4)]
    late = await site.connect(post(b"b"), accepted=False)
    await until(lambda: site.started == 4)
    await site.pass_time(3)
    site.go_on.set()
    assert [await each.answer() for each in busy] == [(200, b"a")] * 4
    assert await late.answer() == (200, b"b")


async def test_stopping_closes_idle_connections_and_answers_the_requests_in_progress(site):
    idle, busy = await site.connect(), await site.connect(post(b"a", b"/hold"))
    await until(lambda: site.started)
    stopping = asyncio.create_task(site.server.stop(60))
    assert await idle.reader.read() == b""
    site.go_on.set()
    assert (await busy.answer(), busy.headers["connection"]) == ((200, b"a"), "close")
    await stopping


async def test_stopping_gives_up_on_a_request_that_outlasts_the_drain(site):
    client = await site.connect(post(b"a", b"/hold"))
    await until(lambda: site.started)
    await site.server.stop(0)
    with suppress(ConnectionResetError):
        assert await client.reader.read() == b""
    assert not site.server.connections
