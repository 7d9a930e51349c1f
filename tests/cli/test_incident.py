from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from pombo.cli import incident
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
    monkeypatch.setattr(incident, "time", SimpleNamespace(sleep=minute_passes))
    assert len(run.json("recover", *since)) == 7
    assert len(waits) == 1 and waits[0] > 30
