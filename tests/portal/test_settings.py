"""Channels, rates, key types and metadata in the portal and the console."""

import pytest

from tests.portal.visitor import customer, hidden_fields, operator, prose
from tests.support.world import URL, path_of, sqlite_only

pytestmark = sqlite_only


async def test_a_customer_sets_and_clears_channels_and_a_rate(world):
    await world.account(policy="standard", rate_per_second=7)
    visitor = await customer(world)
    typed = {"channels": "us, eu", "rate_per_second": " 20 ", "key_type": "ed25519"}
    page = prose(await visitor.post("endpoints/new", url=URL, **typed))
    assert "Channels eu us" in page and "20 a second" in page and "Public key" in page
    [endpoint] = await world.pages("/endpoints")
    assert (endpoint["channels"], endpoint["rate_per_second"]) == (["eu", "us"], 20)

    edit = f"endpoints/{endpoint['id']}/edit"
    page = await visitor.post(edit, url=URL, **hidden_fields(await visitor.get(edit)))
    assert "Channels" not in prose(page) and "7 a second" in prose(page)
    endpoint = await world.get(path_of(endpoint))
    assert (endpoint["channels"], endpoint["rate_per_second"]) == (None, None)


@pytest.mark.parametrize(
    ("field", "typed", "words"),
    [
        ("channels", "é", "up to 10 channels"),
        *[("rate_per_second", text, "from 1 to 100,000") for text in ("0", "1.5", "²", "9" * 5000)],
    ],
    ids=lambda value: value[:15],
)
async def test_a_bad_value_is_explained_and_kept(world, field, typed, words):
    await world.account()
    page = await (await customer(world)).post("endpoints/new", url=URL, **{field: typed})
    assert page.status_code == 422 and words in prose(page) and f'value="{typed}"' in page.text


async def test_a_rotation_can_change_the_type_of_key(world):
    await world.account()
    endpoint, visitor = await world.endpoint(), await customer(world)
    await visitor.post(f"endpoints/{endpoint['id']}/rotate", key_type="ed25519")
    assert 'value="ed25519" selected' in await visitor.text(f"endpoints/{endpoint['id']}/rotate")
    public = (await world.get(f"{path_of(endpoint)}/secret"))["secret"]
    assert public in prose(await visitor.post(f"endpoints/{endpoint['id']}/secret"))


async def test_metadata_is_for_the_operator_alone(world):
    await world.account(metadata={"risk": "CANARY-1"})
    endpoint = await world.endpoint(metadata={"owner": "CANARY-2"}, external_id="old-17")
    page = await (await operator(world)).text("account", id="acme")
    assert all(text in page for text in ("CANARY-1", "CANARY-2", "old-17"))
    visitor, here = await customer(world), f"endpoints/{endpoint['id']}"
    for path in ("", here, f"{here}/edit", "help"):
        assert "CANARY" not in await visitor.text(path)
    await visitor.post(f"{here}/edit", url=URL, description="Billing")
    assert (await world.get(path_of(endpoint)))["metadata"] == {"owner": "CANARY-2"}


async def test_the_operator_sets_and_clears_an_accounts_settings(world):
    await world.account()
    console = await operator(world)

    async def save(**typed):
        page = await console.post("account?id=acme", **typed)
        now = await world.get()
        return page.status_code, now["rate_per_second"], now["svix_headers"], now["metadata"]

    typed = {"rate_per_second": "5", "svix_headers": "yes", "metadata": '{"a": "b"}'}
    assert await save(**typed) == (200, 5, True, {"a": "b"})
    assert await save(metadata="a=b") == (422, 5, True, {"a": "b"})
    assert await save(metadata='{"a": 1}') == (422, 5, True, {"a": "b"})
    assert await save() == (200, None, False, {})


async def test_the_console_finds_an_account_by_an_endpoints_external_id(world):
    for account in ("acme", "globex", "17"):
        await world.account(account, name=f"{account} Ltd")
    for account in ("globex", "17"):
        await world.endpoint(account=account, external_id="17")
    page = prose(await (await operator(world)).get("accounts", q="17"))
    assert [page.count(f"{name} Ltd") for name in ("acme", "globex", "17")] == [0, 1, 1]
