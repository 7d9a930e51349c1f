import asyncio
import json
import time
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest
from msgspec.structs import replace

from pombo.destinations.webhook import oauth2
from pombo.models import Blocks, OAuth2
from tests.support.certificates import asking_for_certificates, client_tls, private_authority
from tests.support.oauth2 import CLIENT_ID, CLIENT_SECRET, AuthorizationServer
from tests.support.receiver import certificate, hang, reply
from tests.support.sending import SECRET, request_to, result


class Scene:
    """A token server, and a receiver that lets in only its tokens."""

    def __init__(self, sender, server, tokens, receiver):
        self.sender, self.server, self.tokens, self.receiver = sender, server, tokens, receiver
        self.settings = OAuth2(tokens.url("/token"), CLIENT_ID, CLIENT_SECRET)

    def send(self, endpoint_id="ep_1", path="/", tls=None, timeout_s=30, **changes):
        blocks = Blocks(oauth2=replace(self.settings, **changes), tls=tls)
        fields = {"blocks": blocks, "endpoint_id": endpoint_id, "timeout_s": timeout_s}
        return self.sender.send(request_to(self.receiver.url(path), **fields))


@pytest.fixture
def make_scene(sender, listen):
    async def make(tokens_tls=None, receiver_tls=None, **options):
        server = AuthorizationServer(**options)
        tokens = await listen(tokens_tls or certificate(), default=server.answer)
        receiver = await listen(receiver_tls or certificate(), default=server.guard)
        return Scene(sender, server, tokens, receiver)

    return make


@pytest.fixture
async def scene(make_scene):
    return await make_scene()


def failure(outcome):
    return outcome.error, outcome.cause, outcome.sent


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
async def test_a_token_is_granted_with_either_way_of_sending_the_secret(make_scene, method):
    scene = await make_scene(auth_method=method)
    wanted = {"scope": "hooks:read hooks:write", "audience": "a&b", "resource": "https://r.test/"}
    assert result(await scene.send(auth_method=method, **wanted)) == (200, None)
    scene.receiver.requests[0].verify(SECRET)
    [asked] = scene.tokens.requests
    form = {name: value for name, [value] in parse_qs(asked.body.decode()).items()}
    assert form.items() >= wanted.items()
    assert ("client_secret" in form) != ("authorization" in asked.headers)


async def test_an_endpoints_attempts_share_one_large_token(make_scene):
    scene = await make_scene(token_bytes=9000)
    outcomes = await asyncio.gather(*(scene.send() for _ in range(8)))
    assert set(map(result, outcomes)) == {(200, None)}
    assert len(scene.server.issued) == 1


@pytest.mark.parametrize(
    "other", [{"endpoint_id": "ep_2"}, {"path": "/new"}, {"scope": "hooks:read"}]
)
async def test_another_endpoint_or_an_edited_one_gets_a_new_token(scene, other):
    await scene.send()
    assert result(await scene.send(**other)) == (200, None)
    assert len(scene.server.issued) == 2


@pytest.mark.parametrize(("life_s", "kept_s"), [(3600, 3540), (100, 80)])
async def test_a_token_is_renewed_shortly_before_it_expires(
    make_scene, monkeypatch, life_s, kept_s
):
    scene, began, counts = await make_scene(life_s=life_s), time.monotonic(), []
    for age_s in 0, kept_s - 1, kept_s + 1:
        monkeypatch.setattr(oauth2, "time", SimpleNamespace(monotonic=lambda s=age_s: began + s))
        await scene.send()
        counts.append(len(scene.server.issued))
    assert counts == [1, 1, 2]


async def test_a_revoked_token_is_replaced_once_for_all_the_attempts_that_had_it(scene):
    await scene.send()
    scene.server.valid.clear()
    outcomes = await asyncio.gather(*(scene.send() for _ in range(5)))
    assert set(map(result, outcomes)) == {(200, None)}
    assert len(scene.server.issued) == 2


