import socket
from contextlib import contextmanager
from itertools import count

import httpx
import pytest
from click.testing import CliRunner

from pombo.cli import main
from tests.support.service import Process, Service

CONFIG = """
default_policy = "quick"
[policies.quick]
extends = "strict"
schedule = ["100ms", "1h"]
"""
NUMBERS = count()


@pytest.fixture(scope="module")
def service():
    with Service("--dev", config=CONFIG) as service:
        yield service


@pytest.fixture
def account():
    return f"account-{next(NUMBERS)}"


@contextmanager
def listening(service, *flags, port=0):
    with Process("listen", "--port", port, "--data-dir", service.data_dir, *flags) as listener:
        listener.url = listener.expect("Waiting for webhooks").split()[-1]
        listener.expect("Answering")
        yield listener


def endpoints(service, account):
    return service.http.get(f"/v1/accounts/{account}/endpoints").json()["data"]


def publish(service, account, data="{}"):
    body = f'{{"type": "invoice.paid", "data": {data}}}'
    headers = {"Content-Type": "application/json"}
    answer = service.http.post(f"/v1/accounts/{account}/events", content=body, headers=headers)
    return answer.raise_for_status().json()["id"]


def send_test(service, account, endpoint):
    return service.http.post(f"/v1/accounts/{account}/endpoints/{endpoint['id']}/test").json()


def test_it_enrols_itself_and_prints_each_webhook_as_plain_text(service, account):
    with listening(service, "--account", account) as listener:
        assert [endpoint["state"] for endpoint in endpoints(service, account)] == ["active"]
        event_id = publish(service, account, '{"total": 1.10, "note": "[red]ação\u009b2J"}')
        assert "verified  200  invoice.paid" in listener.expect(event_id)
        listener.expect('"total": 1.10')
        listener.expect(r'"note": "[red]ação\u009b2J"')
        assert listener.stop() == 0
    assert endpoints(service, account) == []


def test_status_applies_once_it_is_active_and_repeats_are_pointed_out(service, account):
    with listening(service, "--account", account, "--status", 503) as listener:
        event_id = publish(service, account)
        assert "503" in listener.expect(f"{event_id}  seen 2 times")


def test_delay_holds_the_answer(service, account):
    with listening(service, "--account", account, "--delay", "300ms"):
        (attempt,) = send_test(service, account, *endpoints(service, account))["attempts"]
    assert attempt["duration_ms"] >= 290


def test_a_second_run_on_a_port_takes_over_the_same_endpoint(service, account):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with listening(service, "--account", account, "--status", 401, port=port) as listener:
        listener.expect(publish(service, account))
        assert listener.stop() == 0
    (before,) = endpoints(service, account)
    with listening(service, "--account", account, port=port) as listener:
        assert "200" in listener.expect(publish(service, account))
    assert [(e["id"], e["state"]) for e in endpoints(service, account)] == [
        (before["id"], "active")
    ]


def test_alone_it_answers_the_challenge_and_rejects_what_it_cannot_verify(service, account):
    service.http.put(f"/v1/accounts/{account}", json={})
    with listening(service) as listener:
        secret = listener.expect("Secret").split()[-1]
        right, wrong = (
            service.http.post(f"/v1/accounts/{account}/endpoints", json=fields).json()
            for fields in ({"url": listener.url, "secret": secret}, {"url": listener.url})
        )
        assert send_test(service, account, right)["state"] == "delivered"
        listener.expect("challenge answered")
        assert send_test(service, account, wrong)["reason"] == "rejected"
        listener.expect("rejected  400  No matching signature")
        with httpx.Client(trust_env=False) as http:
            assert http.get(listener.url).status_code == 405
            assert http.post(listener.url, content=bytes(2**21 + 1)).status_code == 413


def test_beside_a_server_without_dev_it_says_what_to_do(account):
    with Service() as service:
        flags = ["--port", 0, "--data-dir", service.data_dir, "--account", account]
        with Process("listen", *flags) as listener:
            assert listener.wait() == 1
    assert "pombo serve --dev" in listener.output


@pytest.mark.parametrize(
    "flags",
    [
        ["--secret", "abc"],
        ["--delay", "soon"],
        ["--delay", "-1"],
        ["--status", "99"],
        ["--public-url", "h.test"],
    ],
)
def test_a_bad_flag_is_named(flags):
    result = CliRunner().invoke(main, ["listen", *flags])
    assert result.exit_code == 2
    assert flags[0] in result.output
