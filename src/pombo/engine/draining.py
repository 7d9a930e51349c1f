"""One turn's work on the outbox: claim some rows, then publish them or set them aside."""

from collections.abc import Container

import structlog

from pombo.engine import intake
from pombo.engine.desk import Desk
from pombo.rules.publishing import Publication
from pombo.rules.refusal import Refusal
from pombo.store import outbox

log = structlog.get_logger()


class Drain:
    """The turn locks the rows' accounts between `claim` and `publish`."""

    def __init__(self) -> None:
        # Each account's rows are in order. A row that is removed from this list stays in the
        # outbox for a later turn, so that account's later rows must be removed with it.
        self.entries: list[outbox.Entry] = []

    async def claim(self, desk: Desk, max_rows: int, max_bytes: int) -> set[str]:
        """Choose the rows for this turn, and return the ids of their accounts."""
        self.entries = await outbox.lock_oldest(desk.tx, max_rows, max_bytes)
        return {entry.account for entry in self.entries}

    async def publish(self, desk: Desk, but_not: Container[str]) -> bool:
        """Say whether any row left the outbox. Those of the accounts in `but_not` stay there."""
        taken = [entry for entry in self.entries if entry.account not in but_not]
        if not taken:
            return False
        checked: list[tuple[outbox.Entry, Publication]] = []
        rejected: list[tuple[outbox.Entry, Refusal]] = []
        for entry in await outbox.unfenced(desk.tx, taken):
            try:
                checked.append((entry, intake.check_entry(desk.desks, entry)))
            except Refusal as refusal:
                rejected.append((entry, refusal))
        answers = await intake.accept(desk, [publication for _, publication in checked], [])
        for (entry, _), answer in zip(checked, answers, strict=True):
            if isinstance(answer, Refusal):
                rejected.append((entry, answer))
        await outbox.settle(desk.tx, [entry.id for entry in taken], rejected)
        for entry, why in rejected:
            log.warning(
                "outbox row set aside", account=entry.account, type=entry.type, code=why.code
            )
        return True
