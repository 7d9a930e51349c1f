"""How much work one turn may do, and how much of that one account may take.

A turn keeps every other account waiting, so its length must not depend on how many endpoints or
how large a backlog its accounts have. Work that does not fit is left for the next turns.
"""

from collections.abc import Mapping

from pombo.rules import routing
from pombo.rules.dispatch import Head
from pombo.rules.locked_account import LockedAccount

# An event's cost is counted in deliveries. One delivery costs about as much as matching this many
# endpoints' types, or this many paths of filters.
_TYPE_MATCHES = 16
_FILTER_PATHS = 8
# An event within both of these is cheap, so its cost is not worked out.
_FEW_ENDPOINTS = 8
_SMALL_DATA = 4096


class Allowance:
    """The limits on one kind of work in one turn.

    An amount up to `small` is always allowed, so that ordinary accounts never wait for large ones.
    The limits on the number of events and accounts in a turn bound the sum of such amounts.
    Beyond that, each account may have `share`, for as long as `total` lasts.
    """

    def __init__(self, small: int, share: int, total: int) -> None:
        self._small = small
        self._share = share
        self._left = total
        self._spent: dict[str, int] = {}
        self._took_oversized = False

    def take(self, account_id: str, cost: int) -> bool:
        """For work that cannot be divided. One piece in each turn may be more than a share."""
        if cost <= self._small:
            return True
        spent = self._spent.get(account_id, 0)
        if cost > self._share and not (spent or self._took_oversized):
            self._took_oversized = True
        elif cost <= min(self._share - spent, self._left):
            self._left -= cost
        else:
            return False
        self._spent[account_id] = spent + cost
        return True

    def offer(self) -> int:
        """For work that can be divided: how much the next account may do. Follow with `spend`."""
        return max(self._small, min(self._share, self._left))

    def spend(self, amount: int) -> None:
        self._left -= amount


class Budget:
    """`scale` is 1, or less after turns have taken too long."""

    def __init__(self, scale: float = 1, outbox_first: bool = False) -> None:
        self._scale = scale
        self.outbox_first = outbox_first
        self.ledger_bytes = self._allowance(small=2048, share=32 * 1024, total=128 * 1024)
        self.starts = self._allowance(small=8, share=256, total=1280)
        self._deliveries = self._allowance(small=_FEW_ENDPOINTS, share=512, total=1024)
        self._queue_rows = self._allowance(small=16, share=512, total=2048)
        self._stopped: set[str] = set()

    def scaled(self, limit: int) -> int:
        return max(1, int(limit * self._scale))

    def _allowance(self, small: int, share: int, total: int) -> Allowance:
        return Allowance(small, self.scaled(share), self.scaled(total))

    def admits_event(
        self,
        locked_accounts: Mapping[str, LockedAccount],
        account_id: str,
        event_type: str,
        size: int,
    ) -> bool:
        """Once one of an account's events has to wait, so do the rest, to keep their order."""
        if account_id in self._stopped:
            return False
        locked = locked_accounts.get(account_id)
        if locked is None or (len(locked.endpoints) <= _FEW_ENDPOINTS and size <= _SMALL_DATA):
            return True
        if self._deliveries.take(account_id, _cost_of_event(locked, event_type, size)):
            return True
        self._stopped.add(account_id)
        return False

    def shorten(self, locked: LockedAccount, heads: list[Head]) -> list[Head]:
        """Choose which of an account's queues to read, and how far."""
        if not heads:
            return heads
        rows, wanted = self._queue_rows.offer(), sum([head.limit for head in heads])
        self._queue_rows.spend(min(rows, wanted))
        if wanted <= rows:
            return heads
        # Attempts go to the queues that were served longest ago, so the others need not be read.
        heads.sort(key=lambda head: (not head.is_due(locked.now), head.lane.served_at))
        del heads[min(rows // 2, locked.policy.account_concurrency - locked.in_flight) :]
        for head in heads:
            head.limit = min(head.limit, rows // len(heads))
        return heads


def _cost_of_event(locked: LockedAccount, event_type: str, size: int) -> int:
    """The most that it can cost, which is when its data passes every filter."""
    endpoints = locked.endpoints.values()
    wanting = [each for each in endpoints if routing.wants_type(each, event_type)]
    paths = sum([len(each.filter) for each in wanting if each.filter])
    paths *= 1 + size // 1024  # A path can lead through every item of a list.
    return len(wanting) + len(endpoints) // _TYPE_MATCHES + paths // _FILTER_PATHS
