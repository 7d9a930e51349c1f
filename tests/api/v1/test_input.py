"""Keys, errors and the checks on what comes in."""

import asyncio
import base64
import tracemalloc

import pytest

from tests.support.world import API_KEY, URL, A, path_of, refusal, sqlite_only

pytestmark = sqlite_only

BATCH = "/v1/events/batch"
MIB = 1024 * 1024
EVENT = {"type": "a", "data": 1}


def secret(length):
    return "whsec_" + base64.b64encode(b"s" * length).decode()


@pytest.fixture
async def endpoint(world):
    await world.account()
    return await world.endpoint()


async def refused(world, method, path, body=None):
    response = await world.api.request(method, path, json=body)
    problem = response.json()
    assert response.headers["content-type"] == "application/problem+json"
    assert problem["status"] == response.status_code == 422
    return problem["code"], problem["detail"]


async def test_all_of_v1_needs_the_key_and_the_probes_and_documents_do_not(world):
    del world.api.headers["authorization"]
    for key in (None, "", "Bearer", "Bearer wrong", f"Basic {API_KEY}", f"Bearer {API_KEY}x"):
        for path in ("/v1/accounts", "/v1/nothing", "/v1"):
            response = await world.api.get(path, headers={"Authorization": key} if key else {})
            assert refusal(response) == (401, "unauthorized")
    for path in ("/healthz", "/readyz", "/openapi.json"):
        assert (await world.api.get(path)).status_code == 200


async def test_unknown_routes_and_methods_are_problems_too(world):
    assert refusal(await world.api.get("/v1/nothing")) == (404, "not_found")
    response = await world.api.post(A)
    assert refusal(response) == (405, "method_not_allowed")
    assert set(response.headers["allow"].split(", ")) == {"PUT", "GET", "DELETE"}


async def test_an_invalid_or_unknown_field_is_named(world, endpoint):
    here, endpoints, events = path_of(endpoint), f"{A}/endpoints", f"{A}/events"
    cases = [
        ("PUT", A, {"policy": "lenient"}, "policy"),
        ("PUT", A, {"envelope": "xml"}, "envelope"),
        ("PUT", A, {"nmae": "x"}, "nmae"),
        ("PUT", "/v1/accounts/a b", {}, "account"),
        ("PUT", "/v1/accounts/a%0A", {}, "account"),
        ("PUT", "/v1/accounts/" + "a" * 257, {}, "256"),
        ("POST", events, {"type": "a"}, "data"),
        *[("POST", events, EVENT | {"type": t}, "type") for t in ("a\nb", "a\n", "", "é", "a*")],
        ("POST", events, EVENT | {"type": "a" * 257}, "256"),
        ("POST", events, EVENT | {"environment": "moon"}, "environment"),
        ("POST", events, EVENT | {"occurred_at": "2020-01-01T00:00:00"}, "occurred_at"),
        ("POST", events, EVENT | {"occurred_at": "0001-01-01T00:00:00+05:00"}, "occurred_at"),
        ("POST", events, EVENT | {"idempotency_key": "\0"}, "idempotency_key"),
        ("POST", endpoints, {}, "url"),
        ("POST", endpoints, {"url": URL, "event_types": []}, "event_types"),
        ("POST", endpoints, {"url": URL, "event_types": ["a.*.b"]}, "event_types"),
        ("POST", endpoints, {"url": URL, "filter": {"a": []}}, "filter"),
        ("POST", endpoints, {"url": URL, "filter": {"a..b": [1]}}, "filter"),
        ("POST", endpoints, {"url": URL, "environment": "moon"}, "environment"),
        *[("POST", endpoints, {"url": URL, "secret": secret(n)}, "secret") for n in (23, 76)],
        ("PATCH", here, {"environment": "sandbox"}, "environment"),
        ("PATCH", here, {"event_types": []}, "event_types"),
        ("PATCH", here, {"headers": {f"X-{n}": "v" for n in range(21)}}, "20"),
        ("POST", f"{here}/secret/rotate", {"grace": "-1h"}, "grace"),
        ("POST", f"{here}/recover", {}, "since"),
        *[("GET", f"{events}?limit={n}", None, "limit") for n in (0, 501, "many")],
        ("GET", f"{events}?cursor=zz", None, "cursor"),
        ("GET", f"{events}?colour=red", None, "colour"),
        ("GET", f"{here}/deliveries?state=lost", None, "state"),
        ("GET", f"{here}/deliveries?since=yesterday", None, "since"),
    ]
    for method, path, body, field in cases:
        code, detail = await refused(world, method, path, body)
        assert (code, field in detail) == ("invalid_request", True), (path, body, detail)


