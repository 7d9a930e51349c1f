"""One turn's work on the outbox and on waiting notices.

Each account's rows in the outbox are a queue. A turn takes one row from each queue, then a second
from each, and so on until it is full. When it cannot reach every account, the next turn starts
with the first one that it left out.
"""

from collections.abc import Callable, Container
from itertools import zip_longest

import structlog

from pombo.domain.refusal import Refusal
from pombo.engine.turn import intake
from pombo.engine.unit_of_work import NodeContext, UnitOfWork
from pombo.models import NOTICES_ACCOUNT
from pombo.rules.publishing import Publication
from pombo.store import Transaction
from pombo.store.turn import notices, outbox
from pombo.store.turn.outbox import Entry, QueuedRow

_NOTICES_A_TURN = 64

_RowCheck = Callable[[NodeContext, Entry], Publication | None]
# Given an account, a type and a size, it says whether the turn has room for such an event.
_Admits = Callable[[str, str, int], bool]

log = structlog.get_logger()


class Drain:
    """The turn locks the accounts between `claim` and `publish`."""

    def __init__(self) -> None:
        self._accounts: list[str] = []
        self._has_notices = False
        self._max_rows = self._max_bytes = 0

    async def claim(self, unit: UnitOfWork, max_rows: int, max_bytes: int) -> set[str]:
        """Choose the accounts that this turn will serve, and return their ids."""
        self._max_rows, self._max_bytes = max_rows, max_bytes
        has_rows, has_notices = await outbox.anything_waiting(unit.tx)
        if not (has_rows or has_notices) or not await outbox.lock(unit.tx):
            return set()
        self._has_notices = has_notices
        if has_rows:
            found = await _accounts_from(unit.tx, unit.context.next_in_outbox, max_rows + 1)
            self._accounts = found[:max_rows]
            unit.context.next_in_outbox = found[max_rows] if len(found) > max_rows else ""
        return {*self._accounts, NOTICES_ACCOUNT} if has_notices else {*self._accounts}

    async def publish(self, unit: UnitOfWork, but_not: Container[str], admits: _Admits) -> bool:
        """Say whether any row was taken. Those of the accounts in `but_not` stay, unread."""
        with_notices = self._has_notices and NOTICES_ACCOUNT not in but_not
        if with_notices:
            entries = await notices.take(unit.tx, min(_NOTICES_A_TURN, self._max_rows))
            # If the account is gone, notices have just been turned off, and these are dropped.
            if NOTICES_ACCOUNT in unit.locked_accounts:
                await _publish(unit, entries, intake.check_notice)
        is_busy = unit.context.outbox_checks.is_busy
        ready = [each for each in self._accounts if each not in but_not and not is_busy(each)]
        if row_ids := await self._choose_rows(unit, ready, admits):
            entries = await outbox.unfenced(unit.tx, await outbox.read(unit.tx, row_ids))
            staying = await _publish(unit, entries, intake.check_entry)
            row_ids = [row_id for row_id in row_ids if row_id not in staying]
            await outbox.delete(unit.tx, row_ids)
        return with_notices or bool(row_ids)

    async def _choose_rows(
        self, unit: UnitOfWork, account_ids: list[str], admits: _Admits
    ) -> list[int]:
        queues = await _equal_shares(unit.tx, account_ids, self._max_rows)
        row_ids: list[int] = []
        got_nothing: list[str] = []
        bytes_left = self._max_bytes
        for position, rows in enumerate(zip_longest(*queues)):
            for row in filter(None, rows):
                if bytes_left > 0 and admits(row.account, row.type, row.size):
                    row_ids.append(row.id)
                    bytes_left -= row.size
                elif position == 0:
                    got_nothing.append(row.account)
        if got_nothing:
            unit.context.next_in_outbox = got_nothing[0]
        return row_ids


async def _accounts_from(tx: Transaction, first: str, limit: int) -> list[str]:
    """Accounts with rows waiting, in a circle that starts at `first`."""
    found = await outbox.accounts_from(tx, first, limit)
    if first and len(found) < limit:
        found += await outbox.accounts_from(tx, "", limit - len(found))
    return list(dict.fromkeys(found))


async def _equal_shares(
    tx: Transaction, account_ids: list[str], max_rows: int
) -> list[list[QueuedRow]]:
    """The front of each account's queue. What short queues leave unused goes to the long ones."""
    if not account_ids:
        return []
    share = max_rows // len(account_ids)
    queues = await outbox.fronts(tx, account_ids, share)
    long_queues = [account_id for account_id, rows in queues.items() if len(rows) == share]
    unused = max_rows - sum(map(len, queues.values()))
    if long_queues and unused >= len(long_queues):
        # They are read from the front again, because an earlier row may have just been committed.
        queues |= await outbox.fronts(tx, long_queues, share + unused // len(long_queues))
    return list(queues.values())


async def _publish(unit: UnitOfWork, entries: list[Entry], check: _RowCheck) -> set[int]:
    """Publish the rows, and return the ids of those that must stay in the outbox.

    A row stays while its schema is being checked, and so do the later rows of its account, to keep
    their order. Their checks are started too, so that all the results are ready together.
    """
    staying: set[int] = set()
    held_accounts: set[str] = set()
    checked: list[tuple[Entry, Publication]] = []
    rejected: list[tuple[Entry, Refusal]] = []
    for entry in entries:
        outcome = _outcome(unit.context, entry, check)
        if outcome is None or entry.account in held_accounts:
            held_accounts.add(entry.account)
            staying.add(entry.id)
        elif isinstance(outcome, Refusal):
            rejected.append((entry, outcome))
        else:
            checked.append((entry, outcome))
    answers = await intake.accept(unit, [publication for _, publication in checked], [])
    for (entry, _), answer in zip(checked, answers, strict=True):
        if isinstance(answer, Refusal):
            rejected.append((entry, answer))
    await outbox.set_aside(unit.tx, rejected)
    for entry, why in rejected:
        log.warning("outbox row set aside", account=entry.account, type=entry.type, code=why.code)
    return staying


def _outcome(context: NodeContext, entry: Entry, check: _RowCheck) -> Publication | Refusal | None:
    try:
        return check(context, entry)
    except Refusal as refusal:
        return refusal
    except Exception:  # Left in the outbox, the row would fail every turn from now on.
        log.exception("outbox row could not be checked", account=entry.account)
        return Refusal("internal_error", "The row could not be checked. See Pombo's log.")
