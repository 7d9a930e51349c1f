"""Operations on the outbox rows that were set aside."""

from pombo import models
from pombo.domain.refusal import not_found
from pombo.domain.times import to_datetime
from pombo.engine import Engine
from pombo.operations.paging import Paging
from pombo.store import audit, outbox
from pombo.store.driver import Row


async def list_rejects(engine: Engine, paging: Paging) -> models.Page[models.OutboxReject]:
    retention = engine.settings.retention
    async with engine.store.read() as tx:
        since, data_since = retention.history_since(tx.now), retention.bodies_since(tx.now)
        rows = await outbox.rejects(tx, paging.before(), since, data_since, paging.limit + 1)
    return paging.page(rows, lambda row: row[:1], _view)


async def dismiss_reject(engine: Engine, reject_id: str) -> None:
    async with engine.store.write() as tx:
        is_number = reject_id.isascii() and reject_id.isdigit() and len(reject_id) < 19
        if not (is_number and await outbox.dismiss(tx, int(reject_id))):
            raise not_found("outbox row")
        await audit.record(tx, "outbox_reject.discarded", None, reject_id)


def _view(row: Row) -> models.OutboxReject:
    reject = models.OutboxReject(*row)
    reject.rejected_at = to_datetime(row[-1])
    return reject
