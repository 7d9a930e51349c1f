import asyncio
import stat

import apsw
import pytest
from click.testing import CliRunner

from pombo.cli import main
from pombo.domain.times import DAY, MINUTE
from pombo.store import StoreError
from tests.support.world import SECRET_KEY, World

NEW_KEY = "the-next-secret-key-of-the-tests-0123"


async def db(*arguments, **variables):
    """The exit code and the output."""
    env = {f"POMBO_{name.upper()}": value for name, value in variables.items()}
    result = await asyncio.to_thread(
        CliRunner().invoke, main, ["db", *map(str, arguments)], env=env, catch_exceptions=False
    )
    return result.exit_code, result.output


async def fill(world):
    """Gives an endpoint, and its delivery that waits for a retry."""
    await world.account(policy="simple")
    endpoint = await world.endpoint()
    world.sender.script(200, 503)
    await world.deliver()
    return endpoint, await world.deliver(idempotency_key="second")


@pytest.fixture
async def data(tmp_path):
    """The directory of a stopped server, with its key in it."""
    async with World(tmp_path / "data") as world:
        await fill(world)
    (tmp_path / "data/secret_key").write_text(SECRET_KEY)
    return tmp_path / "data"


def change(data, sql):
    connection = apsw.Connection(str(data / "pombo.db"))
    connection.execute(sql).fetchall()
    connection.close()


async def test_check_runs_beside_a_server(world, tmp_path, database):
    await fill(world)
    found = await db("check", "--data-dir", tmp_path, database=database, secret_key=SECRET_KEY)
    assert found == (0, "No problems found.\n")


async def test_check_fails_on_a_wrong_counter(data):
    change(data, "UPDATE accounts SET backlog = 9")
    code, output = await db("check", "--data-dir", data)
    assert code == 1
    assert "account acme: its backlog is 9" in output


async def test_check_fails_on_a_damaged_file(data):
    with (data / "pombo.db").open("r+b") as file:
        file.seek(-8192, 2)
        file.write(b"\xff" * 8192)
    code, output = await db("check", "--data-dir", data)
    assert code == 1
    assert "No problems" not in output


@pytest.mark.parametrize("command", [["check"], ["backup", "x"], ["rekey"]])
async def test_a_missing_database_is_not_created(tmp_path, command):
    code, output = await db(*command, "--data-dir", tmp_path / "none")
    assert (code, list(tmp_path.iterdir())) == (1, [])
    assert "There is no database" in output


async def test_check_names_an_empty_postgresql_database(postgres_url):
    code, output = await db("check", database=postgres_url, secret_key=SECRET_KEY)
    assert code == 1
    assert "cannot be read as Pombo's database" in output


async def test_a_backup_made_while_serving_can_be_served(tmp_path):
    backup = tmp_path / "restored/pombo.db"
    backup.parent.mkdir()
    async with World(tmp_path / "data") as world:
        _, pending = await fill(world)
        code, output = await db("backup", backup, "--data-dir", tmp_path / "data")
        await world.deliver()
    assert (code, list(backup.parent.iterdir())) == (0, [backup])
    assert "secret_key" in output
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    async with World(backup.parent) as restored:
        await restored.advance(2 * MINUTE)
        assert await restored.ending(pending) == "delivered"
        assert await restored.count("events") == 2


async def test_a_backup_overwrites_nothing(data):
    code, output = await db("backup", data / "secret_key", "--data-dir", data)
    assert (code, (data / "secret_key").read_text()) == (1, SECRET_KEY)
    assert "exists already" in output


async def test_a_backup_is_in_the_audit_log(tmp_path):
    async with World(tmp_path) as world:
        assert (await db("backup", tmp_path / "backup.db", "--data-dir", tmp_path))[0] == 0
        world.clock.now = 0  # The command reads the real clock, which is before the world's.
        [entry] = await world.pages("/v1/audit")
        assert (entry["action"], entry["via"]) == ("database.backed_up", "command")


