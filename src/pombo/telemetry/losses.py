"""Counting each endpoint's failed deliveries in memory, until the console's totals are saved."""

from pombo.domain.times import MINUTE
from pombo.models import Reason
from pombo.rules.locked_account import Changes
from pombo.store.history.losses import Loss


class LossCounter:
    def __init__(self) -> None:
        # By endpoint, reason, answer and minute.
        self._counted: dict[tuple[str, Reason, str, int], Loss] = {}

    def count(self, changes: Changes) -> None:
        answers = {id(each.delivery): each.attempt.answer for each in changes.recorded}
        for delivery in changes.created + changes.updated:
            if delivery.state == "failed" and delivery.reason and delivery.trigger != "test":
                what = delivery.endpoint_id, delivery.reason, answers.get(id(delivery), "")
                key = *what, changes.now // MINUTE
                before = self._counted.get(key) or Loss(*what, 0, changes.now, delivery.created_at)
                oldest = min(before.oldest_created_at, delivery.created_at)
                self._counted[key] = Loss(*what, before.amount + 1, before.first_at, oldest)

    def take(self) -> list[Loss]:
        """What has been counted since the last call."""
        counted, self._counted = self._counted, {}
        return list(counted.values())
