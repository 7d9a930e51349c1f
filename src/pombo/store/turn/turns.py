"""What a turn reads first, in one round trip, and how a node finds out that a turn is needed."""

from collections.abc import Sequence
from typing import NamedTuple

from pombo.domain.records import Event
from pombo.store import accounts
from pombo.store.driver import Row, Store, Transaction
from pombo.store.history import events

_NEXT_WORK = """SELECT
    (SELECT wake_at FROM accounts WHERE wake_at > $1 AND NOT id = ANY($2) ORDER BY wake_at LIMIT 1),
    coalesce((SELECT min(id) FROM outbox), (SELECT min(id) FROM notices))"""


class NextWork(NamedTuple):
    wake_at: int | None = None  # The earliest `wake_at` of any account.
    in_outbox: bool = False  # Whether any row or notice waits to be published.


class Scan(NamedTuple):
    """A request to lock the accounts whose `wake_at` has passed, the earliest first."""

    limit: int
    but_not: list[str]


class Opening(NamedTuple):
    locked: list[accounts.Locked]  # Those that the scan found come first.
    keyed_events: list[Event]  # The stored events that have the idempotency keys asked about.
    next_work: NextWork  # What the scan left. If it reached its limit, `wake_at` is now.


async def lock_and_read(
    tx: Transaction, account_ids: list[str], keys: Sequence[tuple[str, str]], scan: Scan | None
) -> Opening:
    """Lock those of the accounts that are free. Each of `keys` is an account's id and a key."""
    now = tx.now
    waking, next_work, named, keyed = await tx.fetch_together(
        (accounts.LOCK_WAKING, [(now, scan.limit, scan.but_not)] if scan else []),
        (_NEXT_WORK, [(now, scan.but_not)] if scan else []),
        (accounts.LOCK_FREE, [(account_ids,)] if account_ids else []),
        (events.WITH_KEY, keys),
    )
    locked = {each.id: each for each in accounts.as_locked([*waking, *named])}
    left = _next_work(next_work) if scan else NextWork()
    if scan and len(waking) == scan.limit:
        left = left._replace(wake_at=now)
    return Opening(list(locked.values()), [Event(*row) for row in keyed], left)


async def glance(store: Store, but_not: list[str]) -> NextWork:
    """One statement, which takes no lock on any account."""
    return _next_work(await store.glance(_NEXT_WORK, -1, but_not))


def _next_work(rows: Sequence[Row]) -> NextWork:
    [(wake_at, first_row_id)] = rows
    return NextWork(wake_at, first_row_id is not None)
