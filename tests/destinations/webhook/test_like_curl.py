"""curl is the yardstick: an answer that it reads as a 2xx is delivered, and only once."""

import asyncio
from random import Random

import pytest

from pombo.destinations.webhook.response import Response
from tests.support.receiver import reply, then_close
from tests.support.sending import request_to, result

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKS = b"2\r\nok\r\n0\r\n\r\n"
STARTS = [b"HTTP/1.0 ", b"HTTP/2 ", b"HTTP/2.0 ", b"HTTP/1.1  ", b"HTTP/1.1\t", b"\r\nHTTP/1.1 "]
REASONS = [b"", b" ", b"OK", b" \xe9\x01", b" OK: fine", b"\t"]
INTERIMS = [
    b"HTTP/1.1 100 Continue\r\n\r\n",
    b"HTTP/1.1 103 Hints\nLink: </a>\n\n",
    b"HTTP/1.1 102 Wait\r\nContent-Length: 3\r\n\r\n",
    b"HTTP/1.1 199 Odd\r\n\r\n",
]
HEADERS = [
    b"Set-Cookie: a=\x01b",
    b"X: \x7f\xff\x1b",
    b"X: \x00",
    b"X: a\rb",
    b"X: a\r\n b",
    b"X: a\r\n\t",
    b"X:",
    b"X : a",
    b"X Y(\xe9): a",
    b": a",
    b"no colon",
    b"X: " + b"a" * 70_000,
    b"Connection: close",
    b"Connection: keep-alive, Upgrade\r\nUpgrade: h2,h2c",
    b"Content-Encoding: gzip",
    b"Content-Length : 99",
    b"X: a\r\n Content-Length: 99",
    b"Transfer-Encoding: identity",
]
LENGTHS = [
    *(b" +%d", b"%d \t", b" 000%d", b" %d, 99", b" %d bytes", b" -%d", b" 9%d"),
    *(b" 99\r\nContent-Length: %d", b" " + b"9" * 30 + b"%d"),
]
CODINGS = [
    *(b"CHUNKED ", b"chunked, chunked", b"identity, chunked", b"chunked, identity"),
    *(b"chunked\r\nTransfer-Encoding: chunked", b"chunked\r\nContent-Length: 1"),
]
SIZES = [b"%X ", b"000%x", b"%x;a=b", b"%x; a = \x01", b"%xzz", b" %x"]
TRAILERS = [b"X: a\r\n", b"X: \x01\n", b"Content-Length: 9\r\n"]


def make_answer(random):
    """Mostly as HTTP has it, with an oddity here and there."""

    def usually(usual, odd):
        return random.choice(odd) if random.random() < 0.2 else usual

    newline = usually(b"\r\n", [b"\n", b"\r\r\n"])
    status = usually(b"200", [b"201", b"204", b"205", b"299", b"302", b"404", b"500"])
    first = usually(b"HTTP/1.1 ", STARTS) + status + usually(b" OK", REASONS)
    headers = [usually(b"Server: test", HEADERS) for _ in range(3)]
    body = random.choice([b"", b"ok", b"line\r\n" * 40])
    framing = random.choice(["length", "length", "chunks", "chunks", "none"])
    if framing == "length":
        headers.append(b"Content-Length:" + usually(b" %d", LENGTHS) % len(body))
    elif framing == "chunks":
        headers.append(b"Transfer-Encoding: " + usually(b"chunked", CODINGS))
        chunk = usually(b"%x", SIZES) % len(body) + newline + body + newline if body else b""
        body = chunk + b"0" + newline + usually(b"", TRAILERS) + newline
    random.shuffle(headers)
    answer = usually(b"", INTERIMS) + newline.join([first, *headers, b"", body])
    return usually(answer, [answer + b"\r\njunk", answer[: random.randrange(len(answer))]])


async def ask_curl(receiver, count, directory):
    """The status and the body that curl reads from each of /0, /1 and so on, if it can."""
    curl = await asyncio.create_subprocess_exec(
        *("curl", "--disable", "--silent", "--noproxy", "*", "--max-time", "10", "--data", "{}"),
        *("--write-out", "%{exitcode} %{http_code}\n", "--output", f"{directory}/#1"),
        receiver.url(f"/[0-{count - 1}]"),
        stdout=asyncio.subprocess.PIPE,
    )
    lines = (await curl.communicate())[0].splitlines()
    assert len(lines) == count
    return {
        number: (int(line[2:]), read_if_there(directory / str(number)))
        for number, line in enumerate(lines)
        if line.startswith(b"0 ")
    }


