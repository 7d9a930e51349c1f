"""After a run, compares what was observed with Pombo's guarantees and with its own records."""

from collections import Counter, defaultdict

from faults import workload
from faults.workload import CAPPED, account_of

_SECOND = 1_000_000
_DAY = 86_400 * _SECOND
_DELIVERIES = "SELECT event_id, endpoint_id, state, reason FROM deliveries"
_ATTEMPTS = """SELECT event_id, deliveries.endpoint_id, started_at, duration_us, error
    FROM attempts JOIN deliveries USING (event_id, ordinal)"""


async def count_unfinished(records, endpoints):
    """Count the deliveries and outbox rows that need work, except those waiting for quota."""
    capped = ", ".join(f"'{each}'" for each, path in endpoints.items() if _is_capped(path))
    [(count,)] = await records.fetch(
        f"""SELECT (SELECT count(*) FROM outbox) + count(*) FROM deliveries
        WHERE state = 'sending' OR (state = 'pending' AND endpoint_id NOT IN ({capped}))"""
    )
    return count


async def audit(report, ledger, records, endpoints):
    deliveries = {
        (event_id, endpoints[endpoint_id]): reason or state
        for event_id, endpoint_id, state, reason in await records.fetch(_DELIVERIES)
    }
    attempts = [(e, endpoints[each], *rest) for e, each, *rest in await records.fetch(_ATTEMPTS)]

    report.acknowledged = len(ledger.acknowledged)
    report.lost = _count_lost(ledger, deliveries)
    report.duplicated = _count_duplicates(ledger, attempts)
    report.late = ledger.late
    report.stuck = await count_unfinished(records, endpoints)
    report.stuck += _check_caps(ledger, deliveries, attempts)
    _check_leases(ledger, attempts)
    if sent := len(ledger.rolled_back & ledger.event_ids.keys()):
        ledger.wrongs["rolled back, yet sent"] = sent
    report.outbox = ledger.outbox_commits, len(ledger.rolled_back)
    report.limits_passed, report.wrongs = ledger.limits_passed, ledger.wrongs


def _is_capped(path):
    return account_of(path) == CAPPED


def _count_lost(ledger, deliveries):
    """Acknowledged events that missed an endpoint, unless a limit is on record as the cause."""

    def accounted_for(number, path):
        return ledger.received[path][number] or (
            _is_capped(path)
            and deliveries.get((ledger.event_ids[number], path)) in ("pending", "backlog_limit")
        )

    return sum(
        not all(accounted_for(number, path) for path in paths)
        for number, paths in ledger.acknowledged.items()
    )


def _count_duplicates(ledger, attempts):
    """A consumer's result that never reached Pombo is on record as a timeout."""
    interrupted = Counter(
        (event_id, path)
        for event_id, path, *_, error in attempts
        if error == ("timeout" if workload.is_pulled(path) else "interrupted")
    )
    total = 0
    for path, received in ledger.received.items():
        for number, times in received.items():
            total += times - 1
            if times - 1 > interrupted[ledger.event_ids[number], path]:
                ledger.wrongs["duplicate with no interrupted attempt on record"] += 1
    return total


def _check_caps(ledger, deliveries, attempts):
    """Check the quota and backlog limits. Returns how many deliveries wait despite spare quota."""
    by_day = Counter(at // _DAY for _, path, at, *_ in attempts if _is_capped(path))
    pending = sum(_is_capped(path) and how == "pending" for (_, path), how in deliveries.items())
    most = max(by_day.values(), default=0)
    if most > workload.QUOTA or ledger.requests[CAPPED] > workload.QUOTA * len(by_day):
        ledger.limits_passed["daily quota"] += 1
    if pending > workload.BACKLOG:
        ledger.limits_passed["backlog"] += 1
    return pending if most < workload.QUOTA else 0


def _check_leases(ledger, attempts):
    """Check the concurrency limits. An attempt with no result counts for its whole lease."""
    ends, changes = defaultdict(int), defaultdict(list)
    for number, (_, path, started_at, duration_us, _) in enumerate(attempts):
        # The attempts of a pulled batch start together, and hold one slot until the last ends.
        slot = path, started_at, None if workload.is_pulled(path) else number
        ends[slot] = max(ends[slot], started_at + (duration_us or workload.LEASE_S * _SECOND))
    for (path, started_at, _), ended_at in ends.items():
        for holder in (
            ("endpoint", path, workload.slots(path)),
            ("account", account_of(path), workload.ACCOUNT_SLOTS),
        ):
            changes[holder] += (started_at, 1), (ended_at, -1)
    for (kind, _, limit), steps in changes.items():
        running = 0
        for _, step in sorted(steps):
            running += step
            if step > 0 and running > limit:
                ledger.limits_passed[f"{kind} concurrency, over leases"] += 1
