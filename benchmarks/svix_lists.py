"""Times the lists of /api/v1, for an endpoint with a long history.

    python -m benchmarks.svix_lists [--events 1000000] [--postgres]

It exits with 1 if the 95th percentile of a list is over the limit.
"""

import sys

from benchmarks import long_history
from benchmarks.filling import event_id
from pombo.domain.times import DAY, to_datetime

_APP = "/api/v1/app/acme"


def measure(service, endpoint_id, count, now):
    middle = f"{to_datetime(now - 2 * DAY):%FT%TZ}"
    # Only the oldest events are refunds, and none has a channel.
    filters = ["", "limit=250", f"before={middle}", f"after={middle}", "channel=none"]
    filters += ["event_types=order.t7", "event_types=refund.made,refund.void", f"tag=order:{count}"]
    endpoint, message = f"{_APP}/endpoint/{endpoint_id}", event_id(count // 2)
    attempts = f"{_APP}/attempt/endpoint/{endpoint_id}"
    paths = [
        *(f"{_APP}/msg?{each}" for each in filters),
        *(f"{endpoint}/msg?{each}" for each in (*filters, "status=1", "status=2")),
        *(f"{attempts}?{each}" for each in (*filters, "status=2", "status_code_class=500")),
        f"{_APP}/attempt/msg/{message}",
        f"{_APP}/msg/{message}/endpoint",
        f"{endpoint}/stats",
        f"{endpoint}/stats?since={middle}",
        f"{_APP}/endpoint",
        "/api/v1/app?limit=250",
        "/api/v1/event-type",
    ]
    return long_history.time_paths(service, paths)


if __name__ == "__main__":
    sys.exit(long_history.main(__doc__, measure))
