import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
import standardwebhooks

from pombo.domain.signatures import new_secret
from pombo.receiver import InvalidWebhook, Webhook, verify

SECRET, OTHER_SECRET = new_secret(b"a" * 32), new_secret(b"b" * 32)
TIME = "2026-03-01T12:00:00.000001Z"
MOMENT = datetime(2026, 3, 1, 12, 0, 0, 1, UTC)


def signed(content, secret=SECRET, age=timedelta(0), **extra):
    body = content if isinstance(content, bytes) else json.dumps(content).encode()
    at = datetime.now(UTC) - age
    return body, {
        "Webhook-Id": "evt_1",
        "Webhook-Timestamp": str(int(at.timestamp())),
        "Webhook-Signature": standardwebhooks.Webhook(secret).sign("evt_1", at, body),
        **extra,
    }


@pytest.mark.parametrize(
    "body",
    [
        {"id": "evt_1", "type": "a.b", "timestamp": TIME, "data": [1]},
        {"id": "evt_1", "event_type": "a.b", "occurred_at": TIME, "payload": [1]},
    ],
)
def test_both_envelopes_read_the_same(body):
    assert verify(*signed(body), SECRET) == Webhook("evt_1", "a.b", MOMENT, [1], False, {})


@pytest.mark.parametrize("data", [None, [1], {"id": 7, "type": "t", "timestamp": 1, "data": 2}])
def test_bare_data_is_left_whole_even_if_it_looks_like_an_envelope(data):
    assert verify(*signed(data), SECRET) == Webhook("evt_1", None, None, data, False, {})


def test_the_challenge_is_answered_as_the_library_expects():
    webhook = verify(*signed({}, **{"Webhook-Challenge": "abc"}), SECRET)
    answer = webhook.response_headers["webhook-challenge-response"]
    standardwebhooks.Webhook(SECRET).verify_endpoint_verification_response("abc", answer)


@pytest.mark.parametrize(
    ("event_type", "extra", "is_test"),
    [("webhook.test", {}, False), ("a.b", {"Pombo-Test": "true"}, True), ("a.b", {}, False)],
)
def test_a_test_is_known_by_its_header_alone(event_type, extra, is_test):
    body = {"id": "evt_1", "type": event_type, "timestamp": TIME, "data": {}}
    assert verify(*signed(body, **extra), SECRET).is_test is is_test


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ({}, {"secret": OTHER_SECRET, "webhook-challenge": "abc"}),
        ({}, {"age": timedelta(minutes=6)}),
        ({}, {"Webhook-Id": "evt_2"}),
        ({}, {"Webhook-Signature": ""}),
        ({}, {"Webhook-Signature": "v1,\udce9"}),
        ({}, {"Webhook-Timestamp": "soon"}),
        (b"\xff not JSON", {}),
        ({"id": "evt_1", "type": "a", "timestamp": "soon", "data": 1}, {}),
    ],
)
def test_anything_else_is_invalid(content, options):
    with pytest.raises(InvalidWebhook):
        verify(*signed(content, **options), SECRET)


def test_a_changed_body_is_invalid():
    body, headers = signed({"total": 1})
    with pytest.raises(InvalidWebhook):
        verify(body + b" ", headers, SECRET)


def test_importing_it_loads_nothing_of_the_server():
    code = "import sys, pombo.receiver; print(*sorted(m for m in sys.modules if 'pombo' in m))"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert loaded.split() == ["pombo", "pombo.receiver"]


def test_max_age_lets_in_an_older_message_but_no_newer_or_forged_one():
    day = timedelta(days=1)
    assert verify(*signed([1], age=day), SECRET, max_age=2 * day).data == [1]
    for request in signed([1], age=3 * day), signed([1], age=-day), signed([1], OTHER_SECRET, day):
        with pytest.raises(InvalidWebhook):
            verify(*request, SECRET, max_age=2 * day)