def read_if_there(path):
    return path.read_bytes() if path.exists() else b""


async def test_what_curl_reads_is_read_the_same(make_sender, listen, tmp_path):
    random = Random(1)
    answers = [make_answer(random) for _ in range(400)]

    async def answer(request, writer):
        await then_close(answers[int(request.path[1:])])(request, writer)

    receiver = await listen(default=answer)
    read_by_curl = await ask_curl(receiver, len(answers), tmp_path)
    assert len(read_by_curl) > len(answers) / 2
    sender = make_sender(max_idle=0)
    for number, (status_code, body) in read_by_curl.items():
        receiver.requests.clear()
        outcome = await sender.send(request_to(receiver.url(f"/{number}")))
        assert result(outcome) == (status_code, None), answers[number][:500]
        assert len(receiver.requests) == 1
        # With this coding curl ignores the length, and takes any junk for part of the body.
        if b"Transfer-Encoding: identity" not in answers[number]:
            assert outcome.excerpt == body[:1024], answers[number][:500]


def read_in_pieces(answer, size):
    response = Response(8192)
    for at in range(0, len(answer), size):
        response.feed(answer[at : at + size])
    keep_alive = response.keep_alive
    response.feed_eof()
    response.fail("connection_error")
    return response.status_code, response.error, response.body_start, keep_alive


async def test_how_an_answer_is_split_into_packets_changes_nothing():
    random = Random(2)
    for _ in range(400):
        answer = make_answer(random)
        size = random.choice([1, 2, 7]) if len(answer) < 1000 else 997
        assert read_in_pieces(answer, size) == read_in_pieces(answer, len(answer) + 1), answer[:500]


DOUBTFUL = {
    "length and chunks": OK + b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n" + CHUNKS,
    "chunks and length": OK + b"Transfer-Encoding: chunked\r\nContent-Length: 2\r\n\r\n" + CHUNKS,
    "two lengths": OK + b"Content-Length: 9\r\nContent-Length: 2\r\n\r\nok",
    "list of lengths": OK + b"Content-Length: 2, 2\r\n\r\nok",
    "chunked twice": OK + b"Transfer-Encoding: chunked, chunked\r\n\r\n" + CHUNKS,
    "chunked, not last": OK + b"Transfer-Encoding: chunked, identity\r\n\r\n" + CHUNKS,
    "odd chunk": OK + b"Transfer-Encoding: chunked\r\n\r\n2zz\r\nok\r\n0\r\n\r\n",
    "chunks in 1.0": b"HTTP/1.0 200 OK\r\nConnection: keep-alive\r\n"
    b"Transfer-Encoding: chunked\r\n\r\n" + CHUNKS,
    "204 with a length": b"HTTP/1.1 204 OK\r\nContent-Length: 2\r\n\r\n",
    "204 with chunks": b"HTTP/1.1 204 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
    "folded": reply(headers={"X": "a\r\n Content-Length: 9"}),
    "folded length": OK + b"Content-Length:\r\n 2\r\n\r\nok",
    "folded coding": OK + b"Transfer-Encoding:\r\n chunked\r\n\r\n" + CHUNKS,
    "space before the colon": reply(headers={"Content-Length ": 9}),
    "control byte": reply(headers={"Set-Cookie": "a=\x01"}),
    "bare CR": reply(headers={"X": "a\rContent-Length: 9"}),
    "bare LF": b"HTTP/1.1 200 OK\nContent-Length: 0\n\n",
}


@pytest.mark.parametrize("answer", DOUBTFUL.values(), ids=DOUBTFUL)
async def test_a_doubtful_answer_is_delivered_and_its_connection_dropped(sender, listen, answer):
    receiver = await listen(default=answer)
    for _ in range(2):
        outcome = await sender.send(request_to(receiver.url()))
        assert outcome.status_code in (200, 204)
        assert outcome.error is None
    assert (len(receiver.requests), receiver.connections) == (2, 2)


@pytest.mark.parametrize(
    "answer",
    [
        OK + b"Transfer-Encoding: Chunked\r\n\r\n" + CHUNKS,
        b"HTTP/1.1 100 Continue\r\n\r\n" + reply(204),
        b"HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nok",
    ],
)
async def test_a_sound_answer_keeps_its_connection(sender, listen, answer):
    receiver = await listen(default=answer)
    for _ in range(2):
        assert (await sender.send(request_to(receiver.url()))).error is None
    assert receiver.connections == 1
