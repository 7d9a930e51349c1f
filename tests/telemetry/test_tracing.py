"""Spans, as an OTLP collector receives them."""

import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
from structlog.testing import capture_logs

from pombo.domain.outcome import Outcome
from pombo.domain.times import DAY, MINUTE
from pombo.domain.traceparents import read_traceparent
from pombo.telemetry.spans import Spans
from pombo.telemetry.tracing import exporter_names, start_tracing
from tests.support.collector import collecting
from tests.support.nodes import Nodes
from tests.support.world import HOLD, A, sqlite_only

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{CALLER}-01"
EVENT = {"type": "order.paid", "data": {"card": "data-token"}}


@pytest.fixture
def collector(monkeypatch):
    with collecting() as collector:
        for name, value in collector.variables.items():
            monkeypatch.setenv(name, value)
        yield collector


@asynccontextmanager
async def traced(world):
    """Trace the world's present node. Its spans have been exported when the block ends."""
    spans = Spans(["otlp_proto_http"])
    world.engine.trace_with(spans)
    yield
    await spans.close()


@pytest.fixture
async def endpoint(world):
    await world.account(policy="standard")
    url = "https://user:password-token@h.test/path-token?query-token"
    return await world.endpoint(url, headers={"X-Key": "header-token"})


async def test_attempts_days_later_are_in_the_publishers_trace(world, endpoint, collector):
    world.sender.script(Outcome(status_code=503, excerpt=b"excerpt-token"))
    async with traced(world):
        answer = await world.api.post(
            A + "/events", json=EVENT, headers={"traceparent": TRACEPARENT}
        )
    [delivery] = answer.json()["deliveries"]
    await world.crash()
    world.clock.now += 2 * DAY
    await world.open()
    async with traced(world):
        await world.settle()
        await world.call("POST", f"/deliveries/{delivery['id']}/resend")

    [publish], attempts = collector.spans("publish"), collector.spans("attempt")
    assert (publish.trace_id, publish.parent_id) == (TRACE, CALLER)
    assert publish.resource["service.name"] == "pombo"
    assert {(span.trace_id, span.parent_id) for span in attempts} == {(TRACE, publish.id)}
    assert len({span.id for span in attempts}) == 3
    assert [span.failed for span in attempts] == [True, False, False]
    assert attempts[0].attributes == {
        "pombo.account": "acme",
        "pombo.event.id": delivery["event_id"],
        "pombo.event.type": "order.paid",
        "pombo.endpoint.id": endpoint["id"],
        "pombo.endpoint.origin": "https://h.test",
        "pombo.delivery.id": delivery["id"],
        "pombo.delivery.trigger": "event",
        "pombo.attempt.number": 1,
        "http.response.status_code": 503,
        "error.type": "503",
    }
    assert b"-token" not in collector.received
    assert not any("traceparent" in sent.request.headers for sent in world.sender.sent)


async def test_an_outbox_row_and_a_publish_are_traced_across_nodes(postgres_url, collector):
    other = "1" * 32
    async with Nodes(postgres_url) as nodes:
        front = await nodes.start(role="api")
        await front.customer()
        await front.api.post(A + "/events", json=EVENT, headers={"traceparent": TRACEPARENT})
        async with front.engine.store.write() as tx:
            sql = "INSERT INTO outbox (account, type, data, traceparent) VALUES ($1, $2, '1', $3)"
            await tx.fetch(sql, "acme", "order.paid", f"00-{other}-{CALLER}-01")
        await nodes.start(role="worker")
        await front.delivered(2)
    publishes = collector.spans("publish")
    assert {(s.trace_id, s.parent_id) for s in publishes} == {(TRACE, CALLER), (other, CALLER)}
    attempts = {(span.trace_id, span.parent_id) for span in collector.spans("attempt")}
    assert attempts == {(span.trace_id, span.id) for span in publishes}


@sqlite_only
async def test_an_attempt_lost_in_a_crash_is_reported_by_the_next_node(world, endpoint, collector):
    world.sender.script(HOLD)
    async with traced(world):
        await world.publish(traceparent=TRACEPARENT)
    await world.restart()
    async with traced(world):
        await world.advance(MINUTE)
    found = [(s.trace_id, s.attributes.get("error.type")) for s in collector.spans("attempt")]
    assert found == [(TRACE, "interrupted"), (TRACE, None)]


@sqlite_only
async def test_a_message_from_svixs_api_is_in_the_publishers_trace(world, endpoint, collector):
    message, headers = {"eventType": "a", "payload": {}}, {"traceparent": TRACEPARENT}
    async with traced(world):
        await world.api.post("/api/v1/app/acme/msg", json=message, headers=headers)
    [publish], [attempt] = collector.spans("publish"), collector.spans("attempt")
    assert (publish.trace_id, publish.parent_id, attempt.parent_id) == (TRACE, CALLER, publish.id)