async def test_the_policy_sees_the_second_401(scene):
    scene.receiver.script(reply(401, b"first"), reply(401, b"second"))
    outcome = await scene.send()
    assert (outcome.status_code, outcome.error, outcome.excerpt) == (401, None, b"second")
    assert len(scene.receiver.requests) == len(scene.server.issued) == 2


async def test_other_refusals_are_not_repeated(scene):
    scene.receiver.script(reply(403))
    assert result(await scene.send()) == (403, None)
    assert len(scene.receiver.requests) == len(scene.server.issued) == 1


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"client_secret": "wrong"}, "token_refused 401 invalid_client"),
        ({"auth_method": "client_secret_post"}, "token_refused 401 invalid_client"),
        ({"scope": "root"}, "token_refused 400 invalid_scope"),
    ],
)
async def test_a_refused_grant_is_shown_as_such_and_nothing_is_sent(scene, wrong, cause):
    assert failure(await scene.send(**wrong)) == ("token_error", cause, False)
    assert scene.receiver.connections == 0


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (reply(200, b"<html>"), "token_unusable"),
        (reply(200, b'{"access_token": ""}'), "token_unusable"),
        (reply(200, b'{"access_token": "a\\r\\nX-Other: 1"}'), "token_unusable"),
        (reply(200, b'{"access_token": "a", "token_type": "mac"}'), "token_unusable"),
        (reply(200, b'{"access_token": "%s"}' % (b"a" * 40_000)), "token_unusable"),
        (reply(302, headers={"Location": "/other"}), "token_refused 302"),
        (reply(500, json.dumps({"error": CLIENT_SECRET}).encode()), "token_refused 500"),
    ],
    ids=["html", "empty", "line break", "not bearer", "huge", "redirect", "quotes the secret"],
)
async def test_an_answer_with_no_usable_token_fails_only_that_attempt(scene, answer, cause):
    scene.tokens.script(answer)
    outcome = await scene.send()
    assert (*failure(outcome), outcome.excerpt) == ("token_error", cause, False, b"")
    assert result(await scene.send()) == (200, None)


@pytest.mark.parametrize("more", [{}, {"expires_in": "3600"}, {"token_type": "BEARER"}])
async def test_loosely_written_grants_are_used_and_kept(scene, more):
    scene.server.valid.add("abc")
    scene.tokens.script(reply(200, json.dumps({"access_token": "abc", **more}).encode()))
    assert [result(await scene.send()) for _ in range(2)] == [(200, None)] * 2
    assert len(scene.tokens.requests) == 1


async def test_the_token_url_passes_the_address_guard(scene, listen, resolver):
    unsafe = await listen(certificate(), host="127.0.0.2")
    resolver.hosts["h.test"] = [unsafe.host]
    for url in unsafe.url(), unsafe.url(host="h.test"):
        assert failure(await scene.send(token_url=url)) == ("token_error", "unsafe_loopback", False)
    assert unsafe.connections == 0


async def test_the_token_urls_certificate_is_checked(make_scene):
    scene = await make_scene(tokens_tls=certificate("other.test"))
    assert failure(await scene.send()) == ("token_error", "certificate_wrong_name", False)


async def test_a_token_server_that_hangs_uses_up_only_that_endpoints_time(scene):
    scene.tokens.script(hang)
    hanging = asyncio.create_task(scene.send())
    await scene.tokens.next()
    assert failure(await scene.send(timeout_s=0.05)) == ("token_error", "timeout_token", False)
    assert result(await scene.send("ep_2")) == (200, None)
    hanging.cancel()
    assert result(await scene.send()) == (200, None)


async def test_the_token_and_the_secret_are_hidden_in_excerpts(scene):
    async def quote(request, writer):
        writer.write(reply(500, f"{request.headers['authorization']}, {CLIENT_SECRET}".encode()))

    scene.receiver.script(quote)
    assert (await scene.send()).excerpt == b"Bearer ***, ***"


async def test_the_token_server_gets_the_client_certificate_and_may_have_a_usual_one(make_scene):
    private = private_authority()
    scene = await make_scene(asking_for_certificates(), asking_for_certificates(issuer=private))
    assert result(await scene.send(tls=client_tls(ca=private))) == (200, None)
