"""Schemathesis over the whole OpenAPI document. The sender is a stub, so no URL is ever dialled."""

import asyncio
import itertools
import os

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from pombo.api import app
from pombo.api.v1 import openapi
from tests.support.world import URL, World

CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]
SCHEMA = schemathesis.openapi.from_dict(openapi.document(app.GROUPS))
OPERATIONS = [result.ok() for result in SCHEMA.get_all_operations()]


async def existing(world, path):
    """Make one of each thing, and give its id by the path segment that comes before it."""
    await world.account(policy="simple")
    endpoint = await world.endpoint(headers={"X-Team": "blue"}, filter={"n": [1]})
    world.sender.script(404)
    delivery = await world.deliver()
    key = await world.call("POST", "/v1/keys", {"name": "reader", "scope": "read"})
    await world.call("PUT", "/v1/event-types/order.paid", {"example": {"n": 1}})
    pulled = await world.endpoint("", kind="pull")
    token = await world.act(pulled, "tokens")
    if path.startswith("/v1/pull/"):
        world.api.headers["authorization"] = f"Bearer {token['token']}"
    return {
        "accounts": "acme",
        "tokens": token["id"],
        "endpoints": (pulled if "/tokens" in path else endpoint)["id"],
        "events": delivery["event_id"],
        "deliveries": delivery["id"],
        "keys": key["id"],
        "event-types": "order.paid",
        "policies": "strict",
    }


def aim(case, ids):
    """Point a generated request at things that exist, so that it gets past 404."""
    segments = case.operation.path.split("/")
    for before, segment in itertools.pairwise(segments):
        if segment.startswith("{") and before in ids:
            case.path_parameters[segment.strip("{}")] = ids[before]
    if isinstance(case.query, dict):
        case.query.pop("cursor", None)
    if isinstance(body := case.body, dict):
        creates_endpoint = case.operation.label.endswith("/endpoints")
        body |= {"url": URL} if "url" in body or creates_endpoint else {}
        for name in ("environment", "policy", "secret", "signature", "headers", "grace"):
            body.pop(name, None)
        for event in body["events"] if isinstance(body.get("events"), list) else []:
            if isinstance(event, dict):
                event["account"] = "acme"


def send(world, case):
    if case.operation.path == "/v1/pull/fetch":  # It would otherwise wait, in real time.
        case.body = (case.body if isinstance(case.body, dict) else {}) | {"wait_s": 0}
        case.media_type = "application/json"
    fields = case.as_transport_kwargs(base_url=str(world.api.base_url))
    prepared = requests.Request(**fields).prepare()
    headers = {
        name: value.encode("latin-1")
        for name, value in prepared.headers.items()
        if name.lower() != "authorization"
    }
    return world.api.request(prepared.method, prepared.url, content=prepared.body, headers=headers)


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.label)
def test_no_request_gets_a_server_error_or_an_undocumented_answer(operation, tmp_path):
    cases = operation.as_strategy()
    if operation.body or operation.query:
        cases |= operation.as_strategy(generation_mode=GenerationMode.NEGATIVE)
    statuses = set()

    @settings(
        max_examples=int(os.environ.get("TEST_REQUESTS", 12)),
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases)
    def check(case):
        for aimed in (False, True):
            if aimed:
                aim(case, ids)
            response = runner.run(send(world, case))
            statuses.add(response.status_code)
            case.validate_response(response, checks=CHECKS)

    world = World(tmp_path)
    with asyncio.Runner() as runner:
        runner.run(world.__aenter__())
        try:
            ids = runner.run(existing(world, operation.path))
            check()
            runner.run(world.check())
        finally:
            runner.run(world.__aexit__())
    assert min(statuses) < 300 or "rejects/" in operation.path  # Only the outbox makes those.
