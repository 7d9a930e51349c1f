from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from pombo import Pombo
from pombo.cli.commands import recovering
from tests.support.service import Service
from tests.support.using import ended, eventually


@pytest.fixture
def since():
    return "--since", datetime.now(UTC).isoformat()


def test_the_platforms_own_fault_is_undone_in_all_accounts(run, pombo, account, receiver, since):
    statuses = {"/paused": 401, "/disabled": 410, "/gone": 410, "/manual": 200}
    receiver.answer = lambda request: (statuses[request.path], {}, b"")
    endpoints = {}
    for path in statuses:
        owner = pombo.put_account(f"{account}-{path[1:]}", policy="strict").id
        url = receiver.url + path
        endpoints[path] = pombo.create_endpoint(owner, url, verified=True, challenge=False)
        ended(pombo, owner, pombo.publish(owner, "t", 1).deliveries[0])
    pombo.pause_endpoint(endpoints["/manual"].account, endpoints["/manual"].id)
    statuses |= {"/paused": 200, "/disabled": 200}

    def active():
        now = {path: pombo.get_endpoint(e.account, e.id) for path, e in endpoints.items()}
        return {path for path, endpoint in now.items() if endpoint.state == "active"}

    assert len(run.json("activate", *since, "--dry-run")) == 3
    assert run.json("activate", "--since", "2d", "--until", "1d") == []
    assert active() == set()
    assert endpoints["/gone"].id in run("activate", *since, exits=1).stderr
    assert active() == {"/paused", "/disabled"}

    counted = run.json("recover", *since, "--dry-run")
    assert [(each["queued"], each["remaining"]) for each in counted] == [(0, 1), (0, 1)]
    assert run.json("recover", *since, "--reason", "expired") == []
    before = len(receiver.requests)
    assert "Queued: 2." in run("recover", *since).stderr
    eventually(lambda: len(receiver.requests) == before + 2)
    assert run.json("recover", *since) == []


def test_an_account_over_its_rate_is_waited_for_and_holds_up_no_other(
    run, pombo, account, receiver, since, monkeypatch
):
    receiver.respond(400)
    other = pombo.put_account(f"{account}-other").id
    pombo.put_account(account, policy="strict")
    pombo.create_endpoint(other, receiver.url)
    for environment in ("production", "sandbox") * 3:  # Six, and the rate is five a minute.
        pombo.create_endpoint(account, receiver.url, verified=True, environment=environment)
    for owner, environment in ((other, None), (account, "production"), (account, "sandbox")):
        for delivery in pombo.publish(owner, "t", 1, environment=environment).deliveries:
            ended(pombo, owner, delivery)
    receiver.respond(200)

    def minute_passes(seconds):
        if seconds:
            waits.append(seconds)
            eventually(lambda: len(receiver.requests) == 7 + 6)
            pombo.put_account(account, policy="simple")

    waits = []
    monkeypatch.setattr(recovering, "time", SimpleNamespace(sleep=minute_passes))
    assert len(run.json("recover", *since)) == 7
    assert len(waits) == 1 and waits[0] > 30


@pytest.fixture(scope="module")
def cramped():
    """A server on which recover can queue two deliveries at a time."""
    config = '[policies.cramped]\nextends = "simple"\nmax_backlog = 4\nresends_per_minute = 100'
    with (
        Service("--dev", config=config) as service,
        Pombo(service.url, service.api_key, trust_env=False) as pombo,
    ):
        yield service, pombo


@pytest.fixture
def recover_seven(cramped, run_alone, receiver, since, monkeypatch):
    """Runs the command for an endpoint that missed the events 0 to 6."""
    service, pombo = cramped
    pombo.put_account("acme", policy="cramped", envelope="none")
    pombo.create_endpoint("acme", receiver.url)
    receiver.respond(400)
    for number in range(7):
        ended(pombo, "acme", pombo.publish("acme", "t", number).deliveries[0])
    receiver.requests.clear()

    def recover(*flags, drains=True, exits=0):
        def wait(_seconds):
            eventually(lambda: not (drains and pombo.get_account("acme").usage.backlog))

        monkeypatch.setattr(recovering, "time", SimpleNamespace(sleep=wait))
        result = run_alone("recover", *since, *flags, "--data-dir", service.data_dir, exits=exits)
        wait(0)
        return result.stderr

    yield recover
    pombo.delete_account("acme")


def test_recover_goes_on_as_the_backlog_drains(recover_seven, receiver):
    receiver.respond(200)
    assert "Queued: 7. Remaining: 0." in recover_seven()
    assert sorted(int(request.body) for request in receiver.requests) == list(range(7))


def test_one_event_that_always_fails_holds_up_no_other(recover_seven, receiver):
    receiver.answer = lambda request: (400 if request.body == b"0" else 200, {}, b"")
    assert "Remaining: 0." in recover_seven()
    others = [int(request.body) for request in receiver.requests if request.body != b"0"]
    assert sorted(others) == list(range(1, 7))


def test_recover_stops_when_its_resends_fail_too(recover_seven, receiver):
    assert "fail as fast as they are resent" in recover_seven(exits=1)
    assert len(receiver.requests) == 2


def test_recover_gives_up_on_a_backlog_that_does_not_drain(recover_seven, receiver):
    receiver.respond(503)
    said = recover_seven("--patience", "10s", drains=False, exits=1)
    assert "no room in time" in said and "Queued: 2. Remaining: 5." in said
