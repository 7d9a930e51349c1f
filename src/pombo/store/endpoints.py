"""Endpoints' rows, their logs and their hourly counts."""

from collections.abc import Iterable, Sequence

import msgspec
from cryptography.exceptions import InvalidTag
from msgspec.structs import astuple

from pombo.rules.records import Account, Credentials, Endpoint, Hour, LogEntry
from pombo.store.columns import columns, insert
from pombo.store.driver import Row, Transaction
from pombo.store.vault import Vault

_MAX_CACHED_ACCOUNTS = 10_000
_FIELDS = Endpoint.__struct_fields__
_UPSERT = f"{insert('endpoints', _FIELDS)} ON CONFLICT (id) DO UPDATE SET " + ", ".join(
    f"{name} = excluded.{name}" for name in _FIELDS[2:]
)
# The sum keeps PostgreSQL from scanning a partial index that it takes to be small.
_NOT_REMOVED = "removed_at + 0 IS NULL"
_ERASE = "UPDATE endpoints SET credentials = NULL, removed_at = $2"


class Endpoints:
    """Reads and writes endpoints through the vault, and remembers those it has opened."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._cache: dict[int, tuple[int, dict[str, Endpoint]]] = {}

    async def of(self, tx: Transaction, accounts: Sequence[Account]) -> list[dict[str, Endpoint]]:
        """Each account's endpoints, oldest first. Read only if its revision is not the cached."""
        found = []
        missing: dict[int, dict[str, Endpoint]] = {}
        for account in accounts:
            revision, endpoints = self._cache.get(account.key, (None, {}))
            if revision != account.revision:
                endpoints = missing[account.key] = {}
            found.append(endpoints)
        if missing:
            sql = f"""SELECT {columns(Endpoint)} FROM endpoints
                WHERE account = ANY($1) AND {_NOT_REMOVED}"""
            rows = await tx.fetch(sql, list(missing))
            try:
                opened = sorted(map(self._open, rows), key=lambda e: e.created_at)
            except InvalidTag:  # If the fault is this node's, the account must not suffer for it.
                await self._vault.confirm(tx, hold=False)
                raise
            for endpoint in opened:
                missing[endpoint.account][endpoint.id] = endpoint
            if len(self._cache) > _MAX_CACHED_ACCOUNTS:
                self._cache.clear()
            for account in accounts:
                if account.key in missing:
                    self._cache[account.key] = account.revision, missing[account.key]
        return found

    def forget(self, account_key: int) -> None:
        self._cache.pop(account_key, None)

    async def page(
        self, tx: Transaction, before_key: int, limit: int, since: int, until: int, **equal: object
    ) -> list[tuple[int, Endpoint]]:
        """Every account's endpoints with their keys, by `state_since` and columns in `equal`."""
        equal = {name: value for name, value in equal.items() if value is not None}
        tests = "".join(f" AND {name} = ${number}" for number, name in enumerate(equal, 5))
        sql = f"""SELECT {columns(Endpoint)}, key FROM endpoints
            WHERE removed_at IS NULL AND key < $1 AND state_since >= $3 AND state_since < $4 {tests}
            ORDER BY key DESC LIMIT $2"""
        rows = await tx.fetch(sql, before_key, limit, since, until, *equal.values())
        return [(row[-1], self._open(row[:-1])) for row in rows]

    async def save(self, tx: Transaction, endpoints: Iterable[Endpoint]) -> None:
        if rows := [self._seal(endpoint) for endpoint in endpoints]:
            await self._vault.confirm(tx, hold=True)
            await tx.execute_each(_UPSERT, rows)

    def _seal(self, endpoint: Endpoint) -> Row:
        *plain, event_types, paths, credentials = astuple(endpoint)
        encode = msgspec.json.encode
        sealed = self._vault.seal(encode(credentials), endpoint.id)
        return *plain, encode(event_types).decode(), encode(paths).decode(), sealed

    def _open(self, row: Row) -> Endpoint:
        *plain, event_types, paths, sealed = row
        decode = msgspec.json.decode
        credentials = decode(self._vault.open(sealed, row[0]), type=Credentials)
        values = (*plain, decode(event_types), decode(paths), credentials)
        # Not strict, because SQLite gives booleans as numbers.
        return msgspec.convert(dict(zip(_FIELDS, values, strict=True)), Endpoint, strict=False)


async def remove(tx: Transaction, endpoint_ids: list[str]) -> None:
    await tx.execute_each(f"{_ERASE} WHERE id = $1", [(each, tx.now) for each in endpoint_ids])


async def remove_all(tx: Transaction, account_key: int) -> None:
    await tx.fetch(f"{_ERASE} WHERE account = $1 AND {_NOT_REMOVED}", account_key, tx.now)


async def whereabouts(
    tx: Transaction, account_key: int, endpoint_id: str
) -> tuple[str, str] | None:
    """The environment and origin of one of the account's endpoints, removed or not."""
    sql = "SELECT environment, origin, account FROM endpoints WHERE id = $1"
    rows = await tx.fetch(sql, endpoint_id)
    return (rows[0][0], rows[0][1]) if rows and rows[0][2] == account_key else None


async def log(tx: Transaction, endpoint_id: str, since: int, limit: int) -> list[LogEntry]:
    sql = f"""SELECT {columns(LogEntry)} FROM endpoint_log
        WHERE endpoint_id = $1 AND created_at >= $2 ORDER BY created_at DESC LIMIT $3"""
    return [LogEntry(*row) for row in await tx.fetch(sql, endpoint_id, since, limit)]


async def hours(tx: Transaction, endpoint_ids: list[str], since: int) -> list[Hour]:
    """Finished hours. The latest hour with an attempt is still in the endpoint's lane."""
    sql = f"SELECT {columns(Hour)} FROM hours WHERE endpoint_id = $1 AND starts_at >= $2"
    return [Hour(*row) for row in await tx.fetch_each(sql, [(e, since) for e in endpoint_ids])]
