"""The checks in a turn that only events from Svix's API need."""

from collections.abc import Sequence

from pombo.domain.records import Event
from pombo.domain.refusal import Refusal
from pombo.engine.unit_of_work import UnitOfWork
from pombo.rules.publishing import SVIX_KEY_LIFE, Publication
from pombo.store.history import events


def lapsed_keys(
    unit: UnitOfWork, keyed: list[Event], publications: Sequence[Publication]
) -> set[str]:
    """The events whose idempotency keys are being used again, later than Svix remembers one."""
    old = [event for event in keyed if event.created_at <= unit.tx.now - SVIX_KEY_LIFE]
    if not old:
        return set()
    locked = unit.locked_accounts
    reused = {
        (locked[each.account_id].account.key, each.idempotency_key)
        for each in publications
        if each.svix_name and each.account_id in locked
    }
    return {event.id for event in old if (event.account, event.idempotency_key) in reused}


class ExternalIds:
    """Which of the external ids in some publications are in use."""

    def __init__(self) -> None:
        self._used: set[tuple[int, str | None]] = set()

    async def read(
        self, unit: UnitOfWork, publications: Sequence[Publication], kept_since: int
    ) -> None:
        locked = unit.locked_accounts
        wanted = {
            (locked[each.account_id].account.key, each.external_id)
            for each in publications
            if each.external_id and each.account_id in locked
        }
        if not wanted:
            return
        stored = await events.with_external_ids(unit.tx, list(wanted))
        await events.free_external_ids(unit.tx, [e.id for e in stored if e.created_at < kept_since])
        kept = (e for e in (*stored, *unit.changes.events) if e.created_at >= kept_since)
        self._used = {(event.account, event.external_id) for event in kept}

    def take(self, account_key: int, external_id: str) -> Refusal | None:
        if (account_key, external_id) in self._used:
            return Refusal("external_id_conflict", "`eventId`: another message has it already.")
        self._used.add((account_key, external_id))
        return None
