"""How the HTTP server reads requests and frames answers."""

import asyncio
from random import Random

import pytest

from pombo.server.http import limits
from tests.support.site import CHUNKED, H2C, head, post, until


@pytest.mark.parametrize("more", [b"", H2C, b"X-Empty:\r\n", b"Content-Encoding: identity\r\n"])
async def test_a_body_is_read_whatever_else_the_head_offers(site, more):
    client = await site.connect()
    chunked = head(more=more + CHUNKED) + b"2;a=b\r\nhe\r\n3\r\nllo\r\n0\r\nTrailer: x\r\n\r\n"
    for request in (post(b"hello", more=more), chunked) * 2:
        client.send(request)
        assert await client.answer() == (200, b"hello")
    assert client.headers["date"].endswith("GMT")


async def test_pipelined_requests_are_answered_in_order_however_they_are_cut(site):
    random, client = Random(1), await site.connect()
    bodies = [random.randbytes(random.choice([0, 1, 50, 70_000])) for _ in range(60)]
    bodies.append(post(b"a request inside a body"))
    data = b"\r\n".join(post(body, more=random.choice([b"", H2C])) for body in bodies)
    answers = asyncio.create_task(read_all(client, len(bodies)))
    while data:
        size = random.choice([1, 2, 3, 40, 9000])
        client.send(data[:size])
        data = data[size:]
        await asyncio.sleep(0)
    assert await answers == [(200, body) for body in bodies]


async def read_all(client, count):
    return [await client.answer() for _ in range(count)]


async def test_a_request_right_behind_a_chunked_body_is_left_to_be_sent_again(site):
    client = await site.connect(head(more=CHUNKED) + b"1\r\na\r\n0\r\n\r\n" + post(b"b"))
    assert await client.answer() == (200, b"a")
    assert (client.headers["connection"], await client.reader.read()) == ("close", b"")


MALFORMED = 400, "malformed_request"
REFUSED = {
    "huge URL": (head(b"/" + b"a" * 3_000_000), (414, "url_too_long")),
    "long URL": (head(b"/" + b"a" * limits.MAX_URL_BYTES), (414, "url_too_long")),
    "huge header": (head(more=b"A: %b\r\n" % (b"b" * 3_000_000)), (431, "headers_too_large")),
    "many headers": (head(more=b"A: b\r\n" * limits.MAX_HEADERS), (431, "headers_too_large")),
    "TLS": (b"\x16\x03\x01\x02\x00\x01", MALFORMED),
    "HTTP/2": (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", MALFORMED),
    "bare line feeds": (b"GET / HTTP/1.1\nHost: h\n\n", MALFORMED),
    "no host": (b"GET / HTTP/1.1\r\n\r\n", MALFORMED),
    "two hosts": (head(more=b"Host: i\r\n"), MALFORMED),
    "two lengths": (head(more=b"Content-Length: 1\r\n", size=2), MALFORMED),
    "negative length": (head(size=-1), MALFORMED),
    "length and chunks": (head(more=CHUNKED, size=2), MALFORMED),
    "the same, upgrading": (head(more=H2C + CHUNKED, size=2), MALFORMED),
    "compressed chunks": (head(more=b"Transfer-Encoding: gzip\r\n" + CHUNKED), MALFORMED),
    "bad chunk": (head(more=CHUNKED) + b"zz\r\n", MALFORMED),
    "tunnel": (head(b"h:1", method=b"CONNECT"), MALFORMED),
    "failing app": (head(b"/fail"), (500, "internal_error")),
    "line break in an answer's header": (head(b"/split"), (500, "internal_error")),
}


@pytest.mark.parametrize("name", REFUSED)
async def test_what_cannot_be_served_gets_a_problem_and_ends_the_connection(site, name):
    request, expected = REFUSED[name]
    assert await (await site.connect(request)).refusal() == expected


async def test_a_head_at_the_limits_is_served(site):
    url = b"/".ljust(limits.MAX_URL_BYTES, b"a")
    more = b"A: b\r\n" * (limits.MAX_HEADERS - 2) + b"B: %b\r\n"
    filler = b"c" * (limits.MAX_HEAD_BYTES - len(head(url, more % b"")))
    assert await (await site.connect(head(url, more % filler))).answer() == (200, b"")


async def test_a_compressed_body_is_refused_by_the_name_of_its_encoding(site):
    client = await site.connect(post(b"\x1f\x8b", more=b"Content-Encoding: gzip\r\n"))
    assert await client.refusal() == (415, "unsupported_encoding")
    assert "`gzip`" in client.detail


@pytest.mark.parametrize("start", [head(size=9), head(more=H2C, size=9), head(more=CHUNKED)])
async def test_a_body_that_never_comes_is_not_taken_as_empty(site, start):
    client = await site.connect(start)
    client.writer.write_eof()
    assert await client.reader.read() == b""
    await until(lambda: site.cut)


async def test_a_client_may_close_its_side_and_still_be_answered(site):
    client = await site.connect(post(b"a", b"/hold"))
    client.writer.write_eof()
    await until(lambda: site.started and not client.far_end._exchange.request.keep_alive)
    site.go_on.set()
    assert await client.answer() == (200, b"a")


async def test_a_client_is_told_to_continue_only_if_its_body_is_wanted(site):
    expect = b"Expect: 100-continue\r\n"
    client = await site.connect(head(more=expect, size=1))
    assert await client.answer() == (100, b"")
    client.send(b"a")
    assert await client.answer() == (200, b"a")
    client.send(head(b"/ignore", expect, size=1))
    assert (await client.answer(), await client.reader.read()) == ((200, b""), b"")


async def test_a_body_that_the_app_ignores_is_skipped_and_never_read_as_a_request(site):
    client = await site.connect(post(post(b"no") * 50_000, b"/ignore") + post(b"yes"))
    assert await read_all(client, 2) == [(200, b""), (200, b"yes")]


async def test_an_early_answer_reaches_a_client_that_sends_all_before_it_reads(site):
    client = await site.connect(post(b"x" * (limits.SKIPPED_BODY_BYTES + 10**6), b"/ignore"))
    await client.writer.drain()
    assert (await client.answer(), client.headers["connection"]) == ((200, b""), "close")


async def test_an_answer_is_framed_for_its_request(site):
    client = await site.connect(head(b"/large", method=b"HEAD") + head(b"/stream"))
    assert b"content-length: 8000000\r\n" in await client.reader.readuntil(b"\r\n\r\n")
    assert await client.answer() == (200, b"")
    assert await client.reader.readuntil(b"0\r\n\r\n") == b"3\r\none\r\n3\r\ntwo\r\n0\r\n\r\n"
    client.send(b"GET /stream HTTP/1.0\r\n\r\n")
    assert (await client.reader.read()).endswith(b"connection: close\r\n\r\nonetwo")
