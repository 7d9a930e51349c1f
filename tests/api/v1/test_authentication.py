"""Saving an endpoint's `oauth2` and `tls`, and the notice before a certificate expires."""

import json

import msgspec
import pytest

from pombo.domain.times import DAY, HOUR, to_datetime
from pombo.models import NOTICES_ACCOUNT
from pombo.rules import notices
from tests.support.certificates import client_tls
from tests.support.world import START, URL, A, moment, path_of, sqlite_only

OAUTH2 = {"token_url": "https://login.test/token", "client_id": "id", "client_secret": "hush-hush"}
PLATFORM = "https://platform.test/notices"


def tls_ending(at):
    return msgspec.to_builtins(client_tls(not_after=to_datetime(at)))


@pytest.fixture(autouse=True)
async def accounts(world):
    await world.account(NOTICES_ACCOUNT)
    await world.endpoint(PLATFORM, NOTICES_ACCOUNT)
    await world.account()


def warnings(world):
    """When each notice was sent, and the expiry that it told of, in days from the start."""
    found = [(sent.at, json.loads(sent.request.body)) for sent in world.sender.to(PLATFORM)]
    assert {notice["type"] for _, notice in found} <= {"endpoint.certificate_expiring"}
    times = [(at, moment(notice["data"]["expires_at"])) for at, notice in found]
    return [tuple(round((time - START) / DAY, 2) for time in each) for each in times]


async def test_secrets_are_masked_and_encrypted_and_an_edit_that_sends_the_mask_keeps_them(world):
    tls = tls_ending(START + 90 * DAY)
    endpoint = await world.endpoint(oauth2=OAUTH2, tls=tls)
    assert endpoint["oauth2"]["client_secret"] == endpoint["tls"]["key"] == "***"
    assert moment(endpoint["tls_expires_at"]) == START + 90 * DAY
    await world.edit(endpoint, oauth2=endpoint["oauth2"] | {"scope": "a"}, tls=endpoint["tls"])
    await world.restart()
    await world.deliver()
    request = world.sender.sent[-1].request
    assert request.endpoint_id == endpoint["id"]
    assert (request.blocks.oauth2.client_secret, request.blocks.oauth2.scope) == ("hush-hush", "a")
    assert "PRIVATE KEY" in request.blocks.tls.key
    for table in "endpoints", "audit":
        stored = repr(await world.sql(f"SELECT * FROM {table}"))
        assert "hush" not in stored and "PRIVATE" not in stored

    plain = await world.edit(endpoint, oauth2=None, tls=None)
    assert (plain.get("oauth2"), plain.get("tls"), plain["tls_expires_at"]) == (None, None, None)


@sqlite_only
@pytest.mark.parametrize(
    ("fields", "code", "named"),
    [
        ({"oauth2": OAUTH2 | {"token_url": "http://login.test/"}}, "insecure_url", "token_url"),
        ({"oauth2": OAUTH2 | {"token_url": "https://127.0.0.1/"}}, "unsafe_address", "token_url"),
        ({"oauth2": OAUTH2 | {"token_url": "https://a:b@l.test/"}}, "invalid_request", "token_url"),
        ({"oauth2": {"token_url": "https://login.test/"}}, "invalid_request", "client_id"),
        ({"headers": {"authorization": "x"}}, "invalid_request", "Authorization"),
        ({"url": "https://a:b@h.test/"}, "invalid_request", "Authorization"),
        ({"tls": {}}, "invalid_request", "`tls`"),
        ({"tls": {"ca": "none"}}, "invalid_request", "`tls.ca`"),
    ],
)
async def test_settings_that_cannot_work_are_refused_new_or_edited(world, fields, code, named):
    endpoint = await world.endpoint(oauth2=OAUTH2)
    for answer in (
        await world.api.post(f"{A}/endpoints", json={"url": URL, "oauth2": OAUTH2} | fields),
        await world.api.patch(path_of(endpoint), json=fields),
    ):
        assert answer.json()["code"] == code
        assert named in answer.json()["detail"]


@sqlite_only
async def test_a_failure_to_get_a_token_is_retried_and_pauses_nothing(world):
    await world.account(policy="strict")
    endpoint = await world.endpoint(oauth2=OAUTH2)
    world.sender.script("token_error")
    delivery = await world.deliver()
    await world.advance(HOUR)
    assert await world.ending(delivery) == "delivered"
    assert await world.state(endpoint) == ("active", None)


async def test_an_idle_endpoints_expiry_is_told_30_7_and_1_days_before(world):
    await world.endpoint(tls=tls_ending(START + 40 * DAY))
    await world.check()
    await world.advance(20 * DAY)
    await world.restart()
    await world.advance(30 * DAY)
    assert warnings(world) == [(10, 40), (33, 40), (39, 40)]
    await world.check()


@sqlite_only
async def test_notices_follow_a_new_certificate_and_end_with_the_block_or_the_endpoint(world):
    renewed, plain, removed = [await world.endpoint(tls=tls_ending(START + 9 * DAY)) for _ in "abc"]
    await world.edit(renewed, tls=tls_ending(START + 20 * DAY))
    await world.edit(plain, tls=None)
    await world.call("DELETE", path_of(removed))
    await world.advance(30 * DAY)
    assert warnings(world) == [(13, 20), (19, 20)]


@sqlite_only
async def test_notices_missed_while_the_service_was_down_are_told_as_one(world):
    await world.endpoint(tls=tls_ending(START + 40 * DAY))
    await world.restart(down_for=35 * DAY)
    assert warnings(world) == [(35, 40)]


@sqlite_only
async def test_notices_over_the_accounts_limit_are_put_off(world, monkeypatch):
    monkeypatch.setattr(notices, "_CERTIFICATE_NOTICES_AN_HOUR", 1)
    for _ in range(2):
        await world.endpoint(tls=tls_ending(START + 2 * DAY))
    await world.advance(2 * DAY)
    assert warnings(world) == [(1, 2), (1.04, 2)]
