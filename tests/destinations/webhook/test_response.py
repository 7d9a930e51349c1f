import asyncio

import pytest

from pombo.destinations.webhook.response import Response
from pombo.domain.signatures import SignatureScheme
from tests.support.receiver import hang, reply, then_close
from tests.support.sending import SECRET, request_to, result

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
HINT = b"HTTP/1.1 103 Early Hints\r\nRetry-After: 9\r\nContent-Length: 0\r\n\r\n"
# More than the kernel's buffers can take in, so the upload has to wait for the receiver.
HUGE_BODY = b"7" * 24 * 2**20


def in_one_byte_chunks(size):
    return CHUNKED + b"1\r\nx\r\n" * size + b"0\r\n\r\n"


ANSWERS = {
    "gzip": (reply(200, b"\x1f\x8b\x00\xff", {"Content-Encoding": "gzip"}), 200, None),
    "latin-1 header": (reply(headers={"X": "caf\xe9"}), 200, None),
    "12 KiB header": (reply(headers={"X": "a" * 12288}), 200, None),
    "100 KiB header": (reply(headers={"X": "a" * 102400}), 200, None),
    "endless header": (reply(headers={"X": "a" * 400_000}), 200, "invalid_response"),
    "TLS alert": (b"\x15\x03\x03\x00\x02\x02\x32", None, "invalid_response"),
    "no status": (b"HTTP/1.1 OK\r\n\r\n", None, "invalid_response"),
    "lower case": (b"http/1.1 500 No\r\ncontent-length: 0\r\n\r\n", 500, None),
    "over the limit, odd": (reply(200, b"x" * 8193, {"X": "\x01"}), 200, "response_too_large"),
    "garbage": (b"220 mail ready\r\n\r\n", None, "invalid_response"),
    "status 042": (reply("042"), None, "invalid_response"),
    "status 799": (reply(799), 799, None),
    "bare LF": (b"HTTP/1.1 200 OK\nContent-Length: 2\n\nok", 200, None),
    "no reason": (b"HTTP/1.1 204\r\n\r\n", 204, None),
    "at the limit": (reply(200, b"x" * 8192), 200, None),
    "at the limit, chunked": (in_one_byte_chunks(8192), 200, None),
    "over the limit": (reply(500, b"x" * 8193), 500, "response_too_large"),
    "over the limit, chunked": (in_one_byte_chunks(8193), 200, "response_too_large"),
    "bad chunk": (CHUNKED + b"zz\r\n", 200, "invalid_response"),
    "endless trailer": (CHUNKED + b"0\r\nX: " + b"a" * 400_000, 200, "invalid_response"),
    "interim": (b"HTTP/1.1 100 Continue\r\n\r\n" + HINT + reply(201), 201, None),
    "endless interim": (HINT * 2000, None, "invalid_response"),
    "upgrade": (b"HTTP/1.1 101 S\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n", 101, None),
}


@pytest.mark.parametrize(("answer", "status_code", "error"), ANSWERS.values(), ids=ANSWERS)
async def test_each_answer_has_its_outcome(sender, receiver, answer, status_code, error):
    receiver.script(answer)
    assert result(await sender.send(request_to(receiver.url()))) == (status_code, error)
    assert len(receiver.requests) == 1


@pytest.mark.parametrize(("answer", "status_code", "error"), ANSWERS.values(), ids=ANSWERS)
async def test_the_outcome_is_the_same_a_byte_at_a_time(answer, status_code, error):
    response = Response(8192)
    step = 1 if len(answer) < 60_000 else 61
    for at in range(0, len(answer), step):
        response.feed(answer[at : at + step])
    assert response.done
    assert response.status_code == status_code
    assert ("response_too_large" if response.oversized else response.error) == error


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (b"HTTP/1.0 200 OK\r\n\r\nall of it", (200, None)),
        (reply(200, b"cut short")[:-1], (200, "connection_error")),
        (CHUNKED + b"1\r\nx\r\n", (200, "connection_error")),
        (b"HTTP/1.1 200 OK\r\n", (200, None)),
        (b"HTTP/1.1 20", (None, "connection_error")),
        (HINT, (None, "connection_error")),
    ],
)
async def test_a_close_ends_only_a_body_with_no_length(sender, listen, tls, answer, expected):
    receiver = await listen(tls, default=then_close(answer))
    assert result(await sender.send(request_to(receiver.url()))) == expected


async def test_the_excerpt_is_the_first_kibibyte_as_it_came(sender, receiver):
    body = b"\x1f\x8b\x00\xff" * 1000
    receiver.script(reply(200, body, {"Content-Encoding": "gzip"}))
    assert (await sender.send(request_to(receiver.url()))).excerpt == body[:1024]


async def test_an_error_page_does_not_give_away_the_url_or_headers(sender, receiver):
    receiver.script(reply(404, b"Cannot POST /hooks/CANARY?token=CANARY with key CANARY-KEY"))
    url = receiver.url("/hooks/CANARY?token=CANARY")
    outcome = await sender.send(request_to(url, headers={"X-Key": "CANARY-KEY", "X-N": "with"}))
    assert outcome.excerpt == b"Cannot POST ***?*** with key ***"


async def test_where_size_is_ignored_the_status_decides_and_the_rest_is_not_read(sender, receiver):
    receiver.script(reply(200, b"x" * 9000, {"Content-Length": 10**12}))
    outcome = await sender.send(request_to(receiver.url(), oversized_fails=False))
    assert result(outcome) == (200, None)
    await receiver.disconnection()


