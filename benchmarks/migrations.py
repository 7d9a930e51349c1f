"""Times `pombo db migrate` on a database of version 0.1.0 that has a million deliveries.

It starts from the tests' copy of such a database, and repeats one of its delivered events.
"""

import asyncio
import json
import shutil
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import click

from benchmarks import filling
from tests.support.postgres import Postgres
from tests.support.service import Process
from tests.support.world import SECRET_KEY

_RELEASE = Path(__file__).parents[1] / "tests/releases/0.1.0"
_ID = "'evt_0' || (1000000000000000000 + n)"
# What each table's copies have in place of the original's columns. `n` is the copy's number.
_COPIES = {
    "events": f"{_ID}, account, type, environment, envelope, occurred_at, n, NULL, NULL",
    "deliveries": f"""{_ID}, 0, endpoint_id, event_type, trigger, size, generation, n, n, state,
        reason, n, n, n, attempt_count, slots_used, interruptions""",
    "attempts": f"{_ID}, 0, 1, account, n, n, duration_us, status_code, error, excerpt",
}


async def _fill(data_dir, url, count):
    async with filling.opened(data_dir, url) as database:
        for table, columns in _COPIES.items():
            ended = "WHERE state = 'delivered'" if table == "deliveries" else ""
            await database.run(f"""INSERT INTO {table} {filling.numbers(count, first=1)}
                SELECT {columns} FROM numbers, (SELECT * FROM {table} {ended} LIMIT 1) AS one""")
        await database.settle()


def _restore(stack, data_dir, on):
    """Gives the URL, for PostgreSQL."""
    if on == "sqlite":
        shutil.copy(_RELEASE / "pombo.db", data_dir)
        return None
    server = stack.enter_context(Postgres())
    dump = shutil.copy(_RELEASE / "postgres.sql", server.directory)
    server.run("psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-d", server.url(), "-f", dump)
    return server.url()


@click.command()
@click.option("--on", type=click.Choice(["sqlite", "postgres"]), default="sqlite")
@click.option("--deliveries", default=1_000_000, show_default=True)
def main(on, deliveries):
    with ExitStack() as stack:
        data_dir = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = _restore(stack, data_dir, on)
        asyncio.run(_fill(data_dir, url, deliveries))
        settings = json.loads((_RELEASE / f"{on}.json").read_text())["settings"]
        settings |= {"secret_key": SECRET_KEY, "database": url or ""}
        env = {
            f"POMBO_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
            for name, value in settings.items()
        }
        began = time.perf_counter()
        with Process("db", "migrate", "--data-dir", data_dir, env=env) as process:
            if process.wait():
                raise click.ClickException(process.output)
        click.echo(f"{on}: {time.perf_counter() - began:.1f} s, with the start of the command")


main()
