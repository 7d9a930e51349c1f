"""Times searches among one account's events, an export, and publishing beside searches for text.

    python -m benchmarks.search [--events 1000000] [--postgres]

It exits with 1 if the 95th percentile of an indexed filter is over the limit.
"""

import sys
import threading
import time
from contextlib import contextmanager

import httpx

from benchmarks import long_history
from benchmarks.filling import event_id
from benchmarks.long_history import time_paths, time_requests
from pombo.domain.times import HOUR, to_datetime

_PUBLISHES = 300
_SEARCHERS = 4
_ACCOUNT = "/v1/accounts/acme"
_NOT_THERE = f"{_ACCOUNT}/events?contains=nowhere"


def _indexed_paths(endpoint_id, count):
    filters = [f"tag=order:{count}", "tag=none", f"idempotency_key=key-{count}", f"q=order:{count}"]
    filters += ["type=refund.made", "type=refund.*", "type=order.t7", "type=order.*", "type=none"]
    filters += ["environment=production", "environment=sandbox"]
    deliveries = f"{_ACCOUNT}/endpoints/{endpoint_id}/deliveries"
    return [
        *(f"{_ACCOUNT}/events?{each}" for each in filters),
        *(f"{deliveries}?event_type={prefix}" for prefix in ("refund.*", "order.*")),
        f"/v1/events?q=order:{count}",
        f"{_ACCOUNT}/events/{event_id(count)}/story",
    ]


@contextmanager
def _searching(service):
    """Several clients search the bodies without a pause, for as long as the block lasts."""
    done, key = threading.Event(), {"Authorization": f"Bearer {service.api_key}"}

    def search():
        with httpx.Client(base_url=service.url, headers=key, timeout=60, trust_env=False) as http:
            while not done.is_set():
                http.get(_NOT_THERE).raise_for_status()

    threads = [threading.Thread(target=search) for _ in range(_SEARCHERS)]
    for thread in threads:
        thread.start()
    time.sleep(0.3)
    yield
    done.set()
    for thread in threads:
        thread.join()


def measure(service, endpoint_id, count, now):
    http = service.http
    exit_code = time_paths(service, _indexed_paths(endpoint_id, count))
    time_requests("a page of `contains` that finds nothing", lambda: http.get(_NOT_THERE), 4)

    def publish():
        return http.post("/v1/accounts/customer-0/events", json={"type": "a", "data": 1})

    time_requests("another account's publish", publish, _PUBLISHES)
    with _searching(service):
        time_requests(f"the same beside {_SEARCHERS} such searches", publish, _PUBLISHES)

    since = f"{to_datetime(now - HOUR):%FT%TZ}"
    for name in ("jsonl", "csv"):
        export = http.get(f"{_ACCOUNT}/export?bodies=true&since={since}&format={name}")
        lines = len(export.raise_for_status().content.splitlines())
        per_s = lines / export.elapsed.total_seconds()
        print(f"An hour as {name}, with bodies: {lines:,} lines, {per_s:,.0f} a second.")
    return exit_code


if __name__ == "__main__":
    sys.exit(long_history.main(__doc__, measure))
