"""The audit log's rows, and who is acting in the current task.

A front end calls `act_as` once it knows who has sent a request. An operation then calls `record`
inside its own transaction, so that an entry exists exactly when its change does.
"""

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from pombo.domain.records import Account, Endpoint, Event
from pombo.models import AuditAction, Via
from pombo.store.columns import columns, insert
from pombo.store.driver import Transaction


class Who(Struct, frozen=True):
    via: Via
    key_name: str | None = None
    key_id: str | None = None  # None for the admin key from the settings.
    actor: str | None = None  # The name that the platform gave with a portal link.


class Entry(Struct):
    id: int
    created_at: int
    action: str
    via: Via
    key_name: str | None
    key_id: str | None
    actor: str | None
    account_id: str | None
    account: int | None  # The account's key, which a later account with the same id does not share.
    environment: str | None
    target: str | None  # The id or name of what was acted on, unless that is the account.
    details: str | None  # A JSON object.


# What the entries of a deleted account lose.
_ERASED = ("key_id", "actor", "account", "environment", "target", "details")
_ACCOUNT_EXISTS = """(account IS NULL
    OR (SELECT accounts.id FROM accounts WHERE accounts.key = audit.account) IS NOT NULL)"""
_INSERT = insert("audit", Entry.__struct_fields__[1:])

# Code that runs outside any request, such as `pombo db`, acts as a command.
_COMMAND = Who("command")
_who = ContextVar("who", default=_COMMAND)


def act_as(who: Who) -> None:
    _who.set(who)


def acting() -> Who:
    return _who.get()


async def record(
    tx: Transaction,
    action: AuditAction,
    account: Account | None = None,
    target: Endpoint | Event | str | None = None,
    /,
    environment: str | None = None,
    **details: Any,
) -> None:
    """Add an entry. An endpoint or an event as `target` also gives the environment.

    `details` must hold no secret, no event data and no more of a URL than its origin. Those that
    are None are left out.
    """
    if isinstance(target, Endpoint | Event):
        environment, target = target.environment, target.id
    owner = (account.id, account.key) if account else (None, None)
    given = {name: value for name, value in details.items() if value is not None}
    text = msgspec.json.encode(given).decode() if given else None
    await tx.fetch(_INSERT, tx.now, action, *astuple(acting()), *owner, environment, target, text)


def changed_fields(before: Struct, after: Struct) -> list[str]:
    """The names of the fields that differ, for an entry's details. Values may be secret."""
    return [
        name for name in before.__struct_fields__ if getattr(before, name) != getattr(after, name)
    ]


async def page(
    tx: Transaction,
    filters: Mapping[str, str | int | None],
    since: int,
    before: tuple[int, int],
    limit: int,
) -> list[Entry]:
    """Newest first, from just before a time and an id. `filters` gives columns their values.

    A deleted account's entries read as erased, whether or not `erase` has reached them yet.
    """
    given = {column: value for column, value in filters.items() if value is not None}
    conditions = ["created_at >= $1", "(created_at, id) < ($2, $3)"]
    conditions += [f"{column} = ${number}" for number, column in enumerate(given, 5)]
    if given.keys() & _ERASED:
        conditions.append(_ACCOUNT_EXISTS)
    sql = f"""SELECT {columns(Entry)}, {_ACCOUNT_EXISTS} FROM audit
        WHERE {" AND ".join(conditions)} ORDER BY created_at DESC, id DESC LIMIT $4"""
    entries = []
    for *values, account_exists in await tx.fetch(sql, since, *before, limit, *given.values()):
        entries.append(entry := Entry(*values))
        for column in () if account_exists else _ERASED:
            setattr(entry, column, None)
    return entries


async def erase(tx: Transaction, account_key: int, limit: int) -> bool:
    """Erase a batch of a deleted account's entries. False if none was left."""
    sql = f"""UPDATE audit SET {" = NULL, ".join(_ERASED)} = NULL
        WHERE id IN (SELECT id FROM audit WHERE account = $1 LIMIT $2) RETURNING 1"""
    return bool(await tx.fetch(sql, account_key, limit))
