"""/docs is enough by itself: everything in it is described, and its examples work."""

import asyncio
import html
import json
import os
import re

import jsonschema
import pytest

from pombo.api.v1 import examples
from pombo.api.v1.error_codes import CODES
from pombo.domain.refusal import STATUS
from pombo.server.http import listen_on, local_url, serving
from tests.support.world import API_KEY, sqlite_only

pytestmark = sqlite_only


@pytest.fixture
def world_options():
    return {"default_policy": "standard"}


@pytest.fixture
async def document(world):
    return (await world.api.get("/openapi.json")).json()


@pytest.fixture
def operations(document):
    paths = document["paths"].values()
    return {each["operationId"]: each for methods in paths for each in methods.values()}


def test_every_field_parameter_and_code_is_described(document, operations):
    """Add what this names to `api/v1/glossary.py`, or `api/v1/error_codes.py`."""
    described = {
        f"{shape}.{name}": field
        for shape, schema in document["components"]["schemas"].items()
        for name, field in schema["properties"].items()
    }
    for name, operation in operations.items():
        described |= {f"{name}: {each['name']}": each for each in operation.get("parameters", ())}
    lacking = [
        name
        for name, each in described.items()
        if not each.get("description", "").partition("Default: ")[0]
    ]
    assert lacking == []
    assert CODES.keys() == STATUS.keys()


def test_every_operation_has_examples_that_fit_its_schemas(document, operations):
    """Add what this names to `api/v1/examples.py`."""
    faults = []
    for name, operation in operations.items():
        required = [each for each in operation.get("parameters", ()) if each["required"]]
        answers = [each for status, each in operation["responses"].items() if status < "400"]
        messages = [operation.get("requestBody", {}), *answers]
        bodies = [body for each in messages for body in each.get("content", {}).values()]
        for each in required + bodies:
            example, schema = (
                each["example"],
                each["schema"] | {"components": document["components"]},
            )
            faults += [(name, field) for field in _fields_without_an_example(example)]
            for error in jsonschema.Draft202012Validator(schema).iter_errors(example):
                faults.append((name, error.json_path, error.message[:100]))
    assert faults == []


def _fields_without_an_example(example):
    return re.findall(rf'"(\w+)": "{re.escape(examples.NO_EXAMPLE)}"', json.dumps(example))


@pytest.fixture
async def run_example(world):
    """Runs the command in an article of the page, with real ids in place of the example's."""
    page, ids = (await world.api.get("/docs")).text, {}
    await world.account("puller")
    pulled = await world.endpoint("", "puller", kind="pull")
    token = await world.act(pulled, "tokens")

    async def run_example(article):
        command = html.unescape(re.search(f'id="{article}".*?<pre.*?>(.*?)</pre', page, re.S)[1])
        real = ids | {"ep": pulled["id"], "tok": token["id"]} if "/tokens" in command else ids
        command = re.sub(r"\b(evt|ep|dlv|key|tok)_[0-9a-f]{20,}", lambda id: real[id[1]], command)
        variables = {"POMBO_URL": url, "POMBO_API_KEY": API_KEY, "PATH": os.environ["PATH"]}
        variables["POMBO_PULL_TOKEN"] = token["token"]
        if "/tokens" in command:
            command = command.replace("/acme/", "/puller/")
        curl = await asyncio.create_subprocess_shell(
            f"{command} -sS -w '%{{http_code}}'", env=variables, stdout=asyncio.subprocess.PIPE
        )
        output = (await curl.communicate())[0].decode()
        for found in re.finditer(r'"id":"((evt|ep|dlv|key)_\w+)"', output):
            ids.setdefault(found[2], found[1])
        return int(output[-3:]), output[:-3]

    with listen_on("127.0.0.1", 0) as listener:
        async with serving(world.asgi, listener, drain_s=1):
            url = local_url(listener)
            yield run_example


@pytest.mark.slow
async def test_the_first_publish_and_then_every_other_example_works(world, operations, run_example):
    steps = ["put_account", "create_endpoint", "publish", "get_event"]
    answers = [await run_example(f"first-{step}") for step in steps]
    assert [status for status, _ in answers] == [201, 201, 202, 200]
    assert json.loads(answers[-1][1])["deliveries"][0]["state"] == "delivered"

    # What stops sending or deletes something comes after what needs it, and the account goes last.
    late = ("place_", "pause_", "lift_", "revoke_", "delete_event", "remove_", "delete_account")

    def place(name):
        return [name.startswith(each) for each in reversed(late)]

    refused = {}
    for name in sorted(operations, key=place):
        status, body = await run_example(name)
        if status >= 300:
            refused[name] = json.loads(body)["code"]
    # These need an outbox row, which only PostgreSQL has.
    assert refused == {"retry_outbox_reject": "not_found", "dismiss_outbox_reject": "not_found"}
