"""Endpoints' rows, their logs and their hourly counts."""

from collections.abc import Callable, Iterable, Sequence

import msgspec
from cryptography.exceptions import InvalidTag
from msgspec.structs import asdict

from pombo.domain.records import Account, Credentials, Endpoint, Hour, LogEntry
from pombo.domain.unservable import Unservable
from pombo.store.accounts import require_ledger
from pombo.store.columns import columns, insert
from pombo.store.driver import LockedOut, Row, Transaction
from pombo.store.vault import KEY_CHECK, Vault

_MAX_CACHED_ACCOUNTS = 10_000
_FIELDS = Endpoint.__struct_fields__
_JSON_FIELDS = ("event_types", "filter", "channels", "metadata")
_SAVED = (*_FIELDS, "signature_scheme")
_UPSERT = f"{insert('endpoints', _SAVED)} ON CONFLICT (id) DO UPDATE SET " + ", ".join(
    f"{name} = excluded.{name}" for name in _SAVED[2:]
)
# `+ 0` rules out the partial indexes of live endpoints. With old statistics PostgreSQL takes one of
# those to be small, and scans all of it instead of looking the account up.
_NOT_REMOVED = "removed_at + 0 IS NULL"
_ERASE = "UPDATE endpoints SET credentials = NULL, removed_at = $2"

Unreadable = dict[int, list[str]]  # The ids of endpoints, by the key of their account.


class EndpointCache:
    """Reads and writes endpoints through the vault, and remembers those it has opened."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._cache: dict[int, tuple[int, dict[str, Endpoint]]] = {}

    async def load(self, tx: Transaction, accounts: Sequence[Account]) -> list[dict[str, Endpoint]]:
        """Each account's endpoints, oldest first. An account that is damaged is refused."""
        found, unreadable = await self.readable(tx, accounts)
        for account, endpoints in zip(accounts, found, strict=True):
            require_whole(account, endpoints, unreadable)
        return found

    async def readable(
        self, tx: Transaction, accounts: Sequence[Account]
    ) -> tuple[list[dict[str, Endpoint]], Unreadable]:
        """Each account's endpoints, other than those that cannot be read, and the ids of those.

        An account's rows are read only if its revision is not the cached one.
        """
        found = []
        missing: dict[int, dict[str, Endpoint]] = {}
        for account in accounts:
            revision, endpoints = self._cache.get(account.key, (None, {}))
            if revision != account.revision:
                endpoints = missing[account.key] = {}
            found.append(endpoints)
        if not missing:
            return found, {}
        sql = f"""SELECT {columns(Endpoint)} FROM endpoints
            WHERE account = ANY($1) AND {_NOT_REMOVED}"""
        opened, unreadable = self._open_all(await tx.fetch(sql, list(missing)))
        if unreadable and not await self._vault.fits(tx):
            raise LockedOut(KEY_CHECK)
        for endpoint in sorted(opened.values(), key=lambda each: each.created_at):
            missing[endpoint.account][endpoint.id] = endpoint
        for account in accounts:
            if account.key in missing and account.key not in unreadable:
                self.remember(account, missing[account.key])
        return found, unreadable

    def _open_all(self, rows: Sequence[Row]) -> tuple[dict[str, Endpoint], Unreadable]:
        opened: dict[str, Endpoint] = {}
        unreadable: Unreadable = {}
        for row in rows:
            try:
                opened[row[0]] = self._open(row)
            except (InvalidTag, msgspec.DecodeError, ValueError, TypeError):
                unreadable.setdefault(row[1], []).append(row[0])
        return opened, unreadable

    def cached(self, account: Account) -> dict[str, Endpoint] | None:
        """The account's endpoints, if they are at hand with no query."""
        revision, endpoints = self._cache.get(account.key, (None, None))
        return endpoints if revision == account.revision else None

    def remember(self, account: Account, endpoints: dict[str, Endpoint]) -> None:
        """This is safe before a commit: a revision that is rolled back is never used again."""
        if len(self._cache) > _MAX_CACHED_ACCOUNTS:
            self._cache.clear()
        self._cache[account.key] = account.revision, endpoints

    def forget(self, account_key: int) -> None:
        self._cache.pop(account_key, None)

    async def page(
        self, tx: Transaction, before_key: int, limit: int, since: int, until: int, **equal: object
    ) -> list[tuple[int, Endpoint]]:
        """A page of all accounts' endpoints, each with its key. Unreadable ones are left out.

        `since` and `until` bound `state_since`, and `equal` gives values that columns must have.
        """
        equal = {name: value for name, value in equal.items() if value is not None}
        tests = "".join(f" AND {name} = ${number}" for number, name in enumerate(equal, 5))
        sql = f"""SELECT {columns(Endpoint)}, key FROM endpoints
            WHERE removed_at IS NULL AND key < $1 AND state_since >= $3 AND state_since < $4 {tests}
            ORDER BY key DESC LIMIT $2"""
        found: list[tuple[int, Endpoint]] = []
        while True:
            rows = await tx.fetch(sql, before_key, limit, since, until, *equal.values())
            opened, _ = self._open_all([row[:-1] for row in rows])
            found += [(row[-1], opened[row[0]]) for row in rows if row[0] in opened]
            if len(found) >= limit or len(rows) < limit:
                return found[:limit]
            before_key = rows[-1][-1]

    async def save(self, tx: Transaction, endpoints: Iterable[Endpoint]) -> None:
        seal = await self._vault.sealer(tx)
        await tx.execute_each(_UPSERT, [self._seal(endpoint, seal) for endpoint in endpoints])

    def _seal(self, endpoint: Endpoint, seal: Callable[[bytes, str], bytes]) -> Row:
        values, credentials, encode = asdict(endpoint), endpoint.credentials, msgspec.json.encode
        values |= {name: encode(values[name]).decode() for name in _JSON_FIELDS}
        values["credentials"] = seal(encode(credentials), endpoint.id)
        scheme = credentials.signature.scheme if credentials.signature else None
        return *values.values(), scheme

    def _open(self, row: Row) -> Endpoint:
        values, decode = dict(zip(_FIELDS, row, strict=True)), msgspec.json.decode
        values |= {name: decode(values[name]) for name in _JSON_FIELDS}
        opened = self._vault.open(values["credentials"], values["id"])
        values["credentials"] = decode(opened, type=Credentials)
        # Not strict, because SQLite gives booleans as numbers.
        return msgspec.convert(values, Endpoint, strict=False)


def require_whole(account: Account, endpoints: dict[str, Endpoint], unreadable: Unreadable) -> None:
    """Refuse an account unless its ledger and endpoints can be read, and belong together."""
    require_ledger(account)
    if account.key in unreadable:
        why = f"its endpoint {min(unreadable[account.key])} cannot be decrypted or decoded"
        raise Unservable(account.id, "endpoint", why)
    if not endpoints.keys() <= account.ledger.lanes.keys():
        lacking = min(endpoints.keys() - account.ledger.lanes.keys())
        raise Unservable(account.id, "ledger", f"its ledger has no counters for {lacking}")


async def remove(tx: Transaction, endpoint_ids: list[str]) -> None:
    await tx.execute_each(f"{_ERASE} WHERE id = $1", [(each, tx.now) for each in endpoint_ids])


async def remove_all(tx: Transaction, account_key: int) -> None:
    await tx.fetch(f"{_ERASE} WHERE account = $1 AND {_NOT_REMOVED}", account_key, tx.now)


async def environment_and_origin(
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
