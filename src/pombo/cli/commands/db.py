"""`pombo db`: commands that work on the database itself, not through a server."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import wraps
from pathlib import Path
from typing import Any

import apsw
import click
from msgspec.structs import replace

from pombo.cli.output import progress, warn
from pombo.cli.text import printable
from pombo.config import ConfigError, Settings, keys, load_settings
from pombo.config.settings import MIN_KEY_CHARS
from pombo.store import Store, StoreError, Unavailable
from pombo.store.access import audit
from pombo.store.migrate import migrate as migrate_store
from pombo.store.migrate import require_current
from pombo.store.sqlite import whole_file

_NEW_KEY = "POMBO_NEW_SECRET_KEY"


@click.group()
def db() -> None:
    """Check, repair, migrate, back up or move the database, or change its key.

    These commands read the same flags, variables and file as `pombo serve`.
    """


def _with_settings(command: Callable[..., Coroutine[Any, Any, None]]) -> Callable[..., None]:
    @click.option("--data-dir", metavar="DIR", help="For SQLite and keys.  [default: ./pombo-data]")
    @click.option("--database", metavar="URL", help="A postgresql:// URL.")
    @click.option("--config", metavar="FILE", help="A TOML file of settings.")
    @wraps(command)
    def run(data_dir: str | None, database: str | None, config: str | None, **own: Any) -> None:
        flags = {"data_dir": data_dir, "database": database}
        try:
            asyncio.run(command(load_settings(flags, config, os.environ), **own))
        except (ConfigError, StoreError, OSError) as error:
            raise click.ClickException(printable(str(error))) from None
        except Unavailable as error:
            raise click.ClickException(printable(f"The database is unavailable: {error}")) from None

    return run


def _say(text: str) -> None:
    click.echo(printable(text))


def _sqlite_path(settings: Settings) -> Path:
    path = Path(settings.data_dir) / "pombo.db"
    if not path.is_file():
        raise StoreError(f"There is no database at {path}. Name its directory with --data-dir.")
    return path


@asynccontextmanager
async def _opened(settings: Settings, beside_server: bool = False) -> AsyncIterator[Store]:
    """Open a database that already exists and has this version's format."""
    from psycopg.errors import InsufficientPrivilege, UndefinedTable

    from pombo.store.postgres.driver import PostgresStore
    from pombo.store.sqlite.driver import SqliteStore

    store: Store
    if settings.database:
        store = await PostgresStore.open(settings.database)
    else:
        store = SqliteStore.open(_sqlite_path(settings), claim=not beside_server)
    try:
        await require_current(store)
        yield store
    except (UndefinedTable, InsufficientPrivilege, apsw.Error) as error:
        why = str(error).partition("\n")[0]
        raise StoreError(f"{store.name} cannot be read as Pombo's database: {why}") from None
    finally:
        await store.close()


def _secret_key(settings: Settings) -> str:
    if settings.secret_key:
        return settings.secret_key
    if settings.database:
        raise ConfigError("With PostgreSQL, set POMBO_SECRET_KEY to the key that the nodes have.")
    return keys.stored_key(Path(settings.data_dir) / "secret_key")


def _remind_of_key(settings: Settings) -> str:
    key_file = Path(settings.data_dir) / "secret_key"
    return "the secret key that you set" if settings.secret_key else f"the secret key in {key_file}"


@db.command()
@_with_settings
async def check(settings: Settings) -> None:
    """Check the file and every counter. Safe while serving; exits with 1 on a problem."""
    from pombo.engine import consistency

    found = [] if settings.database else whole_file.damage(_sqlite_path(settings))
    if not found:
        async with _opened(settings, beside_server=True) as store:
            found = await consistency.problems(store, await _with_secret_key(store, settings))
    _report(found)


@db.command()
@click.option(
    "--remove-unreadable",
    is_flag=True,
    help="Also remove endpoints that cannot be decrypted, and cancel their deliveries.",
)
@_with_settings
async def repair(settings: Settings, remove_unreadable: bool) -> None:
    """Rebuild damaged accounts' counters from their rows, then check. Safe while serving."""
    from pombo.engine import consistency, repairing

    if not settings.database and (damage := whole_file.damage(_sqlite_path(settings))):
        raise StoreError(f"The file itself is damaged, so restore a backup: {damage[0]}")
    async with _opened(settings, beside_server=True) as store:
        settings = await _with_secret_key(store, settings)
        async for line in repairing.repair(store, settings, remove_unreadable):
            _say(line)
        _report(await consistency.problems(store, settings))


async def _with_secret_key(store: Store, settings: Settings) -> Settings:
    """Settings with the secret key. A wrong key is refused: every endpoint would look damaged."""
    from pombo.store.vault import Vault

    key = _secret_key(settings)
    async with store.read() as tx:
        await Vault(key, settings.old_secret_key).require(tx, store.name)
    return replace(settings, secret_key=key)


