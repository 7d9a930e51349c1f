import base64
import hashlib
import hmac
from importlib.metadata import version

import pytest

from pombo.domain.addresses import Network
from pombo.domain.signatures import SignatureScheme
from pombo.domain.urls import normalize_url
from tests.support.receiver import certificate, drop, reply, verifying
from tests.support.sending import OLD_SECRET, SECRET, request_to, result


@pytest.mark.parametrize(
    "body",
    [b'{"z":1,"a":1.10,"n":1e308,"id":9007199254740993}', '"😱 ação"'.encode(), b"7" * 2**20],
    ids=["numbers", "emoji", "1MiB"],
)
async def test_the_body_arrives_unchanged_and_signed_by_every_secret(sender, listen, tls, body):
    receiver = await listen(tls)
    outcome = await sender.send(request_to(receiver.url(), body=body, secrets=[SECRET, OLD_SECRET]))
    assert result(outcome) == (200, None)
    got = await receiver.next()
    got.verify(SECRET)
    got.verify(OLD_SECRET)
    assert (got.method, got.body) == ("POST", body)


async def test_only_the_stated_headers_are_sent(sender, receiver):
    request = request_to(receiver.url(host="h.test"), headers={"X-Team": "ação"})
    await sender.send(request)
    headers = (await receiver.next()).headers
    assert headers.pop("webhook-signature").startswith("v1,")
    assert headers == {
        "host": f"h.test:{receiver.port}",
        "accept": "*/*",
        "content-type": "application/json",
        "content-length": "7",
        "user-agent": f"Pombo/{version('pombo')}",
        "webhook-id": "evt_1",
        "webhook-timestamp": str(request.timestamp_s),
        "x-team": "ação",
    }


@pytest.mark.parametrize(
    ("typed", "requested"),
    [
        ("/p?a=1%3A2&sp=%2frun", "/p?a=1%3A2&sp=%2frun"),
        ("", "/"),
        ("/a/..//b?a[]=1", "/a/..//b?a[]=1"),
        ("/a|b^c?d={e}|%7C", "/a%7Cb%5Ec?d=%7Be%7D%7C%7C"),
        ("/100%/%zz?%%41%4", "/100%25/%25zz?%25%41%254"),
        ('/"<`\\> é', "/%22%3C%60%5C%3E%20%C3%A9"),
    ],
)
async def test_path_and_query_arrive_escaped_once(sender, receiver, typed, requested):
    await sender.send(request_to(normalize_url(receiver.url(typed, "h.test"), Network())))
    assert (await receiver.next()).path == requested


async def test_an_international_name_is_looked_up_and_verified_in_ascii(sender, resolver, listen):
    resolver.hosts["xn--fa-hia.test"] = ["127.0.0.1"]
    receiver = await listen(certificate("xn--fa-hia.test"))
    url = normalize_url(receiver.url(host="faß.test"), Network())
    assert result(await sender.send(request_to(url))) == (200, None)


async def test_url_credentials_become_basic_auth_for_that_request_alone(sender, receiver):
    await sender.send(request_to(receiver.url(host="u:p%40ss@h.test")))
    await sender.send(request_to(receiver.url(host="h.test")))
    first, second = receiver.requests
    assert first.headers["authorization"] == f"Basic {base64.b64encode(b'u:p@ss').decode()}"
    assert first.headers["host"] == f"h.test:{receiver.port}"
    assert "authorization" not in second.headers


async def test_custom_headers_replace_the_usual_ones(sender, receiver):
    headers = {"AUTHORIZATION": "Bearer t", "user-agent": "Acme", "ACCEPT": "a/b"}
    await sender.send(request_to(receiver.url(host="u:p@h.test"), headers=headers))
    got = await receiver.next()
    assert (got.headers["authorization"], got.headers["user-agent"]) == ("Bearer t", "Acme")
    assert got.headers["accept"] == "a/b"
    assert "*/*" not in got.head
    assert "Basic" not in got.head
    assert "Pombo" not in got.head


async def test_an_extra_signature_joins_the_standard_one_and_beats_a_custom_header(
    sender, receiver
):
    extra = SignatureScheme(header="X-Sig"), "old key"
    await sender.send(request_to(receiver.url(), extra_signature=extra, headers={"x-sig": "stale"}))
    got = await receiver.next()
    got.verify(SECRET)
    assert got.headers["x-sig"] == hmac.new(b"old key", got.body, hashlib.sha256).hexdigest()
    assert "stale" not in got.head


async def test_no_cookie_is_ever_sent(sender, receiver):
    receiver.script(reply(headers={"Set-Cookie": "session=1"}))
    for _ in range(2):
        await sender.send(request_to(receiver.url()))
    assert "cookie" not in receiver.requests[1].headers


async def test_a_failure_repeats_nothing_of_the_url(sender, receiver, caplog):
    receiver.script(drop)
    outcome = await sender.send(request_to(receiver.url("/hook?token=CANARY")))
    assert outcome.error == "connection_error"
    assert "CANARY" not in repr(outcome) + caplog.text


async def test_an_unforeseen_fault_is_an_outcome_and_its_text_is_not_logged(
    make_sender, nothing_goes_wrong_unseen
):
    async def broken(host):
        raise RuntimeError("CANARY")

    outcome = await make_sender(resolver=broken).send(request_to("https://h.test/CANARY"))
    assert outcome.error == "connection_error"
    line = nothing_goes_wrong_unseen.pop()
    assert line["cause"] == "RuntimeError"
    assert "CANARY" not in repr(line)


@pytest.mark.parametrize("held", [SECRET, OLD_SECRET])
async def test_a_challenge_is_fresh_and_passes_with_any_live_secret(sender, receiver, held):
    receiver.default = verifying(held)
    for _ in range(2):
        request = request_to(receiver.url(), challenge=True, secrets=[SECRET, OLD_SECRET])
        assert result(await sender.send(request)) == (200, None)
    assert len({got.headers["webhook-challenge"] for got in receiver.requests}) == 2


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (reply(), (200, "challenge_mismatch")),
        (reply(headers={"webhook-challenge-response": "v1,caf\xe9"}), (200, "challenge_mismatch")),
        (reply(500), (500, None)),
    ],
)
async def test_only_a_2xx_can_be_a_challenge_mismatch(sender, receiver, answer, expected):
    receiver.script(answer)
    assert result(await sender.send(request_to(receiver.url(), challenge=True))) == expected
