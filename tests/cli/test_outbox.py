"""`pombo outbox`, on a server of its own because only PostgreSQL has an outbox."""

from tests.cli.conftest import Terminal
from tests.support.service import Service
from tests.support.using import eventually


def test_retry_publishes_the_rows_that_are_mended_and_names_the_rest(postgres, postgres_url):
    with Service(database=postgres_url) as service:
        run = Terminal(service.data_dir)
        run.env |= {"POMBO_URL": service.url, "POMBO_API_KEY": service.api_key}
        assert "No rows" in run("outbox", "retry", "--all").stderr
        postgres.sql(
            """INSERT INTO pombo.outbox (account, type, data)
            VALUES ('late', 'first', '1'), ('late', 'bad', '{'), ('late', 'second', '2')""",
            postgres_url,
        )
        *_, first = eventually(lambda: run.json("outbox", "rejects"))
        assert "1 of 1" in run("outbox", "retry", first["id"], exits=1).stderr

        run("accounts", "put", "late")
        events = run.json("outbox", "retry", "--all", exits=1)
        assert [event["type"] for event in events] == ["first", "second"]
        [left] = run.json("outbox", "rejects")
        refused = run("outbox", "retry", left["id"], first["id"], exits=1).stderr
        assert f"{left['id']}: {left['detail']}" in refused
        assert "2 of 2" in refused

        run("outbox", "discard", left["id"])
        assert run.json("outbox", "rejects") == []


def test_retry_needs_either_ids_or_all(run):
    for arguments in [(), (1, "--all")]:
        assert "ids, or --all" in run("outbox", "retry", *arguments, exits=2).stderr
