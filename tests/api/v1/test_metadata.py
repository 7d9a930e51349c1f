"""What a platform keeps in Pombo for its own use: metadata, and its ids for endpoints."""

from tests.support.world import URL, A, path_of, refusal

NOTES = {"plan": "pro", "": "", "ação\0": "<b>"}


async def test_metadata_is_kept_until_it_is_replaced(world):
    await world.account(metadata=NOTES, policy="standard")
    endpoint = await world.endpoint(metadata=NOTES)
    await world.deliver()
    await world.restart()
    assert (await world.account(name="Acme"))["metadata"] == NOTES
    assert (await world.edit(endpoint, description="Billing"))["metadata"] == NOTES
    for metadata in ({"plan": "free"}, {}):
        await world.account(metadata=metadata)
        await world.edit(endpoint, metadata=metadata)
        assert (await world.get())["metadata"] == metadata
        assert (await world.get(path_of(endpoint)))["metadata"] == metadata


async def test_metadata_is_text_of_4096_bytes_at_most(world):
    largest = {"k": "é" * 2044}
    await world.account(metadata=largest)
    endpoint = await world.endpoint(metadata=largest)
    for metadata in ({"kk": largest["k"]}, {"k": 1}):
        for method, path, more in [
            ("PUT", A, {}),
            ("POST", f"{A}/endpoints", {"url": URL}),
            ("PATCH", path_of(endpoint), {}),
        ]:
            answer = await world.api.request(method, path, json={"metadata": metadata} | more)
            assert answer.status_code == 422 and answer.json()["detail"].startswith("`metadata")


async def test_deleting_an_account_erases_its_metadata_at_once(world):
    await world.account(metadata=NOTES)
    await world.call("DELETE", A)
    assert await world.sql("SELECT metadata FROM accounts") == [(None,)]


async def test_an_endpoint_is_found_by_its_external_id(world):
    name, made = "a/b ?&".ljust(256, "é"), []
    for account in ("acme", "globex"):
        await world.account(account)
        made.append((await world.endpoint(account=account, external_id=name))["id"])
        await world.endpoint(account=account)

    async def found(path, external_id):
        return [each["id"] for each in await world.pages(path, external_id=external_id)]

    assert await found("/endpoints", name) == made[:1]
    assert await found("/v1/endpoints", name) == made[::-1]
    assert await found("/endpoints", "a") == await found("/v1/endpoints", "a") == []


async def test_an_external_id_can_be_changed_to_one_that_is_free(world):
    await world.account()
    first, second = [await world.endpoint(external_id=name) for name in "12"]
    assert (await world.edit(first, external_id="1"))["external_id"] == "1"
    taken = await world.api.patch(path_of(second), json={"external_id": "1"})
    assert refusal(taken) == (409, "external_id_conflict")
    await world.edit(first, external_id=None)
    assert (await world.edit(second, external_id="1"))["external_id"] == "1"