@pytest.mark.parametrize(
    "start",
    [
        reply(200, b"cut short")[:-1],
        reply(200, b"cut short", {"X": "\x01"})[:-1],
        CHUNKED + b"1\r\nx\r\n",
        CHUNKED + b"not a chunk\r\n",
        b"HTTP/1.1 200 OK\r\n\r\nno length",
        b"HTTP/1.1 200 OK\r\nX: half a hea",
        b"HTTP/1.1 200 OK\r\nX: " + b"a" * 400_000,
    ],
    ids=range(7),
)
@pytest.mark.parametrize("hangs_up", [True, False])
async def test_where_size_is_ignored_a_2xx_need_not_end(sender, listen, start, hangs_up):
    receiver = await listen(default=then_close(start) if hangs_up else start)
    request = request_to(receiver.url(), oversized_fails=False, timeout_s=5 if hangs_up else 0.4)
    outcome = await sender.send(request)
    assert (*result(outcome), outcome.cause) == (200, None, None)
    await receiver.disconnection()


async def test_a_refusal_that_is_cut_short_is_an_error_under_any_policy(sender, listen):
    receiver = await listen(default=then_close(reply(410, b"gone")[:-1]))
    outcome = await sender.send(request_to(receiver.url(), oversized_fails=False))
    assert result(outcome) == (410, "connection_error")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("garbage", "not_http"), ("bad chunk", "bad_chunk"), ("endless header", "head_too_large")],
)
async def test_an_invalid_answer_has_its_cause(sender, receiver, name, cause):
    receiver.script(ANSWERS[name][0])
    assert (await sender.send(request_to(receiver.url()))).cause == cause


async def test_a_redirect_says_where_it_pointed(sender, receiver):
    receiver.script(reply(308, headers={"Location": "https://www.h.test/hooks/canary/?k=CANARY"}))
    outcome = await sender.send(request_to(receiver.url("/hooks/canary")))
    assert outcome.cause == "redirect https://www.h.test/hooks/***/"


async def test_folded_values_are_read_whole(sender, receiver):
    receiver.script(reply(429, headers={"Retry-After": "Sun, 06 Nov\r\n\t1994 08:49:37 GMT"}))
    outcome = await sender.send(request_to(receiver.url()))
    assert outcome.retry_after == "Sun, 06 Nov 1994 08:49:37 GMT"


async def test_an_echo_of_the_whole_request_holds_no_credential(sender, receiver):
    async def echo(request, writer):
        writer.write(reply(400, f"{request.head} {SECRET} CANARY-3".encode()))

    receiver.script(echo)
    url = receiver.url("/hooks/CANARY|1", host="me:CANARY-2@h.test")
    extra = SignatureScheme(header="X-Sig"), "CANARY-3"
    excerpt = (await sender.send(request_to(url, extra_signature=extra))).excerpt
    assert excerpt.startswith(b"POST *** HTTP/1.1\r\n")
    assert b"Authorization: Basic ***\r\n" in excerpt
    assert excerpt.endswith(b" *** ***")


async def test_a_redirect_is_not_followed(sender, receiver):
    receiver.script(reply(302, headers={"Location": receiver.url("/elsewhere")}))
    assert result(await sender.send(request_to(receiver.url()))) == (302, None)
    assert [got.path for got in receiver.requests] == ["/"]


async def test_retry_after_is_passed_on_raw_from_the_final_response(sender, receiver):
    for value in ["-1", "soon", "Sun, 06 Nov 1994 08:49:37 GMT", "9999999999", None]:
        receiver.script(HINT + reply(429, headers=value and {"RETRY-after": value}))
        assert (await sender.send(request_to(receiver.url()))).retry_after == value


async def test_a_dripping_body_does_not_extend_the_timeout(sender, receiver):
    async def drip(request, writer):
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        for _ in range(200):
            writer.write(b"x")
            await writer.drain()
            await asyncio.sleep(0.02)
        writer.close()

    receiver.script(drip)
    outcome = await sender.send(request_to(receiver.url(), timeout_s=0.4))
    assert result(outcome) == (200, "timeout")
    assert outcome.duration_us > 395_000
    assert outcome.excerpt.startswith(b"xx")


async def test_a_cancelled_attempt_closes_its_connection(sender, receiver):
    receiver.script(hang)
    attempt = asyncio.create_task(sender.send(request_to(receiver.url())))
    await receiver.next()
    attempt.cancel()
    with pytest.raises(asyncio.CancelledError):
        await attempt
    await receiver.disconnection()


async def test_an_early_refusal_ends_the_upload_and_the_connection(sender, listen, tls):
    async def refuse(request, writer):
        writer.write(reply(413))
        await asyncio.Event().wait()

    receiver = await listen(tls, default=refuse, read_body=False)
    for _ in range(2):
        outcome = await sender.send(request_to(receiver.url(), body=HUGE_BODY, timeout_s=30))
        assert result(outcome) == (413, None)
    assert receiver.connections == 2


async def test_an_early_2xx_still_gets_the_whole_body(sender, listen, tls):
    whole = asyncio.Event()

    async def accept_then_read(request, writer):
        writer.write(reply())
        await request.read_body()
        whole.set()

    receiver = await listen(tls, default=accept_then_read, read_body=False)
    assert result(await sender.send(request_to(receiver.url(), body=HUGE_BODY))) == (200, None)
    await asyncio.wait_for(whole.wait(), 5)
    receiver.requests[0].verify(SECRET)
