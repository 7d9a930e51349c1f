"""The client talks to the real server through a relay, which spoils the answers it is told to."""

import json
import socket
from types import SimpleNamespace

import pytest

from pombo import AsyncPombo, Pombo, PomboError
from pombo.client import clients
from tests.support.using import stub


def problem(status, code, headers=None):
    body = {"title": "No", "status": status, "code": code, "detail": "Not now."}
    return lambda forward: (status, headers or {}, json.dumps(body).encode())


def lose_the_answer(forward):
    forward()


def bad_gateway(forward):
    forward()
    return 502, {}, b"<h1>Bad Gateway</h1>"


@pytest.fixture
def relay(service):
    def answer(request):
        def forward():
            response = service.http.request(request.method, request.path, content=request.body)
            return response.status_code, {}, response.content

        return server.faults.pop(0)(forward) if server.faults else forward()

    with stub() as server:
        server.answer, server.faults = answer, []
        yield server


@pytest.fixture
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr(clients, "time", SimpleNamespace(sleep=waits.append))
    return waits


@pytest.fixture
def client(relay, waits):
    with Pombo(relay.url, "unused", retries=3, trust_env=False) as client:
        yield client


def test_a_publish_whose_answers_are_lost_makes_one_event(pombo, client, relay, account):
    relay.faults = [lose_the_answer, bad_gateway]
    event = client.publish(account, "t", {})
    assert len(relay.requests) == 3
    assert [each.id for each in pombo.list_events(account)] == [event.id]


def test_a_batch_whose_answer_is_lost_makes_each_event_once(pombo, client, relay, account):
    relay.faults = [lose_the_answer]
    events = client.publish_batch({"account": account, "type": "t", "data": 1} for _ in range(3))
    assert sorted(each.id for each in pombo.list_events(account)) == sorted(e.id for e in events)
    assert len({event.id for event in events}) == 3


async def test_the_async_client_retries_too(pombo, relay, account):
    relay.faults = [lose_the_answer]
    async with AsyncPombo(relay.url, "unused", trust_env=False) as client:
        event = await client.publish(account, "t", {})
    assert [each.id for each in pombo.list_events(account)] == [event.id]


@pytest.mark.parametrize("fault", [lose_the_answer, bad_gateway])
def test_a_call_that_is_unsafe_to_repeat_is_not(pombo, client, relay, account, receiver, fault):
    relay.faults = [fault]
    with pytest.raises(PomboError):
        client.create_endpoint(account, receiver.url)
    assert len(list(pombo.list_endpoints(account))) == len(relay.requests) == 1


def test_any_call_is_repeated_after_a_refusal_for_its_rate(client, relay, account, receiver):
    relay.faults = [problem(429, "rate_limited", {"Retry-After": "1"})]
    assert client.create_endpoint(account, receiver.url).state == "active"


def test_a_delete_whose_answer_is_lost_succeeds(client, relay, account, endpoint):
    relay.faults = [lose_the_answer]
    client.delete_endpoint(account, endpoint.id)
    with pytest.raises(PomboError, match="not_found"):
        client.delete_endpoint(account, endpoint.id)


def test_retry_after_is_waited_for(client, relay, waits, account):
    relay.faults = [problem(503, "unavailable", {"Retry-After": "7"})]
    client.publish(account, "t", {})
    assert len(waits) == 1 and 7 <= waits[0] < 8


def test_a_long_retry_after_is_left_to_the_caller(client, relay, waits, account):
    relay.faults = [problem(429, "rate_limited", {"Retry-After": "600"})]
    with pytest.raises(PomboError) as raised:
        client.get_account(account)
    assert (raised.value.retry_after_s, waits) == (600, [])


def test_a_refusal_of_the_request_itself_is_not_repeated(client, relay):
    with pytest.raises(PomboError, match="not_found"):
        client.publish("nobody", "t", {})
    assert len(relay.requests) == 1


def test_with_no_server_it_backs_off_and_gives_up(waits):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with (
            Pombo(url, "k", retries=3, trust_env=False) as client,
            pytest.raises(PomboError) as raised,
        ):
            client.create_key("never sent, so safe to repeat", "read")
    assert (raised.value.code, raised.value.status) == ("connection_error", None)
    assert len(waits) == 3 and waits == sorted(waits)


def test_fields_from_a_newer_server_are_ignored(client, relay, account):
    def add_fields(forward):
        status, headers, body = forward()
        return status, headers, body.replace(b'{"', b'{"new":[1],"')

    relay.faults = [add_fields]
    assert client.get_account(account).usage.backlog == 0


def test_an_answer_from_something_else_is_an_error_with_a_code(client, relay, account):
    relay.faults = [lambda forward: (200, {}, b"<html>")]
    with pytest.raises(PomboError, match="invalid_response"):
        client.get_account(account)
