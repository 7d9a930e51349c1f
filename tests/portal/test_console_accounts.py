"""Finding an account in the console, and changing its settings."""

import re

import pytest

from tests.portal.visitor import hidden_fields, operator, prose
from tests.support.world import sqlite_only

pytestmark = sqlite_only
PAGE = "account?id=acme"


@pytest.fixture
def world_options(world_options):
    small = {"extends": "simple", "max_backlog": 2, "daily_attempts": 3, "max_endpoints": 1}
    return world_options | {"policies": {"small": small}}


def offered(response):
    return re.findall(r'name="policy" value="(.*?)"', response.text)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("sao joao", ["a"]),
        ("JOÃO  são", ["a"]),
        ("zebra filhos", ["b"]),
        ("soren d'agua", ["c"]),
        ("zebra joao", []),
    ],
)
async def test_a_search_ignores_accents_case_and_the_words_between(world, text, found):
    names = {"a": "São João", "b": "Zebra Quintal & Filhos", "c": "Søren d’Água"}
    for account, name in names.items():
        await world.account(account, name=name)
    page = await (await operator(world)).text("accounts", q=text)
    assert re.findall(r'account\?id=(\w+)"', page) == found


async def test_saving_the_name_keeps_a_policy_that_someone_else_chose(world):
    await world.account(policy="strict")
    console = await operator(world)
    form = hidden_fields(await console.get("account", id="acme")) | {"envelope": "data"}
    await world.account(policy="simple", envelope="none")
    await console.post(PAGE, **form, name="Mine", policy="strict")
    saved = await world.get()
    assert (saved["name"], saved["policy"], saved["envelope"]) == ("Mine", "simple", "none")
    conflict = await console.post(PAGE, **form, name="Mine", policy="standard")
    assert conflict.status_code == 409 and "Policy simple" in prose(conflict)


async def test_a_move_to_a_tighter_policy_says_what_follows_before_it_is_made(world):
    await world.account(policy="standard")
    await world.endpoint(event_types=["other"])
    await world.act(await world.endpoint(), "pause")
    await world.publish_many(3)
    console, form = await operator(world), {"policy": "small", "envelope": "data"}
    said = prose(await console.post(PAGE, **form))
    for warning in (
        "3 deliveries are waiting, and the new limit is 2",
        "limit of 3 a day",
        "has 2 endpoints, and the new limit is 1",
        "The envelope stays data",
    ):
        assert warning in said
    other = await console.post(PAGE, policy="small", envelope="none", confirmed="small data")
    assert "envelope none in place of data" in other.text
    assert (await world.get())["policy"] == "standard"

    await console.post(PAGE, **form, confirmed="small data")
    saved = await world.get()
    assert (saved["policy"], saved["envelope"], saved["usage"]["backlog"]) == ("small", "data", 3)
    assert await world.ending(await world.deliver()) == "backlog_limit"


async def test_each_policy_is_summed_up_and_the_one_for_notices_is_not_offered(world):
    await world.account()
    console = await operator(world)
    for page in (await console.get("account", id="acme"), await console.get("accounts/new")):
        assert offered(page) == ["standard", "strict", "simple", "small"]
        assert "strict Attempts: 7, within 24 hours Backlog: 2,000" in prose(page)
    assert "notices" in offered(await console.post("accounts/new", id="pombo:notices"))


async def test_a_new_account_gets_its_policys_envelope_unless_another_is_chosen(world):
    console = await operator(world)
    for account, typed, saved in (("a", "", "payload"), ("b", "none", "none")):
        await console.post("accounts/new", id=account, policy="simple", envelope=typed)
        assert (await world.get(f"/v1/accounts/{account}"))["envelope"] == saved


async def test_a_refused_change_keeps_what_was_typed(world):
    await world.account()
    page = await (await operator(world)).post(PAGE, name="x" * 300, policy="simple")
    assert page.status_code == 422 and "x" * 300 in page.text and '"simple" checked' in page.text
