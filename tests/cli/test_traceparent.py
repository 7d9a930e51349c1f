"""A publisher's trace context, given to the client or to `pombo publish`."""

import json

from pombo import Pombo
from tests.cli.conftest import Terminal
from tests.support.collector import collecting
from tests.support.service import Service

ITEM = {"account": "acme", "type": "order.paid", "data": 1}


def test_every_way_of_publishing_passes_the_context_on():
    traces = [digit * 32 for digit in "1234"]
    one, batched, typed, in_file = (f"00-{trace}-00f067aa0ba902b7-01" for trace in traces)
    with (
        collecting() as collector,
        Service(env=collector.variables) as service,
        Pombo(service.url, service.api_key, trust_env=False) as pombo,
    ):
        pombo.put_account("acme")
        first = pombo.publish(**ITEM, idempotency_key="k", traceparent=one)
        # A repeat from another trace is still the same event.
        assert pombo.publish(**ITEM, idempotency_key="k", traceparent=typed).id == first.id
        pombo.publish_batch([ITEM | {"traceparent": batched}])
        run = Terminal(service.data_dir)
        run("publish", "acme", "order.paid", "1", "--traceparent", typed)
        run("publish", "--file", "-", input=json.dumps(ITEM | {"traceparent": in_file}))
        service.stop()
    assert sorted(span.trace_id for span in collector.spans("publish")) == traces
