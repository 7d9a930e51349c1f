"""Today's code opens what each release stored, and carries on with its work."""

import json
import shutil
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

import pytest

from pombo.domain.times import HOUR
from pombo.server.front import create_front
from pombo.store import StoreError
from tests.portal.visitor import Visitor
from tests.releases import shown
from tests.support.world import Clock, World

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/pombo.db"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture
def then(release, database, tmp_path, request):
    """Restores the release's database, and gives what that release recorded about it."""
    if database:
        server = request.getfixturevalue("postgres")
        dump = shutil.copy(release / "postgres.sql", server.directory)
        server.run("psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-d", database, "-f", dump)
    else:
        shutil.copy(release / "pombo.db", tmp_path)
    return json.loads((release / ("postgres.json" if database else "sqlite.json")).read_text())


@pytest.fixture
async def world(then, database, tmp_path):
    options = {"app": create_front, "clock": Clock(then["now"]), **then["settings"]}
    async with World(tmp_path, database, **options) as world:
        yield world
        await world.check()


def without_additions(now, then):
    """`now`, less the fields that `then` did not have."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: without_additions(now[name], then[name]) for name in now if name in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_additions, now, then))
    return now


def test_released_migrations_are_unchanged(release):
    for line in (release / "migrations.sha256").read_text().splitlines():
        digest, name = line.split()
        script = files("pombo.store") / "migrations" / name
        assert sha256(script.read_bytes()).hexdigest() == digest, name


async def test_the_api_shows_what_it_showed(world, then):
    await world.check()
    for path, answer in then["api"].items():
        assert without_additions(await shown.answer(world, path), answer) == answer, path


async def test_every_row_is_kept(world, then):
    """A start wakes the accounts and updates the facts, and notices have left the outbox."""
    for table, stored in then["tables"].items():
        names, before = stored["columns"], stored["rows"]
        if table == "accounts":
            kept = [at for at, name in enumerate(names) if name != "wake_at"]
            names = [names[at] for at in kept]
            before = sorted(json.dumps([json.loads(row)[at] for at in kept]) for row in before)
        elif table == "outbox":
            before = [row for row in before if "pombo:notices" not in row]
        if table != "facts":
            assert await shown.rows(world, table, names) == before, table


async def test_pending_work_is_delivered(world, then):
    await world.advance(HOUR)
    deliveries = [path for path in then["api"] if path.rpartition("/")[2] in then["pending"]]
    assert [(await world.get(path))["state"] for path in deliveries] == ["delivered"] * 5
    in_order = [sent.request.event_id for sent in world.sender.to("https://ordered.test/hook")]
    assert in_order == sorted(in_order)

    [from_outbox] = [sent.request for sent in world.sender.to("https://signed.test/hook")]
    assert b'"from": "outbox"' in from_outbox.body
    assert from_outbox.secrets == then["secrets"]
    assert from_outbox.headers == {"X-Token": "a-token-of-theirs"}
    assert from_outbox.extra_signature == (world.settings.signatures["legacy"], "the-old-key")

    notices = [sent.request.body for sent in world.sender.to("https://notices.test/hook")]
    assert any(b'"endpoint.paused"' in body for body in notices)
    for name in ("cut", "moved", "removed", "deleted"):
        assert world.sender.to(f"https://{name}.test/hook") == []


async def test_keys_links_sessions_and_idempotency_keys_still_work(world, then):
    reader = {"Authorization": f"Bearer {then['key']}"}
    assert (await world.api.get("/v1/accounts", headers=reader)).status_code == 200
    await Visitor(world).enter(then["link"])
    for home, cookies in then["sessions"].items():
        visitor = Visitor(world)
        visitor.http.cookies.update(cookies)
        page = await visitor.http.get(home)
        assert (page.status_code, page.url.path) == (200, home)
    repeat = await world.publish(idempotency_key="first")
    assert f"/v1/accounts/acme/events/{repeat['id']}" in then["api"]


async def test_a_scheme_that_the_release_stored_must_still_be_defined(then, database, tmp_path):
    with pytest.raises(StoreError, match=r"signatures\.legacy"):
        await World(tmp_path, database).open()


async def test_every_filter_finds_the_events_that_the_release_stored(world, then):
    """New events follow them, so that they are not simply the newest."""
    await world.publish_many(70)
    stored = {path: answer for path, answer in then["api"].items() if "/events/" in path}
    assert any(event["idempotency_key"] for event in stored.values())
    for path, event in stored.items():
        queries = [{name: event[name]} for name in ("type", "environment", "idempotency_key")]
        queries += [{"type": event["type"][:3] + "*"}, {"contains": event["body"][:200]}]
        for query in [*queries, {"q": event["id"]}]:
            if all(query.values()):
                found = await world.pages(path.rpartition("/")[0], **query)
                assert event["id"] in [each["id"] for each in found], query
        story = await world.get(f"{path}/story")
        told = [each["id"] for endpoint in story["endpoints"] for each in endpoint["deliveries"]]
        assert sorted(told) == sorted(each["id"] for each in event["deliveries"])
        assert event["id"] in (await world.api.get(path.split("/events/")[0] + "/export")).text
