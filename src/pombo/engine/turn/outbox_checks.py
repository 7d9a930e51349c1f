"""The schema checks of outbox rows that run in another process.

A turn holds locks and serves many accounts, so it never waits for such a check. It starts the check
and leaves the row in the outbox, where a later turn finds both the row and the result.
"""

from collections import Counter, OrderedDict

from pombo.checker import Check, Checker
from pombo.checker.schemas import Schema
from pombo.rules.publishing import Publication

_MAX_HELD_BYTES = 32 * 1024 * 1024  # By the checks that are under way.
_BYTES_OF_A_CHECK = 4096  # Apart from its data.
_MAX_KEPT = 10_000  # Results are left behind when another node takes their rows.


class OutboxChecks:
    def __init__(self, checker: Checker) -> None:
        self._checker = checker
        # By the row's id, the schema and the data's hash, since either of those may be changed.
        self._checks: OrderedDict[tuple[int, Schema, int], Check] = OrderedDict()
        self._held_bytes: Counter[str] = Counter()  # By account.

    def is_busy(self, account_id: str) -> bool:
        """Whether any of its rows is being checked. Until then a turn need not read them."""
        return account_id in self._held_bytes

    def has_passed(self, row_id: int, schema: Schema, publication: Publication) -> bool:
        """False means that the result is not known yet. Data that does not fit raises a Refusal."""
        key = row_id, schema, hash(publication.data)
        if (check := self._checks.get(key)) is not None:
            if not check.done():
                return False
            if (refusal := check.result()) is None:
                return True
            if refusal.code != "unavailable":
                raise refusal.copy()
        if self._checker.passes_at_once(schema, publication.data):
            return True
        if self._held_bytes.total() < _MAX_HELD_BYTES:
            self._checks[key] = self._start(schema, publication)
            if len(self._checks) > _MAX_KEPT:
                self._checks.popitem(last=False)
        return False

    def _start(self, schema: Schema, publication: Publication) -> Check:
        account_id, size = publication.account_id, len(publication.data) + _BYTES_OF_A_CHECK

        def release(_: Check) -> None:
            self._held_bytes[account_id] -= size
            if not self._held_bytes[account_id]:
                del self._held_bytes[account_id]

        self._held_bytes[account_id] += size
        check = self._checker.start(account_id, schema, publication.data)
        check.add_done_callback(release)
        return check
