"""A node's counts and the database's gauges, as Prometheus reads them."""

import asyncio
import math
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from pombo.domain.times import SECOND
from pombo.store import Store, Transaction, Unavailable, accounts, holds
from pombo.store.turn import outbox
from pombo.telemetry import counters
from pombo.telemetry.counters import Counters

_DATABASE_S = 2
_NAMED_ACCOUNTS = 100


class _Scrape(NamedTuple):
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


async def scrape(
    store: Store, counted: Counters, set_aside: Mapping[str, str], body_life: int
) -> bytes:
    """The text of /metrics. If the database is down, the node's own counts are still served."""
    try:
        async with asyncio.timeout(_DATABASE_S):
            gauges = await _gauges(store, body_life)
    except (Unavailable, TimeoutError):
        gauges = []
    up = GaugeMetricFamily("pombo_database_up", "Whether the database answered.", bool(gauges))
    own = [*_counts(counted.totals()), *_set_aside(set_aside)]
    return generate_latest(_Scrape([*own, up, *gauges]))


def _set_aside(causes: Mapping[str, str]) -> Iterator[Metric]:
    yield GaugeMetricFamily(
        "pombo_accounts_set_aside", "Accounts that this node cannot serve.", len(causes)
    )
    named = GaugeMetricFamily(
        "pombo_account_set_aside_info", "Which they are, and why.", labels=["account", "cause"]
    )
    for labels in sorted(causes.items())[:_NAMED_ACCOUNTS]:
        named.add_metric(labels, 1)
    yield named


async def _gauges(store: Store, body_life: int) -> list[Metric]:
    async with store.read() as tx:
        backlog, due_at = await accounts.backlog(tx)
        waiting, rejected = await outbox.sizes(tx)
        of_holds = await _hold_gauges(tx, body_life)
    late_s = 0 if due_at is None else (tx.now - due_at) / SECOND
    return [
        GaugeMetricFamily("pombo_backlog", "Deliveries that are pending or sending.", backlog),
        GaugeMetricFamily(
            "pombo_oldest_due_seconds", "How long the oldest due delivery has been due.", late_s
        ),
        GaugeMetricFamily("pombo_outbox_waiting", "Outbox rows not yet published.", waiting),
        GaugeMetricFamily("pombo_outbox_rejects", "Outbox rows that were set aside.", rejected),
        *of_holds,
    ]


async def _hold_gauges(tx: Transaction, body_life: int) -> list[Metric]:
    held = (await holds.get_service_hold(tx)).held_at is not None
    held_accounts = await holds.count_held_accounts(tx)
    expiry = None
    if held:
        expiry = await holds.first_expiry(tx, body_life, None)
    elif held_accounts:
        expiry = await holds.first_expiry_of_held_accounts(tx, body_life)
    left_s = math.inf if expiry is None else max(0, expiry - tx.now) / SECOND
    return [
        GaugeMetricFamily("pombo_held", "Whether the whole service is on hold.", held),
        GaugeMetricFamily("pombo_accounts_held", "Accounts with their own hold.", held_accounts),
        GaugeMetricFamily(
            "pombo_held_expiry_seconds", "How long until the first held delivery expires.", left_s
        ),
    ]


def _counts(totals: list[float]) -> Iterator[Metric]:
    def labelled(name: str, about: str, label: str, cells: Mapping[str, int]) -> Metric:
        family = CounterMetricFamily(name, about, labels=[label])
        for value, cell in cells.items():
            family.add_metric([value], totals[cell])
        return family

    def histogram(name: str, about: str, cells: counters.Histogram) -> Metric:
        bounds = [*(str(float(bound)) for bound in cells.bounds_s), "+Inf"]
        counts = accumulate(totals[cell] for cell in cells.buckets)
        buckets = list(zip(bounds, counts, strict=True))
        return HistogramMetricFamily(name, about, buckets, totals[cells.sum])

    yield CounterMetricFamily("pombo_publishes", "Events accepted.", totals[counters.PUBLISHED])
    yield labelled("pombo_attempts", "Attempts that ended.", "result", counters.ATTEMPTS)
    yield labelled(
        "pombo_undelivered",
        "Deliveries that failed or were cancelled.",
        "reason",
        counters.UNDELIVERED,
    )
    yield histogram(
        "pombo_first_attempt_seconds",
        "From a publish to its first attempt.",
        counters.FIRST_ATTEMPT,
    )
    yield histogram("pombo_turn_seconds", "One turn, with its commit.", counters.TURN)
