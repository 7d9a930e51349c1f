"""OpenTelemetry spans: one for each publish, and under it one for each attempt.

Spans are made after the commit that records their event or attempt, so nothing that was rolled
back is reported, and an attempt whose node crashed is reported by the node that takes it over.

Span ids are hashes of the event's or the attempt's own id, and so is the trace id of an event
published outside any trace. Any node can therefore work out an attempt's parent, days later, from
the publisher's `traceparent` alone.
"""

import asyncio
import os
import time
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from importlib.metadata import entry_points, version
from threading import Thread

from opentelemetry.context import Context
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import (
    NonRecordingSpan,
    Span,
    SpanContext,
    SpanKind,
    StatusCode,
    TraceFlags,
    set_span_in_context,
)

from pombo.domain import causes
from pombo.domain.ids import event_time
from pombo.domain.records import Delivery
from pombo.rules.locked_account import Changes, NewlyPublished, Recorded

_NS = 1000  # In a microsecond.
_LAST_EXPORT_S = 5
_NO_PARENT = Context()


class _ChosenIds(IdGenerator):
    """Gives the SDK the ids that were worked out for the next span."""

    trace_id = span_id = 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id


class Spans:
    def __init__(self, exporter_names: Sequence[str]) -> None:
        exporters = list(map(_exporter, exporter_names))
        self._ids = _ChosenIds()
        self._provider = TracerProvider(
            resource=_resource(), id_generator=self._ids, shutdown_on_exit=False
        )
        for exporter in exporters:
            self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("pombo", version("pombo"))

    def report(self, changes: Changes) -> None:
        for published in changes.published:
            self._report_publish(published)
        for recorded in changes.recorded:
            self._report_attempt(recorded)

    def with_traceparent(self, headers: dict[str, str], delivery: Delivery) -> dict[str, str]:
        """Add the context of the attempt that is about to start, unless the endpoint sets one."""
        if any(name.lower() == "traceparent" for name in headers):
            return headers
        trace_id, _, sampled = self._trace(delivery.event_id, delivery.traceparent)
        span_id = _attempt_span_id(delivery, delivery.attempt_count + 1)
        return headers | {"traceparent": f"00-{trace_id:032x}-{span_id:016x}-{sampled:02x}"}

    async def close(self) -> None:
        """Export what is left. A collector that is down delays the exit by a few seconds only."""
        exporting = Thread(target=self._provider.shutdown, daemon=True)
        exporting.start()
        await asyncio.to_thread(exporting.join, _LAST_EXPORT_S)

    def _trace(self, event_id: str, traceparent: str | None) -> tuple[int, Context, bool]:
        """An event's trace id, the publisher's context, and whether the trace is sampled.

        The standard samplers decide by those two alone, so every node comes to the same answer.
        """
        if traceparent:
            _, trace_id, span_id, flags = (int(part, 16) for part in traceparent.split("-"))
            parent = _context(trace_id, span_id, flags)
        else:
            trace_id, parent = _hashed(event_id, 16), _NO_PARENT
        decision = self._provider.sampler.should_sample(parent, trace_id, "publish").decision
        return trace_id, parent, decision is Decision.RECORD_AND_SAMPLE

    def _report_publish(self, published: NewlyPublished) -> None:
        event = published.event
        trace_id, parent, sampled = self._trace(event.id, published.traceparent)
        if not sampled:
            return
        attributes = {
            "pombo.account": published.account_id,
            "pombo.environment": event.environment,
            "pombo.event.id": event.id,
            "pombo.event.type": event.type,
        }
        self._ids.trace_id, self._ids.span_id = trace_id, _hashed(event.id, 8)
        now_ns = time.time_ns()
        arrived_ns = min(event_time(event.id) * _NS, now_ns)  # The id's time is rounded.
        self._start("publish", SpanKind.PRODUCER, parent, attributes, arrived_ns).end(now_ns)

    def _report_attempt(self, recorded: Recorded) -> None:
        delivery, attempt = recorded.delivery, recorded.attempt
        trace_id, _, sampled = self._trace(delivery.event_id, delivery.traceparent)
        if not sampled:
            return
        failure = None if attempt.succeeded else attempt.error or str(attempt.status_code)
        attributes = {
            "pombo.account": recorded.account_id,
            "pombo.event.id": delivery.event_id,
            "pombo.event.type": delivery.event_type,
            "pombo.endpoint.id": delivery.endpoint_id,
            "pombo.endpoint.origin": recorded.origin,
            "pombo.delivery.id": delivery.id,
            "pombo.delivery.trigger": delivery.trigger,
            "pombo.delivery.reason": delivery.reason,
            "pombo.attempt.number": attempt.number,
            # Only the code: a cause's detail may quote the receiver.
            "pombo.attempt.cause": causes.read(attempt.cause)[1],
            "http.response.status_code": attempt.status_code,
            "error.type": failure,
        }
        parent = _context(trace_id, _hashed(delivery.event_id, 8), TraceFlags.SAMPLED)
        self._ids.span_id = _attempt_span_id(delivery, attempt.number)
        span = self._start("attempt", SpanKind.CLIENT, parent, attributes, attempt.started_at * _NS)
        if failure:
            span.set_status(StatusCode.ERROR)
        span.end(attempt.ended_at * _NS)

    def _start(
        self,
        name: str,
        kind: SpanKind,
        parent: Context,
        attributes: Mapping[str, str | int | None],
        start_ns: int,
    ) -> Span:
        known = {key: value for key, value in attributes.items() if value is not None}
        return self._tracer.start_span(name, parent, kind, known, start_time=start_ns)


def _exporter(name: str) -> SpanExporter:
    for entry in entry_points(group="opentelemetry_traces_exporter", name=name):
        exporter: SpanExporter = entry.load()()
        return exporter
    raise LookupError(f"the exporter {name} is not installed; pombo[otel] has OTLP's http/protobuf")


def _resource() -> Resource:
    resource = Resource.create({SERVICE_VERSION: version("pombo"), "process.pid": os.getpid()})
    # A name given to `create` would win over the operator's, so Pombo's replaces only the default.
    if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
        return resource.merge(Resource({SERVICE_NAME: "pombo"}))
    return resource


def _context(trace_id: int, span_id: int, flags: int) -> Context:
    span = NonRecordingSpan(SpanContext(trace_id, span_id, True, TraceFlags(flags)))
    return set_span_in_context(span, _NO_PARENT)


def _attempt_span_id(delivery: Delivery, number: int) -> int:
    return _hashed(f"{delivery.id} {number}", 8)


def _hashed(text: str, size_bytes: int) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=size_bytes).digest())
