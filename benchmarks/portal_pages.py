"""Times every page of the portal and console with a large history behind it.

    python -m benchmarks.portal_pages [--events 1000000] [--postgres]

All of the deliveries are one endpoint's, which is the hardest case for its pages. They have ended,
so nothing is sent. It exits with 1 if a page's 95th percentile is over the limit.
"""

import sys

from benchmarks import long_history
from benchmarks.filling import event_id
from pombo.domain.times import DAY, to_datetime


def _pages(service, endpoint_id, count, now):
    http = service.http
    link = http.post("/v1/accounts/acme/portal-links", json={}).json()["url"]
    home = http.post(link).headers["location"]
    http.post("/console/sign-in", data={"key": service.api_key})
    endpoint, digits = f"{home}endpoints/{endpoint_id}", event_id(count // 2)[4:]
    middle = f"{to_datetime(now - 2 * DAY):%FT%R}"
    queries = ["", "state=failed", "state=pending", "event_type=order.t7", "event_type=none"]
    queries += [f"until={middle}", f"cursor={now - 4 * DAY:x}", f"event=evt_{digits}"]
    console = ["", "?period=day", "accounts", "accounts?q=nobody", "accounts/new", "outbox"]
    console += ["account?id=acme", f"events?id=evt_{digits}", "sign-in"]
    console += ["trouble", "trouble?period=day&by=account", "events?q=order:7"]
    queries += ["event_type=order.*"]
    events = ["", "?q=order:7", "?type=order.*", "?environment=sandbox", f"/evt_{digits}"]
    return [
        *[f"{home}events{rest}" for rest in events],
        *[home + path for path in ("", "endpoints/new", "event-types", "help")],
        *[f"{endpoint}?{query}" for query in queries],
        *[f"{endpoint}/{path}" for path in ("edit", "remove", "recover", "rotate", "secret")],
        f"{home}deliveries/dlv_{digits}0",
        *[f"/console/{path}" for path in console],
    ]


def measure(service, endpoint_id, count, now):
    return long_history.time_paths(service, _pages(service, endpoint_id, count, now))


if __name__ == "__main__":
    sys.exit(long_history.main(__doc__, measure))
