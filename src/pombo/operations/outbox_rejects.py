"""Operations on the outbox rows that were set aside."""

from pombo import models
from pombo.domain.refusal import Refusal, not_found
from pombo.domain.times import to_datetime
from pombo.engine import Engine
from pombo.engine.turn import intake
from pombo.operations import views
from pombo.operations.paging import Paging
from pombo.store.access import audit
from pombo.store.driver import Row
from pombo.store.turn import outbox


async def list_rejects(engine: Engine, paging: Paging) -> models.Page[models.OutboxReject]:
    retention = engine.settings.retention
    async with engine.store.read() as tx:
        since, data_since = retention.history_since(tx.now), retention.bodies_since(tx.now)
        rows = await outbox.rejects(tx, paging.before(), since, data_since, paging.limit + 1)
    return paging.page(rows, lambda row: row[:1], _view)


async def dismiss_reject(engine: Engine, reject_id: str) -> None:
    async with engine.store.write() as tx:
        if not await outbox.dismiss(tx, _number(reject_id)):
            raise not_found("outbox row")
        await audit.record(tx, "outbox_reject.discarded", None, reject_id)


async def retry(engine: Engine, reject_id: str) -> models.Event:
    """Publish the row and delete it, in one transaction. If it is refused again, it stays."""
    retention, number = engine.settings.retention, _number(reject_id)
    async with engine.store.read() as tx:
        since, data_since = retention.history_since(tx.now), retention.bodies_since(tx.now)
        entry = await outbox.rejected_entry(tx, number, since, data_since)
    publication = intake.check(engine.context, entry.account, intake.read_entry(entry))
    if (check := intake.check_schema(engine.context, publication)) and (refusal := await check):
        raise refusal
    async with engine.unit_of_work(entry.account) as unit:
        if not await outbox.dismiss(unit.tx, number):
            raise not_found("outbox row")  # Someone else has just retried or discarded it.
        [answer] = await intake.accept(unit, [publication], [])
        if isinstance(answer, Refusal):
            raise answer
        owner = unit.locked_accounts[entry.account].account
        await audit.record(unit.tx, "outbox_reject.retried", owner, answer.event, row=number)
    return views.event(answer.event)


def _number(reject_id: str) -> int:
    if not (reject_id.isascii() and reject_id.isdigit() and len(reject_id) < 19):
        raise not_found("outbox row")
    return int(reject_id)


def _view(row: Row) -> models.OutboxReject:
    reject = models.OutboxReject(*row)
    reject.rejected_at = to_datetime(row[-1])
    return reject
