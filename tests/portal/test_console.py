import subprocess
import sys

from pombo.domain.outcome import Outcome
from pombo.domain.times import MINUTE
from pombo.operations.pages import console_queries
from pombo.operations.paging import Paging
from pombo.telemetry.chart_totals import ChartTotals
from tests.portal.scene import stage
from tests.portal.visitor import Visitor, operator
from tests.support.outbox import REJECTS, insert, postgres_only


async def test_totals_count_events_attempts_and_bulk_endings(world):
    totals = ChartTotals(world.engine.store, world.engine.counters)
    await totals.flush()
    assert await world.count("totals") == 0
    await world.account()
    endpoint = await world.endpoint()
    await world.publish()
    await totals.flush()
    await world.act(endpoint, "pause")
    await world.publish_many(4)
    await totals.flush()
    await world.advance(MINUTE)
    world.sender.script(410)
    await world.act(endpoint, "activate")
    await totals.flush()

    found = await console_queries.get_overview(world.engine, MINUTE, 2)
    assert found.series["events"] == [5, 0]
    assert found.series["attempts_succeeded"] == [1, 0]
    assert found.series["attempts_failed"] == [0, 1]
    assert found.series["backlog"] == [4, 0]
    assert found.failures == [("endpoint_disabled", 3), ("rejected", 1)]


async def test_search_finds_ids_and_names_a_window_at_a_time(world, monkeypatch):
    monkeypatch.setattr(console_queries, "_SEARCHED", 3)
    names = {"sao": None, "a": "Ótica São João", "b": "Padaria", "sao-2": None, "c": "ÓTICA Sul"}
    for account, name in names.items():
        await world.account(account, name=name)

    async def search(text):
        found, paging = [], Paging(limit=1)
        while True:
            page = await console_queries.search_accounts(world.engine, text, paging)
            found += [account.id for account in page.data]
            if not page.next_cursor:
                return found
            paging.cursor = page.next_cursor

    assert await search("ótica") == ["c", "a"]
    assert await search("sao") == ["sao", "sao-2", "a"]
    assert await search("") == list(names)[::-1]
    assert await search("%\0") == []


async def test_an_account_is_created_given_a_policy_and_opened(world):
    console = await operator(world)
    await console.post("accounts/new", id="acme", name="Acme", policy="strict")
    taken = await console.post("accounts/new", id="acme", name="Other", policy="simple")
    bad = await console.post("accounts/new", id="a b", policy="simple")
    assert (taken.status_code, bad.status_code) == (409, 422)
    assert (await world.get())["name"] == "Acme"
    await console.post("account?id=acme", name="Acme", policy="simple")
    assert (await world.get())["policy"] == "simple"
    opened = await console.post("portal", id="acme", read_only="1")
    assert "Read-only" in await (await Visitor(world).enter(opened.url)).text()


async def test_events_are_looked_up_and_outbox_rows_discarded(world):
    _, paths = await stage(world)
    console = await operator(world)
    assert "in_1042" in await console.text(paths["event"])
    assert (await console.get("events", id="evt_" + "0" * 28)).status_code == 404
    assert "could not be published" in await console.text()
    assert "No such account" in await console.text("outbox")
    assert "Discard this row?" in (await console.post("outbox", discard="99")).text
    assert await world.count("outbox_rejects") == 1
    assert "No rows have been set aside" in (await console.post("outbox", confirmed="99")).text


@postgres_only
async def test_an_outbox_row_is_retried_once_its_cause_is_mended(world, connect):
    await insert(await connect(), account="late")
    await world.settle()
    console, [row] = await operator(world), await world.pages(REJECTS)
    refused = await console.post("outbox", retry=row["id"])
    assert refused.status_code == 404 and f'name="retry" value="{row["id"]}"' in refused.text
    await world.account("late")
    assert "The row was published" in (await console.post("outbox", retry=row["id"])).text
    assert len(await world.pages("/v1/accounts/late/events")) == 1


async def test_an_event_shows_why_its_latest_attempt_failed(world):
    await world.account()
    await world.endpoint()
    world.sender.script(Outcome(error="tls_error", cause="certificate_expired"))
    delivery, console = await world.deliver(), await operator(world)
    assert "has expired" in await console.text("events", id=delivery["event_id"])
    assert "expirou" in await console.text("events", id=delivery["event_id"], lang="pt-BR")


def test_a_node_loads_no_templating_until_a_page_is_opened():
    code = "import sys, pombo.server.node; sys.exit(bool({'jinja2', 'babel'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
