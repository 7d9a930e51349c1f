"""An account's history as a file, which is written while it is being read."""

import csv
import io
import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict

from pombo import models
from pombo.domain.records import Account
from pombo.domain.refusal import BrokenOff, Refusal, not_found
from pombo.engine import Engine
from pombo.operations import explaining
from pombo.operations.access import audit
from pombo.operations.paging import time_range
from pombo.operations.search.scan import Filters, Scan
from pombo.operations.search.viewer import PLATFORM, Viewer
from pombo.store import Transaction, Unavailable, accounts
from pombo.store.history import deliveries

MEDIA_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv; charset=utf-8"}

_STEP_DELIVERIES = 100
_EVENT_COLUMNS = [
    "created_at",
    "occurred_at",
    "type",
    "environment",
    "channels",
    "tags",
    "idempotency_key",
]
_DELIVERY_COLUMNS = ["endpoint_id", "url", "trigger", "state", "reason", "attempt_count"]
_ATTEMPT_COLUMNS = ["started_at", "status_code", "error", "cause"]
_HEADER = [
    "event_id",
    *_EVENT_COLUMNS,
    "delivery_id",
    *_DELIVERY_COLUMNS,
    *(f"last_{name}" for name in _ATTEMPT_COLUMNS),
]
# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value. Text
# that starts with an apostrophe is escaped too, so that a reader can always take one off.
_NOT_KEPT_AS_TEXT = re.compile(
    r"(?i)\s*+[-=+@'＝＋－＠]|[\t\r\n]|[\d\s.,:/%e+-]++\Z|(true|false)\Z"
)


class ExportQuery(models.Input):
    since: models.Time | None = None
    until: models.Time | None = None
    tag: models.Tag | None = None
    type: models.TypePattern | None = None
    environment: models.Label | None = None
    format: models.ExportFormat = "jsonl"
    bodies: bool = False


class Export(NamedTuple):
    headers: dict[str, str]  # For the HTTP answer.
    chunks: AsyncGenerator[bytes]


class _Delivery(models.DeliveryDetail, kw_only=True):
    url: str


class _Event(models.Event, kw_only=True):
    deliveries: list[_Delivery]
    body: str | msgspec.UnsetType | None


async def export_events(
    engine: Engine, account_id: str, query: ExportQuery, viewer: Viewer = PLATFORM
) -> Export:
    """Whatever can refuse the export is checked here, before the first chunk is asked for."""
    if query.environment and not viewer.sees(query.environment):
        raise not_found("environment")
    async with engine.reading(account_id) as (tx, account):
        await engine.endpoints.load(tx, [account])
    environment = query.environment or viewer.environment
    # A tag is the platform's data, which must go when its event is erased, so it is not logged.
    details = msgspec.to_builtins(query) | {"format": query.format, "environment": environment}
    details |= {"tag": True} if query.tag else {}
    await audit.record_reading(engine, "events.exported", account_id, **details)
    filters = Filters(tag=query.tag, type=query.type, environment=environment)
    times = time_range(query.since, query.until)
    scan = Scan(engine.settings.retention, account, filters, times)
    headers = {
        "content-type": MEDIA_TYPES[query.format],
        "content-disposition": f'attachment; filename="events.{query.format}"',
    }
    return Export(headers, _chunks(engine, account, scan, query, viewer))


async def _chunks(
    engine: Engine, account: Account, scan: Scan, query: ExportQuery, viewer: Viewer
) -> AsyncGenerator[bytes]:
    """No transaction is open while a chunk waits for its reader."""
    if query.format == "csv":
        # Without the mark, Excel does not read the file as UTF-8.
        yield BOM_UTF8 + _csv([[*_HEADER, "body"] if query.bodies else _HEADER])
    while not scan.finished:
        try:
            async with engine.read_in_background() as tx:
                current = (await accounts.with_keys(tx, [account.key])).get(account.key)
                if current is None:
                    raise BrokenOff("The account was deleted during its export.")
                found = await _read_step(engine, tx, current, scan, query.bodies, viewer)
                if query.format == "csv":
                    chunk = _csv([row for event in found for row in _rows(event)])
                else:
                    chunk = msgspec.json.Encoder().encode_lines(found)
        except (Refusal, Unavailable) as error:
            raise BrokenOff(error.detail) from error
        if chunk:
            yield chunk


async def _read_step(
    engine: Engine, tx: Transaction, account: Account, scan: Scan, bodies: bool, viewer: Viewer
) -> list[_Event]:
    [live] = await engine.endpoints.load(tx, [account])
    found = await scan.step(tx, 1 + _STEP_DELIVERIES // max(1, len(live)), bodies)
    rows = await deliveries.of_events(tx, [event.id for event, _ in found])
    endpoint_ids = {row.endpoint_id for row in rows}
    urls = {each: await viewer.url(tx, account, live, each) for each in endpoint_ids}
    by_event: dict[str, list[_Delivery]] = defaultdict(list)
    for each in await explaining.detailed(engine, tx, account, rows, body_kept=False):
        by_event[each.event_id].append(_Delivery(**asdict(each), url=urls[each.endpoint_id]))
    return [
        _Event(
            **asdict(viewer.event(event)),
            deliveries=by_event[event.id],
            body=(body.decode() if body else None) if bodies else msgspec.UNSET,
        )
        for event, body in found
    ]


def _rows(event: _Event) -> Iterator[list[object]]:
    """A row for each delivery, or one if there is none. Only the first has the body."""
    own = [event.id, *(getattr(event, name) for name in _EVENT_COLUMNS)]
    body = [] if event.body is msgspec.UNSET else [event.body]
    made: Sequence[_Delivery | None] = event.deliveries or [None]
    for delivery in made:
        last = delivery.attempts[-1] if delivery and delivery.attempts else None
        yield [
            *own,
            *(getattr(delivery, name, None) for name in ["id", *_DELIVERY_COLUMNS]),
            *(getattr(last, name, None) for name in _ATTEMPT_COLUMNS),
            *body,
        ]
        body = [None] * len(body)


def _csv(rows: list[list[object]] | list[list[str]]) -> bytes:
    text = io.StringIO()
    # Every cell is quoted, so that a spreadsheet set to another separator cannot split one.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def _cell(value: object) -> object:
    match value:
        case datetime():
            return msgspec.to_builtins(value)
        case list():
            return _cell("\n".join(value))
        case str() if _NOT_KEPT_AS_TEXT.match(value):
            return f"'{value}"
    return value