async def test_a_copy_has_every_row_and_carries_on(tmp_path, postgres_url):
    async with World(tmp_path) as source:
        endpoint, pending = await fill(source)
        await source.account("gone")
        await source.call("DELETE", "/v1/accounts/gone")
        await source.purge()
        tables = await source.sql(
            "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        )
        rows = {table: await source.sql(f"SELECT * FROM {table}") for (table,) in tables}
    code, output = await db("copy", postgres_url, "--data-dir", tmp_path)
    assert code == 0
    assert f"Copied {sum(map(len, rows.values()))} rows" in output

    async with World(tmp_path, postgres_url) as target:
        [copied] = await target.sql("SELECT * FROM audit WHERE action = 'database.copied'")
        rows["audit"].append(copied)
        for table, expected in rows.items():
            assert set(await target.sql(f"SELECT * FROM {table}")) == set(expected)
        await target.advance(2 * MINUTE)
        assert await target.ending(pending) == "delivered"
        assert target.sender.sent[0].request.secrets == [endpoint["secret"]]
        await target.account("next")
        assert await target.sql("SELECT key FROM accounts WHERE id = 'next'") == [(3,)]
        await target.advance(DAY)
        await target.check()


async def test_a_copy_refuses_a_served_source_and_a_used_target(data, postgres_url):
    async with World(data):
        assert "in use" in (await db("copy", postgres_url, "--data-dir", data))[1]
    assert (await db("copy", "--data-dir", data, database=postgres_url))[0] == 0
    code, output = await db("copy", postgres_url, "--data-dir", data)
    assert code == 1
    assert "already has tables" in output


async def test_a_copy_that_fails_leaves_nothing(data, postgres, postgres_url):
    change(
        data, "INSERT INTO outbox (account, type, data, occurred_at) VALUES ('a', 't', '1', '?')"
    )
    code, output = await db("copy", postgres_url, "--data-dir", data)
    assert code == 1
    assert "Nothing was copied: table outbox" in output
    assert postgres.sql("SELECT to_regnamespace('pombo')", postgres_url) == ""
    change(data, "UPDATE outbox SET occurred_at = '2030-01-01T00:00:00Z'")
    assert (await db("copy", postgres_url, "--data-dir", data))[0] == 0


async def test_after_rekey_only_the_new_key_opens_the_data(tmp_path, database):
    async with World(tmp_path, database) as world:
        endpoint, _ = await fill(world)
    where = {"data_dir": str(tmp_path), "database": database}
    assert "POMBO_NEW_SECRET_KEY" in (await db("rekey", **where, secret_key=SECRET_KEY))[1]
    wrong = await db("rekey", **where, secret_key="w" * 32, new_secret_key=NEW_KEY)
    assert "not the one" in wrong[1]
    assert (await db("rekey", **where, secret_key=SECRET_KEY, new_secret_key=NEW_KEY))[0] == 0
    with pytest.raises(StoreError, match="not the one"):
        await World(tmp_path, database).open()
    async with World(tmp_path, database, secret_key=NEW_KEY) as world:
        await world.advance(2 * MINUTE)
        assert world.sender.sent[0].request.secrets == [endpoint["secret"]]


@pytest.mark.parametrize(
    "step", ["pombo.store.vault.Vault.open", "pombo.config.keys.adopt_secret_key"]
)
async def test_an_interrupted_rekey_is_finished_by_running_it_again(data, monkeypatch, step):
    def fail(*_):
        raise OSError("interrupted")

    with monkeypatch.context() as patch:
        patch.setattr(step, fail)
        assert (await db("rekey", "--data-dir", data))[0] == 1
    assert (await db("rekey", "--data-dir", data))[0] == 0
    assert (await db("check", "--data-dir", data))[0] == 0
    assert (data / "secret_key").read_text().strip() != SECRET_KEY
    assert [kept.read_text() for kept in data.glob("secret_key.*")] == [SECRET_KEY]


async def test_repair_mends_a_ledger_beside_a_server(world, tmp_path, database):
    _, waiting = await fill(world)
    async with world.engine.store.write() as tx:
        await tx.run_script("UPDATE accounts SET ledger = 'not JSON'")
    found = await db("repair", "--data-dir", tmp_path, database=database, secret_key=SECRET_KEY)
    assert found == (
        0,
        "account acme: rebuilt its ledger, with a backlog of 1\nNo problems found.\n",
    )
    await world.advance(MINUTE)
    assert await world.ending(waiting) == "delivered"


async def test_repair_removes_nothing_with_the_wrong_key(data):
    code, output = await db("repair", "--remove-unreadable", "--data-dir", data, secret_key=NEW_KEY)
    assert (code, "The secret key is not the one" in output) == (1, True)
    assert await db("check", "--data-dir", data) == (0, "No problems found.\n")


async def test_repair_fails_on_what_it_cannot_mend(data):
    change(data, "UPDATE accounts SET policy = 'other'")
    code, output = await db("repair", "--data-dir", data)
    assert (code, "left as it is, because its policy, other, is not" in output) == (1, True)