@sqlite_only
async def test_a_batchs_events_take_its_header_unless_they_have_their_own(world, collector):
    await world.account()
    contexts = [None, f"00-{'1' * 32}-{CALLER}-01", "not one"]
    events = [EVENT | {"account": "acme", "traceparent": each} for each in contexts]
    async with traced(world):
        headers = {"traceparent": TRACEPARENT}
        await world.api.post("/v1/events/batch", json={"events": events}, headers=headers)
    first, second, third = collector.spans("publish")
    assert (first.trace_id, second.trace_id, third.parent_id) == (TRACE, "1" * 32, "")


@sqlite_only
@pytest.mark.parametrize("world_options", [{"send_traceparent": True}])
async def test_receivers_get_the_attempts_context_if_the_operator_asks(world, endpoint, collector):
    await world.endpoint("https://h.test/own", headers={"Traceparent": "theirs"})
    world.sender.script(500, url=endpoint["url"].replace("***", "user:password-token"))
    async with traced(world):
        await world.publish(traceparent=TRACEPARENT)
        await world.advance(MINUTE)
    [own] = world.sender.to("https://h.test/own")
    assert own.request.headers == {"Traceparent": "theirs"}
    told = [sent.request.headers["traceparent"] for sent in world.sender.sent if sent is not own]
    spans = collector.spans("attempt")
    ids = [span.id for span in spans if span.attributes["pombo.endpoint.id"] == endpoint["id"]]
    assert len(told) == 2
    assert told == [f"00-{TRACE}-{each}-01" for each in ids]


@sqlite_only
async def test_a_trace_is_sampled_whole_or_not_at_all(world, endpoint, collector, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "hooks")
    async with traced(world):
        await world.publish_many(60)
        await world.publish(traceparent=f"00-{TRACE}-{CALLER}-00")
    publishes = collector.spans("publish")
    assert 0 < len(publishes) < 60
    assert publishes[0].resource["service.name"] == "hooks"
    assert TRACE not in {span.trace_id for span in publishes}
    attempts = {(span.trace_id, span.parent_id) for span in collector.spans("attempt")}
    assert attempts == {(span.trace_id, span.id) for span in publishes}


@sqlite_only
async def test_while_tracing_is_off_no_context_is_stored(world, endpoint):
    await world.publish(traceparent=TRACEPARENT)
    assert await world.sql("SELECT traceparent FROM deliveries") == [(None,)]


@pytest.mark.slow
def test_while_tracing_is_off_its_library_is_not_loaded():
    script = "import sys, pombo.server.run; assert 'opentelemetry' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("variables", "names"),
    [
        ({"SERVICE_NAME": "x"}, []),
        ({"EXPORTER_OTLP_TRACES_ENDPOINT": "x"}, ["otlp_proto_http"]),
        ({"EXPORTER_OTLP_ENDPOINT": "x", "EXPORTER_OTLP_PROTOCOL": "grpc"}, ["otlp_proto_grpc"]),
        ({"EXPORTER_OTLP_ENDPOINT": "x", "SDK_DISABLED": "True"}, []),
        ({"EXPORTER_OTLP_ENDPOINT": "x", "TRACES_EXPORTER": "none"}, []),
        ({"TRACES_EXPORTER": "console, otlp"}, ["console", "otlp_proto_http"]),
    ],
)
def test_the_standard_variables_turn_tracing_on(variables, names):
    assert exporter_names({f"OTEL_{name}": value for name, value in variables.items()}) == names


def test_a_missing_package_is_named_and_does_not_stop_the_start(monkeypatch):
    with capture_logs() as logs:
        assert start_tracing({"OTEL_TRACES_EXPORTER": "pigeon"}) is None
        monkeypatch.setitem(sys.modules, "pombo.telemetry.spans", None)
        assert start_tracing({"OTEL_TRACES_EXPORTER": "otlp"}) is None
    assert "pigeon is not installed" in logs[0]["why"]
    assert "pombo[otel] is not installed" in logs[1]["why"]


@pytest.mark.parametrize(
    ("text", "read"),
    [
        (f" {TRACEPARENT}\t", TRACEPARENT),
        (f"01-{TRACE}-{CALLER}-01-more", TRACEPARENT),
        (f"{TRACEPARENT}-more", None),
        (f"ff-{TRACE}-{CALLER}-01", None),
        (f"00-{'0' * 32}-{CALLER}-01", None),
        (f"00-{TRACE}-{'0' * 16}-01", None),
        (TRACEPARENT.upper(), None),
        (TRACEPARENT[:-1], None),
    ],
)
def test_a_traceparent_is_read_as_the_standard_says(text, read):
    assert read_traceparent(text) == read
