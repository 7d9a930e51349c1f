"""Who is losing events: accounts and endpoints, ranked by their lost and stuck deliveries.

A delivery is *lost* if it failed within the period. It is *stuck* if it is waiting now for more
than its turn: for a retry, for a paused endpoint, or for longer than a minute.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeVar, cast

from msgspec import Struct

from pombo import models
from pombo.domain.records import Account, Lane
from pombo.domain.times import HOUR, MINUTE, to_datetime
from pombo.engine import Engine
from pombo.operations import explaining
from pombo.operations.paging import Paging
from pombo.store import Transaction, accounts
from pombo.store.history import deliveries, losses
from pombo.store.history.losses import LONG_STEP, SHORT_STEP, EndpointFacts, Loss
from pombo.store.turn import queues

# The length of a step of the console's charts, and how many steps there are.
PERIODS: dict[models.Period, tuple[int, int]] = {"hour": (SHORT_STEP, 60), "day": (LONG_STEP, 48)}
_OVERDUE = MINUTE
_QUIET = 2 * HOUR  # Losses that are further apart than this are taken for separate troubles.
_STEPS_AT_ONCE = 12
_ROWS_AT_ONCE = 250
_DESCRIBED_AT_ONCE = 10

T = TypeVar("T")


class TroubleQuery(Paging):
    period: models.Period = "hour"
    by: models.RankedBy = "endpoint"
    account: models.AccountId | None = None
    reason: models.Reason | None = None


class _Troubled(Struct):
    endpoint: EndpointFacts
    losses: list[Loss]
    stuck: int

    @property
    def lost(self) -> int:
        return sum(loss.amount for loss in self.losses)

    @property
    def weight(self) -> tuple[int, int]:
        """What waits behind a pause by hand counts last, because somebody chose that."""
        if self.endpoint.state_reason == "manual":
            return self.lost, self.stuck
        return self.lost + self.stuck, 0


def period_start(now: int, step: int, steps: int) -> int:
    return now - now % step - (steps - 1) * step


async def list_trouble(engine: Engine, query: TroubleQuery) -> models.Page[models.Trouble]:
    """The worst first. The cursor is a rank, so rows can move between pages as counts change."""
    return (await rankings(engine, query, [query.by]))[0]


async def rankings(
    engine: Engine, query: TroubleQuery, kinds: Sequence[models.RankedBy]
) -> list[models.Page[models.Trouble]]:
    """A page of each kind of ranking, from one count."""
    troubled = sorted(await _count(engine, query), key=lambda each: each.endpoint.id)
    troubled.sort(key=lambda each: each.weight, reverse=True)
    pages = []
    for by in kinds:
        groups: dict[int | str, list[_Troubled]] = defaultdict(list)
        for each in troubled:
            groups[each.endpoint.account if by == "account" else each.endpoint.id].append(each)
        page = query.page_by_rank(sorted(groups.values(), key=_weight_of_group, reverse=True))
        rows = []
        for some in _in_parts(page.data, _DESCRIBED_AT_ONCE):
            async with engine.read_in_background() as tx:
                owners = await accounts.with_keys(tx, [group[0].endpoint.account for group in some])
                for group in some:
                    if owner := owners.get(group[0].endpoint.account):
                        rows.append(await _describe(engine, tx, owner, group))
        pages.append(models.Page(rows, page.next_cursor))
    return pages


def _weight_of_group(group: list[_Troubled]) -> list[int]:
    return [sum(parts) for parts in zip(*(each.weight for each in group), strict=True)]


def _in_parts(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


async def _count(engine: Engine, query: TroubleQuery) -> list[_Troubled]:
    only = None
    if query.account:
        async with engine.reading(query.account) as (_, account):
            only = account.key
    async with engine.store.read() as tx:
        now, keys = tx.now, [only] if only else await losses.accounts_with_backlog(tx)

    lost: dict[str, list[Loss]] = defaultdict(list)
    step, steps = PERIODS[query.period]
    for starts in _in_parts(range(period_start(now, step, steps), now + 1, step), _STEPS_AT_ONCE):
        async with engine.read_in_background() as tx:
            for loss in await losses.between(tx, step, starts[0], starts[-1] + step):
                if query.reason in (None, loss.reason):
                    lost[loss.endpoint_id].append(loss)

    lanes: dict[str, Lane] = {}
    for some_keys in _in_parts(keys, _ROWS_AT_ONCE):
        async with engine.read_in_background() as tx:
            for account in (await accounts.with_keys(tx, list(some_keys))).values():
                lanes |= {key: lane for key, lane in account.ledger.lanes.items() if lane.backlog}

    troubled = []
    for some_ids in _in_parts(list(lost if query.reason else lost | lanes), _ROWS_AT_ONCE):
        async with engine.read_in_background() as tx:
            for endpoint in await losses.endpoint_facts(tx, some_ids):
                stuck = _stuck(endpoint, lanes.get(endpoint.id), now)
                if only in (None, endpoint.account) and (stuck or endpoint.id in lost):
                    troubled.append(_Troubled(endpoint, lost.get(endpoint.id, []), stuck))
    return troubled


def _stuck(endpoint: EndpointFacts, lane: Lane | None, now: int) -> int:
    if lane is None or endpoint.state is None:
        return 0
    if lane.failures:
        return lane.backlog
    if lane.batches is not None and lane.due_at <= now and endpoint.state == "active":
        return 0  # A pull endpoint's consumer fetches when it likes.
    is_flowing = endpoint.state == "active" and now - _OVERDUE < lane.due_at <= now
    return 0 if is_flowing else lane.pending


async def _describe(
    engine: Engine, tx: Transaction, owner: Account, group: list[_Troubled]
) -> models.Trouble:
    """The counts are the whole group's. The cause is that of its worst endpoint."""
    worst, all_losses = group[0], [loss for each in group for loss in each.losses]
    endpoint = worst.endpoint
    began = [loss.first_at for loss in all_losses]
    reasons: Counter[models.Reason] = Counter()
    answers: Counter[str] = Counter()
    for loss in worst.losses:
        reasons[loss.reason] += loss.amount
        answers[loss.answer] += loss.amount
    # In order of preference. Most deliveries to a stopped endpoint end without an answer.
    said = [answer for answer, _ in answers.most_common()]

    waiting_for = None
    if worst.stuck and (lane := owner.ledger.lanes.get(endpoint.id)):
        waiting_for, answer, since = await _look_at_queue(engine, tx, owner, endpoint.id, lane)
        said.append(answer)
        began.append(since)
    if endpoint.state not in ("active", None):
        began.append(endpoint.state_since)
    began_at = min(began, default=tx.now)  # Its queue may have gone since it was counted.
    for loss in await losses.latest(tx, endpoint.id):
        if loss.first_at > began_at - _QUIET:
            began_at = min(began_at, loss.first_at)
            said.append(loss.answer)

    answer = next(filter(None, said), "")
    oldest = min((loss.oldest_created_at for loss in all_losses), default=None)
    return models.Trouble(
        account=owner.id,
        account_name=owner.name,
        endpoint_id=endpoint.id,
        url=endpoint.origin,
        state=endpoint.state,
        endpoint_count=len(group),
        lost=sum(each.lost for each in group),
        stuck=sum(each.stuck for each in group),
        reason=reasons.most_common(1)[0][0] if reasons else None,
        waiting_for=waiting_for,
        status_code=int(answer) if answer.isdigit() else None,
        error=cast("models.AttemptError", answer) if answer and not answer.isdigit() else None,
        began_at=to_datetime(began_at),
        oldest_lost_at=None if oldest is None else to_datetime(oldest),
    )


async def _look_at_queue(
    engine: Engine, tx: Transaction, owner: Account, endpoint_id: str, lane: Lane
) -> tuple[models.WaitReason | None, str, int]:
    """What the oldest delivery waits for, the last answer that it got, and when that all began."""
    read = endpoint_id, lane.generation, 1, lane.last_cut_at
    in_flight = [(endpoint_id, min(lane.leases))] if lane.leases else []
    pending = (await queues.read(tx, queues.BY_AGE_AFTER, [read]))[endpoint_id]
    oldest = pending + (await queues.read(tx, queues.SENDING, in_flight))[endpoint_id]
    waits = await explaining.waits_of(engine, tx, owner, pending)
    attempts = await deliveries.attempts(tx, oldest)
    last = max(attempts, key=lambda attempt: attempt.recorded_at, default=None)
    times = [each.created_at for each in oldest] + list((lane.failing_days or ())[:1])
    return (
        next((waiting.reason for waiting in waits.values()), None),
        last.answer if last else "",
        min(times, default=tx.now),
    )
