"""`pombo audit`, `pombo hold` and `pombo serve --hold`."""

import json
import os
import signal

from pombo import Pombo
from tests.support.service import Service
from tests.support.using import ended


def test_audit_lists_and_filters(run, account, endpoint):
    run("endpoints", "secret", account, endpoint.id)
    run("portal", "link", account, "--actor", "ana")
    link, revealed, *_ = run.json("audit", "--account", account, "--since", "1h")
    assert link["details"]["actor"] == "ana"
    filtered = run.json("audit", "--action", "secret.revealed", "--target", endpoint.id)
    assert filtered == [revealed]
    assert "secret.revealed" in run("audit", "--account", account, "--via", "API").stdout
    assert "secret.revealed" in run("audit", "--action", "secret.read", exits=2).stderr


def test_an_accounts_hold_is_placed_shown_and_lifted(run, pombo, account, endpoint):
    run("hold", "place", "--account", account, "--reason", "asked to")
    [delivery] = pombo.publish(account, "order.paid", {}).deliveries
    [hold] = run.json("hold", "show", "--account", account)
    assert (hold["held"], hold["backlog"], hold["reason"]) == (True, 1, "asked to")
    assert run.json("hold", "list") == [hold]
    assert "a hold of their own" in run("hold", "lift").stderr
    run("hold", "lift", "--account", account)
    assert ended(pombo, account, delivery).state == "delivered"


def test_a_worker_that_is_replaced_does_not_bring_back_a_lifted_hold(postgres_url):
    with (
        Service("--hold", "--workers", 2, database=postgres_url) as service,
        Pombo(service.url, service.api_key, trust_env=False) as pombo,
    ):
        assert pombo.get_hold().held
        pombo.lift_hold()
        worker = json.loads(service.process.expect("worker ready"))["pid"]
        os.kill(worker, signal.SIGKILL)
        service.process.expect("worker ready", 3)
        found = [(entry.action, entry.via) for entry in pombo.list_audit()]
        assert found == [("hold.lifted", "api"), ("hold.placed", "command")]
