"""`pombo keys`, `pombo event-types` and `pombo outbox`: what belongs to no one account."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TextIO

import click

from pombo.cli.options import choice, limit_options, one_more, remote
from pombo.cli.output import Output, warn
from pombo.client import PomboError
from pombo.models import MAX_BATCH_BYTES, Scope

if TYPE_CHECKING:
    from pombo.client import Pombo

_ABOUT_THE_ROW = {404, 409, 413, 422}  # Any other error would fail the next row too.


@click.group()
def keys() -> None:
    """Create and revoke API keys."""


@keys.command()
@click.argument("name")
@click.option("--scope", type=choice(Scope), required=True, help="What the key may do.")
@remote
def create(pombo: Pombo, out: Output, name: str, scope: Scope) -> None:
    """Make a key, and print it this once."""
    made = pombo.create_key(name, scope)
    warn(f"Created {made.id}. Keep the key now: it cannot be shown again.")
    out.line(made, made.key)


@keys.command("list")
@remote
def list_keys(pombo: Pombo, out: Output) -> None:
    """List the keys, by id and name."""
    out.table(pombo.list_keys(), ["id", "scope", "created_at", "name"])


@keys.command()
@click.argument("key_id")
@remote
def revoke(pombo: Pombo, out: Output, key_id: str) -> None:
    """Make a key stop working."""
    pombo.revoke_key(key_id)
    out.line({"revoked": key_id}, f"Revoked {key_id}.")


@click.group()
def event_types() -> None:
    """Keep the catalogue of event types."""


def _contents(_context: Any, _option: Any, file: TextIO | None) -> bytes | None:
    try:
        return file.read(MAX_BATCH_BYTES).encode() if file else None
    except UnicodeError:
        raise click.BadParameter("save the file as UTF-8.") from None


_JSON_FILE = click.File(encoding="utf-8-sig")


@event_types.command()
@click.argument("name")
@click.option("--description", default="", help="What it means, for the portal.")
@click.option("--example", type=_JSON_FILE, callback=_contents, help="A file of example data.")
@click.option("--schema", type=_JSON_FILE, callback=_contents, help="A JSON Schema file.")
@click.option("--enforce", is_flag=True, help="Refuse events whose data does not fit the schema.")
@remote
def put(pombo: Pombo, out: Output, name: str, **fields: Any) -> None:
    """Add a type, or replace all of it."""
    out.record(pombo.put_event_type(name, **fields))


@event_types.command("list")
@remote
def list_event_types(pombo: Pombo, out: Output) -> None:
    """List the types."""
    out.table(pombo.list_event_types(), ["name", "enforce", "description"])


@event_types.command()
@click.argument("name")
@remote
def show(pombo: Pombo, out: Output, name: str) -> None:
    """Show a type, with its example and schema."""
    out.record(pombo.get_event_type(name))


@event_types.command()
@click.argument("name")
@remote
def delete(pombo: Pombo, out: Output, name: str) -> None:
    """Take a type out of the catalogue. It can still be published."""
    pombo.delete_event_type(name)
    out.line({"deleted": name}, f"Deleted {name}.")


@click.group()
def outbox() -> None:
    """See, retry or discard the outbox rows that could not be published."""


@outbox.command()
@limit_options
@remote
def rejects(pombo: Pombo, out: Output, limit: int | None) -> None:
    """List the rows set aside, and why. --json includes their data."""
    found = pombo.list_outbox_rejects(limit=one_more(limit))
    out.table(found, ["id", "rejected_at", "account", "type", "code", "detail"], limit)


@outbox.command()
@click.argument("reject_ids", metavar="[ID]...", type=int, nargs=-1)
@click.option("--all", "every", is_flag=True, help="Try every row, oldest first.")
@remote
def retry(pombo: Pombo, out: Output, reject_ids: list[int], every: bool) -> None:
    """Publish rows that were set aside, once the cause is mended. Those still refused stay."""
    if every == bool(reject_ids):
        raise click.UsageError("Give the rows' ids, or --all.")
    if every:
        reject_ids = sorted(reject.id for reject in pombo.list_outbox_rejects())
        if not reject_ids:
            warn("No rows are set aside.")
    refused = 0
    for reject_id in reject_ids:
        try:
            event = pombo.retry_outbox_reject(reject_id)
        except PomboError as error:
            if error.status not in _ABOUT_THE_ROW:
                raise
            refused += 1
            warn(f"{reject_id}: {error.detail}")
        else:
            out.line(event, f"Published {reject_id} as {event.id}.")
    if refused:
        raise click.ClickException(f"Not published: {refused:,} of {len(reject_ids):,}.")


@outbox.command()
@click.argument("reject_ids", metavar="ID...", type=int, nargs=-1, required=True)
@remote
def discard(pombo: Pombo, out: Output, reject_ids: list[int]) -> None:
    """Delete rows that were set aside."""
    for reject_id in reject_ids:
        pombo.delete_outbox_reject(reject_id)
        out.line({"deleted": reject_id}, f"Discarded {reject_id}.")
