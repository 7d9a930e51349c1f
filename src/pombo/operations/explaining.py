"""A delivery in full: its attempts, what it waits for, and whether it was resent since."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import asdict

from pombo import models
from pombo.domain.records import Account, Delivery, Endpoint, Lane
from pombo.domain.times import to_datetime
from pombo.domain.unservable import Unservable
from pombo.engine import Engine
from pombo.engine.unit_of_work import policy_of
from pombo.operations import views
from pombo.rules import waiting
from pombo.rules.locked_account import Changes, LockedAccount, apply_cuts
from pombo.store import Transaction
from pombo.store.history import deliveries
from pombo.store.turn import queues


async def listed(
    tx: Transaction, account: Account, rows: Sequence[Delivery]
) -> list[models.ListedDelivery]:
    """Stored deliveries as they stand. One that was not delivered names its later resend."""
    lanes = account.ledger.lanes
    rows = [apply_cuts(row, lanes.get(row.endpoint_id)) for row in rows]
    missed = {row.event_id for row in rows if row.reason}
    resends: dict[tuple[str, str], list[Delivery]] = defaultdict(list)
    for resend in await deliveries.resends_of(tx, list(missed)):
        apply_cuts(resend, lanes.get(resend.endpoint_id))
        resends[resend.event_id, resend.endpoint_id].append(resend)

    def later(row: Delivery) -> models.LaterDelivery | None:
        after = [r for r in resends[row.event_id, row.endpoint_id] if r.ordinal > row.ordinal]
        if not (row.reason and after):
            return None
        best = max(after, key=lambda r: (r.state == "delivered", r.ordinal))
        return models.LaterDelivery(best.id, best.state, to_datetime(best.created_at))

    return [models.ListedDelivery(**asdict(views.delivery(row)), later=later(row)) for row in rows]


async def detailed(
    engine: Engine, tx: Transaction, account: Account, rows: Sequence[Delivery], body_kept: bool
) -> list[models.DeliveryDetail]:
    """`body_kept` says whether the attempts may show their excerpts."""
    shown = await listed(tx, account, rows)
    attempts: dict[tuple[str, int], list[models.Attempt]] = defaultdict(list)
    for each in await deliveries.attempts(tx, [row for row in rows if row.attempt_count]):
        attempts[each.event_id, each.ordinal].append(views.attempt(each, body_kept))
    waits = await waits_of(engine, tx, account, [row for row in rows if row.state == "pending"])
    return [
        models.DeliveryDetail(
            **asdict(view), attempts=attempts[row.event_id, row.ordinal], waiting=waits.get(row.id)
        )
        for row, view in zip(rows, shown, strict=True)
    ]


async def waits_of(
    engine: Engine, tx: Transaction, account: Account, pending: Sequence[Delivery]
) -> dict[str, models.Waiting]:
    """What each of these pending deliveries waits for, by its id."""
    if not pending:
        return {}
    try:
        [endpoints] = await engine.endpoints.load(tx, [account])
        policy = policy_of(engine.settings, account)
    except Unservable:  # The history of an account that is set aside can still be read.
        return {}
    # No lock is taken, because nothing is changed.
    context, body_life = engine.context, engine.settings.retention.bodies_us
    unlocked = LockedAccount(
        account, endpoints, policy, body_life, Changes(tx.now), context.random, context.cache.hold
    )
    pending = [each for each in pending if each.endpoint_id in endpoints]
    wanted = {each.endpoint_id for each in pending}
    fronts = await _fronts(tx, [(endpoints[each], unlocked.lanes[each]) for each in wanted])
    return {
        each.id: waiting.explain(
            unlocked, endpoints[each.endpoint_id], each, fronts.get(each.endpoint_id)
        )
        for each in pending
    }


async def _fronts(tx: Transaction, lanes: list[tuple[Endpoint, Lane]]) -> dict[str, Delivery]:
    """For each endpoint, the oldest delivery in flight, or else the one that will be sent next."""
    sending, by_age, by_due = [], [], []
    for endpoint, lane in lanes:
        if in_flight := [place for place, lease in lane.leases.items() if not lease.test]:
            sending.append((endpoint.id, min(in_flight)))
        elif endpoint.ordered:
            by_age.append((endpoint.id, lane.generation, 1, lane.last_cut_at))
        else:
            by_due.append((endpoint.id, lane.generation, 1))
    found = await queues.read(tx, queues.SENDING, sending)
    found |= await queues.read(tx, queues.BY_AGE_AFTER, by_age)
    found |= await queues.read(tx, queues.BY_DUE, by_due)
    return {endpoint_id: rows[0] for endpoint_id, rows in found.items()}
