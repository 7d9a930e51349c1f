"""Requests for the sender's tests."""

import time

from pombo.destinations.webhook import Request
from pombo.domain.signatures import new_secret

SECRET = new_secret(b"k" * 32)
OLD_SECRET = new_secret(b"o" * 32)


def request_to(url, **changes):
    fields = {
        "headers": {},
        "secrets": [SECRET],
        "event_id": "evt_1",
        "body": b'{"a":1}',
        "timestamp_s": int(time.time()),
        "timeout_s": 5,
        "lease_ends": time.monotonic() + 60,
        "max_response_bytes": 8192,
        "oversized_fails": True,
    }
    return Request(url=url, **fields | changes)


def result(outcome):
    return outcome.status_code, outcome.error
