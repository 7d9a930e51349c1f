"""`pombo publish`."""

from __future__ import annotations

import os
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from pombo.cli.commands.deliveries import DELIVERY_COLUMNS
from pombo.cli.lines import Lines
from pombo.cli.options import channel_option, given, moment, remote
from pombo.cli.output import Output, warn
from pombo.models import MAX_BATCH_BYTES, MAX_BATCH_EVENTS, BatchEvent, Refused

if TYPE_CHECKING:
    from pombo.client import BatchItem, Pombo

# A batch is sent once its data passes this size. The rest of the request's limit is left for the
# event that crossed the line, and for the events' other fields.
_FULL_BYTES = MAX_BATCH_BYTES // 4


@click.command()
@click.argument("account", required=False)
@click.argument("event_type", metavar="[TYPE]", required=False)
@click.argument("data", required=False)
@click.option("--environment", help="By default, the server's first.")
@click.option("--occurred-at", type=moment, metavar="TIME", help="By default, now.")
@click.option("--idempotency-key", help="A repeat with the same key publishes nothing new.")
@click.option(
    "--tag",
    "tags",
    multiple=True,
    callback=lambda _context, _option, values: list(values) or None,
    help="Something to find the event by, such as order:1234. Can be repeated.",
)
@channel_option("A channel of the event.")
@click.option("--traceparent", help="The W3C trace context that the event belongs to.")
@click.option("--file", type=click.File("rb"), help="JSON Lines to publish; - is standard input.")
@click.option(
    "--key-prefix",
    help="Makes --file safe to repeat: a line with no idempotency key gets this and its number.",
)
@remote
def publish(
    pombo: Pombo,
    out: Output,
    account: str | None,
    event_type: str | None,
    data: str | None,
    file: BinaryIO | None,
    key_prefix: str | None,
    **fields: Any,
) -> None:
    """Publish one event, or a file of them.

    DATA is JSON, or - to read it from standard input. It is sent byte for byte.

    \b
    Each line of a file is one object, and may also have
    "environment", "occurred_at", "channels", "tags", "traceparent" and "idempotency_key":
      {"account": "acme", "type": "invoice.paid", "data": {"id": 7}}
    """
    if file and not given(account=account, **fields):
        _publish_file(pombo, out, Lines(file, BatchEvent, "Publishing"), key_prefix)
    elif account and event_type and data and not (file or key_prefix):
        raw = sys.stdin.buffer.read(MAX_BATCH_BYTES) if data == "-" else os.fsencode(data)
        event = pombo.publish(account, event_type, raw.removeprefix(BOM_UTF8), **fields)
        out.record(event, deliveries=DELIVERY_COLUMNS)
    else:
        raise click.UsageError("Give ACCOUNT, TYPE and DATA, or else --file with no event options.")


def _publish_file(pombo: Pombo, out: Output, lines: Lines[BatchEvent], prefix: str | None) -> None:
    published = 0
    for batch in _batches(lines, prefix):
        try:
            results = pombo.publish_batch(batch.values())
        except BaseException:
            warn(
                f"Stopped after {published:,} events. Lines {min(batch)} to {max(batch)} "
                "were not confirmed, and later ones were not sent."
            )
            raise
        for number, result in zip(batch, results, strict=True):
            if isinstance(result, Refused):
                lines.refuse(number, f"{result.error.detail} ({result.error.code})")
            else:
                published += 1
    summary = {"published": published, "bad_lines": lines.bad}
    out.line(summary, f"Published: {published:,}. Bad lines: {lines.bad:,}.")
    if lines.bad:
        raise SystemExit(1)


def _batches(lines: Lines[BatchEvent], prefix: str | None) -> Iterator[dict[int, BatchItem]]:
    batch: dict[int, BatchItem] = {}
    size = 0
    for number, event in lines:
        batch[number] = {
            "account": event.account,
            "type": event.type,
            "data": event.data,
            "environment": event.environment,
            "occurred_at": event.occurred_at,
            "channels": event.channels,
            "tags": event.tags,
            "traceparent": event.traceparent,
            "idempotency_key": event.idempotency_key or (f"{prefix}:{number}" if prefix else None),
        }
        size += len(event.data)
        if len(batch) == MAX_BATCH_EVENTS or size >= _FULL_BYTES:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch
