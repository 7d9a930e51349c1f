"""An OTLP collector on loopback, which keeps the spans that it is sent."""

from contextlib import contextmanager
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from tests.support.using import stub


class Span(NamedTuple):
    name: str
    trace_id: str
    id: str
    parent_id: str
    failed: bool
    attributes: dict
    resource: dict


def _values(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


class Collector:
    def __init__(self, server):
        self.server = server
        self.variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": server.url}

    @property
    def received(self):
        return b"".join(request.body for request in self.server.requests)

    def spans(self, name):
        assert {request.path for request in self.server.requests} <= {"/v1/traces"}
        return [
            Span(
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                span.status.code == Status.STATUS_CODE_ERROR,
                _values(span.attributes),
                _values(group.resource.attributes),
            )
            # Messages that are joined end to end read as one, with their lists joined.
            for group in ExportTraceServiceRequest.FromString(self.received).resource_spans
            for scope in group.scope_spans
            for span in scope.spans
            if span.name == name
        ]


@contextmanager
def collecting():
    with stub() as server:
        yield Collector(server)
