import json
import os
import signal

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from pombo.domain.times import MINUTE, SECOND
from pombo.store import Unavailable
from tests.support.service import Service
from tests.support.world import HOLD, refusal


def samples(response):
    families = text_string_to_metric_families(response.raise_for_status().text)
    return {
        " ".join([sample.name.removeprefix("pombo_"), *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }


async def scrape(world):
    return samples(await world.api.get("/metrics"))


async def test_publishes_and_attempts_are_counted_once_each(world):
    await world.account(policy="simple")
    endpoint = await world.endpoint()
    world.sender.script(503, "timeout", 404)
    for key in "abcdd":
        await world.publish(idempotency_key=key)
    await world.act(endpoint, "test")
    await world.advance(MINUTE)

    found = await scrape(world)
    assert {name: value for name, value in found.items() if "_total" in name and value} == {
        "publishes_total": 4,
        "attempts_total success": 4,
        "attempts_total http_4xx": 1,
        "attempts_total http_5xx": 1,
        "attempts_total timeout": 1,
        "undelivered_total rejected": 1,
    }
    assert found["first_attempt_seconds_count"] == found["first_attempt_seconds_bucket 60.0"] == 4
    assert found["first_attempt_seconds_sum"] > 0 and found["turn_seconds_sum"] > 0
    assert not any("acme" in name for name in found)


async def test_the_gauges_follow_the_queue_and_a_pause_is_not_lateness(world):
    await world.account()
    endpoint = await world.endpoint()
    world.sender.script(HOLD)
    await world.publish_many(3)
    await world.advance(4 * SECOND)
    found = await scrape(world)
    assert (found["backlog"], found["oldest_due_seconds"]) == (3, 4)

    await world.act(endpoint, "pause")
    await world.release()
    found = await scrape(world)
    assert (found["backlog"], found["oldest_due_seconds"]) == (2, 0)

    await world.act(endpoint, "activate")
    assert (await scrape(world))["backlog"] == 0


async def test_without_the_database_the_counts_are_served_and_the_node_is_not_ready(
    world, monkeypatch
):
    def away():
        raise Unavailable("away")

    await world.account()
    await world.publish()
    with monkeypatch.context() as patch:
        patch.setattr(world.engine.store, "read", away)
        found, ready = await scrape(world), await world.api.get("/readyz")
    assert (found["database_up"], found["publishes_total"]) == (0, 1) and "backlog" not in found
    assert refusal(ready) == (503, "unavailable") and ready.headers["retry-after"]


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
@pytest.mark.parametrize("role", ["all", "api", "worker"])
async def test_every_role_serves_metrics_to_a_read_key(world, role):
    tried = {"wrong": 401}
    for scope, status in {"publish": 403, "read": 200}.items():
        tried[(await world.call("POST", "/v1/keys", {"name": "k", "scope": scope}))["key"]] = status
    await world.restart(role=role)
    for key, status in tried.items():
        response = await world.api.get("/metrics", headers={"Authorization": f"Bearer {key}"})
        assert response.status_code == status


def test_any_worker_reports_them_all_even_after_one_is_replaced(postgres_url):
    def request(method, path, **body):
        """On a new connection, so that whichever worker is running takes it."""
        options = {"headers": service.http.headers, "trust_env": False, "timeout": 60}
        return httpx.request(method, service.url + path, json=body, **options).raise_for_status()

    with Service("--workers", 2, database=postgres_url) as service:
        pids = [json.loads(service.process.expect("worker ready", n))["pid"] for n in (1, 2)]
        request("PUT", "/v1/accounts/acme")
        for published, paused in enumerate(pids, 1):
            os.kill(paused, signal.SIGSTOP)
            request("POST", "/v1/accounts/acme/events", type="a", data=1)
            assert samples(request("GET", "/metrics"))["publishes_total"] == published
            os.kill(paused, signal.SIGCONT)
        os.kill(pids[0], signal.SIGKILL)
        service.process.expect("worker ready", 3)
        os.kill(pids[1], signal.SIGSTOP)
        assert samples(request("GET", "/metrics"))["publishes_total"] == 2