def _report(problems: list[str]) -> None:
    for problem in problems:
        _say(problem)
    if problems:
        raise click.ClickException(f"Problems found: {len(problems)}.")
    _say("No problems found.")


@db.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@_with_settings
async def backup(settings: Settings, file: Path) -> None:
    """Write the SQLite database to a new FILE. Safe while serving."""
    if settings.database:
        raise StoreError("This backs up SQLite. For PostgreSQL, use pg_dump --schema=pombo.")
    whole_file.back_up(_sqlite_path(settings), file)
    _say(f"Wrote {file}. To restore it you also need {_remind_of_key(settings)}.")
    try:
        async with _opened(settings, beside_server=True) as store, store.write() as tx:
            await audit.record(tx, "database.backed_up")
    except (StoreError, Unavailable) as error:  # A full disk or an older format must not stop it.
        warn(f"The backup is not in the audit log: {error}")


@db.command()
@click.argument("url", required=False)
@_with_settings
async def copy(settings: Settings, url: str | None) -> None:
    """Copy the SQLite database to PostgreSQL, at URL or POMBO_DATABASE. Stop the server first."""
    from pombo.store.admin import copying
    from pombo.store.postgres.driver import PostgresStore

    if not (url := url or settings.database):
        raise click.UsageError("Give the postgresql:// URL to copy to.")
    # Holding the SQLite database open keeps a server from starting on it during the copy.
    async with _opened(replace(settings, database=None)):
        target = await PostgresStore.open(url)
        try:
            with whole_file.reading(_sqlite_path(settings)) as source, source:
                total = copying.count_rows(source)
                with progress("Copying", total) as advance:
                    await copying.copy(source, target, advance)
            async with target.write() as tx:
                await audit.record(tx, "database.copied")
        finally:
            await target.close()
    _say(f"Copied {total} rows to {target.name}.")
    _say(f"Start its nodes with POMBO_API_KEY, and {_remind_of_key(settings)} as POMBO_SECRET_KEY.")
    _say("Do not serve the SQLite file again: both would send what is pending.")


@db.command()
@_with_settings
async def migrate(settings: Settings) -> None:
    """Create the tables, or bring them up to date, as `pombo serve` does when it starts.

    If the secret key is set, it and the policies are checked too, and a fault changes nothing.
    """
    from pombo.engine import startup
    from pombo.store.vault import Vault

    if not settings.database:
        settings = keys.with_keys(settings)
    store = await startup.open_store(settings)
    try:
        if settings.secret_key:
            vault = Vault(settings.secret_key, settings.old_secret_key)
            await startup.upgrade(store, settings, vault)
        else:
            await migrate_store(store)
    finally:
        await store.close()
    _say(f"{store.name} is up to date.")


@db.command()
@_with_settings
async def rekey(settings: Settings) -> None:
    """Encrypt everything with a new secret key. If this is interrupted, run it again.

    With POMBO_OLD_SECRET_KEY set, it changes from that to POMBO_SECRET_KEY, beside running nodes
    that have both.

    Otherwise stop the servers first. It changes to POMBO_NEW_SECRET_KEY or, if the key is kept in
    the data directory and that is not set, to one that it generates there.
    """
    from pombo.store.admin import rekeying
    from pombo.store.vault import Vault

    new = os.environ.get(_NEW_KEY, "").strip()
    if settings.old_secret_key:
        if new not in ("", settings.secret_key):
            raise ConfigError(
                f"{_NEW_KEY} and POMBO_OLD_SECRET_KEY are both set, and ask for different changes. "
                "Unset one of them."
            )
        async with _opened(settings, beside_server=True) as store:
            vault = Vault(_secret_key(settings), settings.old_secret_key)
            count = await rekeying.rekey(store, vault)
        _say(f"The key is changed. Values encrypted again: {count:,}.")
        _say("The nodes no longer need POMBO_OLD_SECRET_KEY, but earlier backups do.")
        return
    if (new or settings.secret_key) and len(new) < MIN_KEY_CHARS:
        raise ConfigError(f"Set {_NEW_KEY} to the new key, of {MIN_KEY_CHARS} characters or more.")
    async with _opened(settings) as store:
        old = _secret_key(settings)
        if new == old:
            raise ConfigError(f"{_NEW_KEY} is the same as the present key.")
        if settings.secret_key:
            await rekeying.rekey(store, Vault(new, old))
            _say("The key is changed. Set POMBO_SECRET_KEY to the new one, and start every node.")
            _say("Earlier backups still need the old key.")
        else:
            directory = Path(settings.data_dir)
            await rekeying.rekey(store, Vault(keys.stage_secret_key(directory, new), old))
            kept = keys.adopt_secret_key(directory)
            _say(f"The key is changed. Back up {directory / 'secret_key'}.")
            _say(f"Earlier backups still need the old key, which is now in {kept}.")
