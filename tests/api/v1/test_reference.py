import re

import pytest
from openapi_spec_validator import validate

from pombo.api.app import GROUPS
from pombo.api.v1.glossary import FIELDS
from pombo.domain.refusal import STATUS
from tests.support.world import refusal

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture
def anonymous(world):
    del world.api.headers["authorization"]
    return world.api


async def test_the_document_is_valid_and_has_every_route(anonymous):
    document = (await anonymous.get("/openapi.json")).json()
    validate(document)
    declared = {(o.method.lower(), o.path.replace(":path", "")) for each in GROUPS for o in each}
    declared |= {("get", path) for path in ("/healthz", "/readyz", "/metrics")}
    paths = document["paths"]
    assert {(method, path) for path in paths for method in paths[path]} == declared
    assert all(map(str.isalnum, document["components"]["schemas"]))


async def test_generated_clients_are_told_to_omit_what_is_unset_and_may_still_send_null(anonymous):
    shapes = (await anonymous.get("/openapi.json")).json()["components"]["schemas"]
    for shape in shapes.values():
        omitted = {name for name, field in shape["properties"].items() if field.get("x-omitempty")}
        assert omitted == shape["properties"].keys() - set(shape.get("required", ()))
    for name in ("event_types", "filter", "signature"):
        assert {"type": "null"} in shapes["EndpointChange"]["properties"][name]["anyOf"]


async def test_the_document_uses_the_whole_glossary_and_only_portable_patterns(anonymous):
    text = (await anonymous.get("/openapi.json")).text
    assert [field for field, words in FIELDS.items() if words not in text] == []
    assert "(?!" not in text


async def test_the_page_shows_every_route_and_its_links_all_lead_within(anonymous):
    page = (await anonymous.get("/", follow_redirects=True)).text
    ids = re.findall(r'\bid="([^"]*)"', page)
    anchors = set(ids)
    assert len(anchors) == len(ids)
    assert {operation.handler.__name__ for routes in GROUPS for operation in routes} <= anchors
    links = set(re.findall(r'(?:href|src)="([^"]*)"', page))
    assert links - {f"#{anchor}" for anchor in anchors} == {"openapi.json", "data:,"}
    assert "Bearer &lt;key&gt;" in page


async def test_errors_outside_the_api_are_problems_too(anonymous):
    missing, wrong = await anonymous.get("/nowhere"), await anonymous.post("/healthz")
    assert refusal(missing) == (404, "not_found")
    assert missing.headers["content-type"] == "application/problem+json"
    assert refusal(wrong) == (405, "method_not_allowed") and "GET" in wrong.headers["allow"]


def test_the_manual_gives_every_code_with_its_status(database, pytestconfig):
    manual = (pytestconfig.rootpath / "docs/api.md").read_text()
    listed = re.findall(r"(?m)^\| (\d{3}) \| `(\w+)` \|", manual)
    assert {code: int(status) for status, code in listed} == STATUS
