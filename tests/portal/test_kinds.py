"""Queues, buckets and brokers in the portal's endpoint form."""

import re

import pytest

from pombo.server.front import create_front
from tests.portal.visitor import customer, hidden_fields, operator, prose
from tests.support.destinations.examples import EXAMPLES, LOGIN
from tests.support.receiver import authority
from tests.support.world import path_of, sqlite_only

pytestmark = sqlite_only
every_kind = pytest.mark.parametrize("kind", EXAMPLES)


@pytest.fixture
def world_options():
    return {"app": create_front, "portal": {"kinds": ["webhook", *EXAMPLES]}}


@pytest.fixture
async def visitor(world):
    await world.account(policy="standard")
    return await customer(world)


def typed(kind):
    example = EXAMPLES[kind]
    return {"url": example["url"], **{f"{kind}.{k}": v for k, v in example[kind].items()}}


async def edit(visitor, endpoint, changes):
    """Submit the form as it is shown, but for these inputs."""
    path = f"endpoints/{endpoint['id']}/edit"
    page = await visitor.get(path)
    inputs = re.findall(r'<input name="(url|\w+\.\w+)"[^>]*? value="([^"]*)"', page.text)
    areas = re.findall(r'<textarea name="(\w+\.\w+)"[^>]*>([^<]*)', page.text)
    return await visitor.post(path, **dict(inputs + areas) | hidden_fields(page) | changes)


@every_kind
async def test_a_customer_adds_one_and_no_page_shows_its_secret(world, visitor, kind):
    form = await visitor.get("endpoints/new", kind=kind)
    assert all(f'name="{name}"' in form.text for name in typed(kind))
    page = await visitor.post("endpoints/new", **hidden_fields(form) | typed(kind))
    [made] = (await world.get("/endpoints"))["data"]
    assert (made["kind"], made["url"]) == (kind, EXAMPLES[kind]["url"])

    world.sender.script("credentials_wrong")
    delivery = await world.deliver()
    paths = "", f"endpoints/{made['id']}/edit", f"deliveries/{delivery['id']}"
    pages = [page.text, *[await visitor.text(path) for path in paths]]
    pages.append(await (await operator(world)).text())
    assert "CANARY" not in "".join(pages)


async def test_only_the_kinds_that_the_operator_chose_can_be_added(world, visitor):
    made = await world.endpoint(**EXAMPLES["sqs"])
    await world.restart(portal={})
    assert "Amazon SQS" not in await visitor.text("endpoints/new")
    assert (await visitor.get("endpoints/new", kind="sqs")).status_code == 404
    assert (await visitor.post("endpoints/new", kind="sqs", **typed("sqs"))).status_code == 404
    assert (await visitor.post("endpoints/new", **typed("sqs"))).status_code == 422
    assert "Changes saved" in (await edit(visitor, made, {"description": "Still mine"})).text


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("sqs", {"url": "https://other.test/123456789012/orders"}),
        ("sqs", {"url": "https://h.test/123456789012/payroll"}),
        ("s3", {"url": "https://h.test/bucket/private/"}),
        ("rabbitmq", {"url": "amqps://h.test:5000/shop"}),
        ("rabbitmq", {"rabbitmq.exchange": "payroll"}),
        ("rabbitmq", {"rabbitmq.routing_key": "payroll"}),
    ],
)
async def test_a_new_destination_needs_the_secret_again(world, visitor, kind, change):
    made = await world.endpoint(**EXAMPLES[kind])
    before = await world.get(path_of(made))
    assert (await edit(visitor, made, change)).status_code == 422
    assert await world.get(path_of(made)) == before
    assert "Changes saved" in (await edit(visitor, made, typed(kind) | change)).text


async def test_an_edit_of_something_else_keeps_the_login_and_the_authority(world, visitor):
    tls = {"ca": authority().cert_pem.bytes().decode()}
    made = await world.endpoint(**EXAMPLES["rabbitmq"], tls=tls)
    assert "Changes saved" in (await edit(visitor, made, {"description": "Shop"})).text
    await world.deliver()
    blocks = world.sender.sent[0].request.blocks
    assert (blocks.rabbitmq.password, blocks.tls.ca) == (LOGIN["password"], made["tls"]["ca"])


@every_kind
async def test_a_url_of_another_form_is_explained_in_portuguese(world, visitor, kind):
    visitor.http.headers["Accept-Language"] = "pt-BR"
    page = await visitor.post("endpoints/new", kind=kind, **typed(kind) | {"url": "s3://bucket"})
    assert page.status_code == 422
    assert "Informe a URL" in prose(page)
