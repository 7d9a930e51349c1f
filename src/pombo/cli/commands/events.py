"""`pombo events` and `pombo trouble`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pombo.cli.commands.deliveries import ATTEMPT_COLUMNS, DELIVERY_COLUMNS
from pombo.cli.options import Command, choice, limit_options, one_more, remote, time_options
from pombo.cli.output import Output, cell, print_grid, warn
from pombo.cli.text import printable
from pombo.models import (
    DeliveryDetail,
    EndpointStory,
    Event,
    ExportFormat,
    Period,
    RankedBy,
    Reason,
    SkipReason,
)

if TYPE_CHECKING:
    from pombo.client import Pombo

_COLUMNS = ["id", "created_at", "environment", "type", "tags"]
_SKIPPED: dict[SkipReason, str] = {
    "added_later": "it was added after the event",
    "test": "the event was a test of another endpoint",
    "environment": "it is in another environment",
    "type": "it does not take this type",
    "channel": "the event is in none of its channels",
    "filter": "the data does not match its filter",
    "earlier_settings": "the event did not match the settings that it had then",
}


def _filter_options(command: Command) -> Command:
    tag = click.option("--tag", help="Only those with this tag.")
    kind = click.option("--type", help="Only those of this type, or a prefix such as 'invoice.*'.")
    environment = click.option("--environment", help="Only those in this environment.")
    return tag(kind(environment(time_options("events published")(command))))


@click.group()
def events() -> None:
    """Find, follow, export or erase what was published."""


@events.command("list")
@click.argument("account")
@_filter_options
@click.option("--idempotency-key", help="Only the one with this key.")
@click.option("--contains", metavar="TEXT", help="Only those whose kept body holds this text.")
@limit_options
@remote
def list_events(pombo: Pombo, out: Output, account: str, limit: int | None, **filters: Any) -> None:
    """List an account's events, newest first."""
    out.table(pombo.list_events(account, limit=one_more(limit), **filters), _COLUMNS, limit)


@events.command()
@click.argument("text")
@click.option("--account", help="Search this account alone, and its bodies too.")
@limit_options
@remote
def search(pombo: Pombo, out: Output, text: str, account: str | None, limit: int | None) -> None:
    """Find events by an event id, a delivery id, a tag or text."""
    if account:
        out.table(pombo.list_events(account, q=text, limit=one_more(limit)), _COLUMNS, limit)
        return
    found = list(pombo.find_events(text, limit=one_more(limit)))
    out.table(found, ["account", *_COLUMNS], limit)
    if not found:
        warn("Only ids and tags were searched. Give --account to search its bodies too.")


@events.command("show")
@click.argument("account")
@click.argument("event")
@remote
def show_event(pombo: Pombo, out: Output, account: str, event: str) -> None:
    """Show an event, with its body and deliveries."""
    out.record(pombo.get_event(account, event), deliveries=DELIVERY_COLUMNS)


@events.command()
@click.argument("account")
@click.argument("event")
@remote
def story(pombo: Pombo, out: Output, account: str, event: str) -> None:
    """Show what became of an event at each endpoint, or why one did not get it."""
    told = pombo.get_event_story(account, event)
    if out.as_json:
        return out.line(told, "")
    print_grid([[name, cell(getattr(told, name))] for name in Event.__struct_fields__])
    for endpoint in told.endpoints:
        click.echo("\n" + printable(_heading(endpoint)))
        for delivery in endpoint.deliveries:
            click.echo(printable(_progress(delivery)))
            if delivery.attempts:
                out.table(delivery.attempts, ATTEMPT_COLUMNS)


def _heading(endpoint: EndpointStory) -> str:
    outcome = "arrived" if endpoint.arrived else "has not arrived"
    if endpoint.skipped:
        outcome = f"not sent, because {_SKIPPED[endpoint.skipped]}"
    if endpoint.removed or endpoint.changed_since:
        outcome += f". The endpoint has been {'removed' if endpoint.removed else 'changed'} since"
    kind = None if endpoint.kind == "webhook" else endpoint.kind
    about = ", ".join(filter(None, [kind, endpoint.description, endpoint.endpoint_id]))
    return f"{endpoint.url} ({about}): {outcome}."


def _progress(delivery: DeliveryDetail) -> str:
    text = f"{delivery.id} ({delivery.trigger}): {delivery.state}"
    if delivery.reason:
        text += f", {delivery.reason}"
    if waiting := delivery.waiting:
        text += f", waiting for {waiting.reason}"
        text += f" until {cell(waiting.until)}" if waiting.until else ""
        text += f" behind {waiting.behind}" if waiting.behind else ""
    return text


@events.command()
@click.argument("account")
@_filter_options
@click.option("--format", type=choice(ExportFormat), help="jsonl, unless the file ends in .csv.")
@click.option("--bodies", is_flag=True, help="Add the bodies that are still kept.")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write. By default, standard output.",
)
@remote
def export(
    pombo: Pombo, out: Output, account: str, output: Path | None, format: str | None, **query: Any
) -> None:
    """Export an account's events with their deliveries, newest first."""
    is_csv = format == "csv" if format else bool(output and output.suffix.lower() == ".csv")
    pieces = pombo.export_events(account, format="csv" if is_csv else "jsonl", **query)
    if output:
        size = _save(pieces, output)
        out.line({"file": str(output), "bytes": size}, f"Wrote {size:,} bytes to {output}.")
    elif sys.stdout.isatty():  # Events can hold text that a terminal would take for commands.
        raise click.UsageError("Give --output, or send the output to a file or a pipe.")
    else:
        sys.stdout.buffer.writelines(pieces)


def _save(pieces: Iterator[bytes], path: Path) -> int:
    """The file gets its name only when it is whole."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            size = sum(map(file.write, pieces))
        partial.replace(path)
    except OSError as error:
        raise click.FileError(str(path), error.strerror) from None
    finally:
        partial.unlink(missing_ok=True)
    return size


@events.command()
@click.argument("account")
@click.argument("event")
@click.confirmation_option(
    prompt="Erase the event's body and tags, and cancel its pending deliveries?"
)
@remote
def delete(pombo: Pombo, out: Output, account: str, event: str) -> None:
    """Erase an event's body and tags, and cancel its pending deliveries."""
    pombo.delete_event(account, event)
    out.line({"deleted": event}, f"Erased {event}.")


@click.command()
@click.option("--period", type=choice(Period), default="hour", help="By default, the last hour.")
@click.option("--by", type=choice(RankedBy), default="endpoint", help="By default, endpoint.")
@click.option("--account", help="Only this account's endpoints.")
@click.option("--reason", type=choice(Reason), metavar="REASON", help="Only losses of this kind.")
@remote
def trouble(pombo: Pombo, out: Output, **query: Any) -> None:
    """Rank endpoints or accounts by their lost and stuck deliveries, the worst first."""
    which = ["endpoint_id", "url"] if query["by"] == "endpoint" else ["endpoint_count"]
    cause = ["reason", "waiting_for", "status_code", "error", "began_at"]
    columns = ["account", "account_name", *which, "lost", "stuck", *cause]
    out.table(pombo.list_trouble(**query), columns)
