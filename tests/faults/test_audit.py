"""The suite's own checks, given histories that break each promise."""

import time

import pytest

from faults import workload
from faults.audit import audit
from faults.ledger import Ledger
from faults.receiver import Receiver
from faults.report import Report

ACCOUNT = workload.ACCOUNTS[0]
PLAIN, ORDERED = workload.paths(ACCOUNT, workload.ORDERED_TYPE)
SECOND = 1_000_000


class History:
    """Stands in for the records too, with the attempts it is given."""

    def __init__(self):
        self.ledger = Ledger()
        self.receiver = Receiver(self.ledger)
        self.attempts = []

    def arrive(self, path, number, event_id=None, age_s=0, answered=True):
        headers = {
            b"webhook-id": (event_id or f"evt_{number}").encode(),
            b"webhook-timestamp": b"%d" % (time.time() - age_s),
        }
        _, slots = self.receiver.begin(path, headers, workload.data(number))
        if answered:
            self.receiver.release(slots)

    async def fetch(self, sql):
        return [(0,)] if "count(*)" in sql else self.attempts if "attempts" in sql else []

    async def report(self):
        await audit(report := Report("test"), self.ledger, self, {PLAIN: PLAIN, ORDERED: ORDERED})
        return report


@pytest.fixture
def history():
    return History()


async def test_an_event_that_misses_one_of_its_endpoints_is_lost(history):
    history.ledger.acknowledge(1, ACCOUNT, workload.ORDERED_TYPE, "evt_1")
    history.arrive(PLAIN, 1)
    assert (await history.report()).failures == ["lost: 1"]


async def test_each_duplicate_needs_an_interrupted_attempt_of_its_own(history):
    history.attempts = [("evt_1", PLAIN, 0, 0, "interrupted")]
    history.arrive(PLAIN, 1)
    history.arrive(PLAIN, 1)
    assert (await history.report()).failures == []
    history.arrive(PLAIN, 1)
    assert (await history.report()).failures == [
        "duplicate with no interrupted attempt on record: 1"
    ]


async def test_a_second_id_for_one_event_is_reported(history):
    history.arrive(PLAIN, 1)
    history.arrive(ORDERED, 1, "evt_other")
    assert (await history.report()).failures == ["one event published under two ids: 1"]


async def test_an_event_that_was_rolled_back_may_not_arrive(history):
    history.ledger.rolled_back.add(1)
    history.arrive(PLAIN, 1)
    assert (await history.report()).failures == ["rolled back, yet sent: 1"]


async def test_only_an_ordered_endpoint_is_held_to_the_order(history):
    for path in (PLAIN, ORDERED):
        history.arrive(path, 2)
        history.arrive(path, 1)
    assert (await history.report()).failures == ["out of order: 1"]


async def test_a_request_past_its_lease_is_counted_apart_from_the_limits(history):
    history.arrive(ORDERED, 2, answered=False)
    history.arrive(ORDERED, 1, age_s=workload.LEASE_S)
    report = await history.report()
    assert (report.late, report.failures) == (1, [])
    history.arrive(ORDERED, 3)
    assert (await history.report()).failures == ["endpoint concurrency, at the receiver: 1"]


@pytest.mark.parametrize(("early_us", "passed"), [(0, 0), (1, 1)])
async def test_an_interrupted_attempt_holds_its_slot_until_its_lease_ends(
    history, early_us, passed
):
    history.attempts = [
        ("evt_1", ORDERED, 0, 0, "interrupted"),
        ("evt_1", ORDERED, workload.LEASE_S * SECOND - early_us, 500, None),
    ]
    assert (await history.report()).limits_passed.total() == passed