async def test_input_at_its_limits_is_accepted(world):
    account = "Az09._-:@+|".ljust(256, "a")
    await world.account(account)
    headers = {f"X-{n}": "v" for n in range(20)}
    for length in (24, 75):
        url = URL.ljust(4096, "k")
        endpoint = await world.endpoint(url, account, headers=headers, secret=secret(length))
        assert (endpoint["url"], endpoint["secret"]) == (url, secret(length))
    assert len((await world.publish("Az09._-:/".ljust(256, "a"), 1, account))["deliveries"]) == 2


async def test_a_bad_url_is_refused_when_saved(world, endpoint):
    for url, code in [
        ("http://h.test/CANARY", "insecure_url"),
        ("https://127.0.0.1/CANARY", "unsafe_address"),
        ("https://[::1]/CANARY", "unsafe_address"),
        ("https://a..test/CANARY", "invalid_url"),
        ("ftp://h.test/CANARY", "invalid_url"),
        ("https://h.test:CANARY/", "invalid_url"),
        (URL.ljust(4097, "k"), "invalid_url"),
    ]:
        for method, path in (("POST", f"{A}/endpoints"), ("PATCH", path_of(endpoint))):
            found, detail = await refused(world, method, path, {"url": url})
            assert (found, "CANARY" in detail) == (code, False)
    assert [each["url"] for each in await world.pages("/endpoints")] == [URL]


async def test_reserved_headers_and_line_breaks_are_refused(world, endpoint):
    bad = [{name: "x"} for name in ("Host", "content-LENGTH", "Webhook-Id")] + [{"X": "a\r\nb"}]
    for headers in bad:
        for method, path in (("POST", f"{A}/endpoints"), ("PATCH", path_of(endpoint))):
            _, detail = await refused(world, method, path, {"url": URL, "headers": headers})
            assert "headers" in detail


class Upload:
    """A request that sends the start of its body, and the rest only at `finish`."""

    def __init__(self, world, path, start, rest):
        self.sent, self._go_on = asyncio.Event(), asyncio.Event()
        self._response = asyncio.create_task(world.api.post(path, content=self._body(start, rest)))

    async def _body(self, start, rest):
        yield start
        self.sent.set()
        await self._go_on.wait()
        yield rest

    async def finish(self):
        self._go_on.set()
        return (await self._response).status_code


async def uploads(world, count, *arguments):
    started = [Upload(world, *arguments) for _ in range(count)]
    for upload in started:
        await upload.sent.wait()
    return started


async def test_past_what_it_can_hold_the_server_answers_503_and_then_recovers(world, endpoint):
    start, rest = b" " * (10 * MIB - 99), b'{"events":[]}'
    held = await uploads(world, 4, BATCH, start, rest)
    response = await world.api.post(BATCH, content=start + rest)
    assert (refusal(response), response.headers["retry-after"]) == ((503, "unavailable"), "1")
    await world.publish()
    assert {await upload.finish() for upload in held} == {202}
    assert (await world.api.post(BATCH, content=start + rest)).status_code == 202


async def test_a_body_takes_room_only_for_the_bytes_that_have_come(world, endpoint):
    stalled = await uploads(world, 20, BATCH, b"{", b'"events":[]}')
    chunked = await uploads(world, 200, f"{A}/events", b'{"type":"a",', b'"data":1}')
    assert set(await asyncio.gather(*(each.finish() for each in stalled + chunked))) == {202}


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        (BATCH, lambda: b'{"events": [%b0]}' % (b"0," * 1_000_000), 413),
        (BATCH, lambda: b'{"events": [%bNaN]}' % (b"0," * 1_000_000), 413),
        (BATCH, lambda: b'{%b"events":7}' % (b'"events":[],' * 170_000), 422),
        (BATCH, lambda: b'{"%b":1}' % (b"k" * 2_000_000), 422),
        (f"{A}/endpoints", lambda: b'{"filter":{"a":[%b0]}}' % (b"0," * 500_000), 422),
        (f"{A}/endpoints", lambda: b'{"event_types":[%b[]]}' % (b"[]," * 300_000), 422),
    ],
)
async def test_a_body_of_many_small_parts_is_refused_cheaply(world, endpoint, path, body, status):
    content = body()
    tracemalloc.start()
    try:
        response = await world.api.post(path, content=content)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert response.status_code == status
    assert len(response.content) < 1000
    assert peak < 10 * len(content)
