"""`pombo deliveries`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from pombo.cli.options import (
    choice,
    limit_options,
    one_more,
    recovery_options,
    remote,
    time_options,
)
from pombo.cli.output import Output
from pombo.models import MAX_REMAINING, DeliveryState

if TYPE_CHECKING:
    from pombo.client import Pombo

DELIVERY_COLUMNS = ["id", "endpoint_id", "state", "reason", "attempt_count"]
ATTEMPT_COLUMNS = [
    "number",
    "extra",
    "started_at",
    "duration_ms",
    "status_code",
    "error",
    "cause",
    "response_excerpt",
]


@click.group()
def deliveries() -> None:
    """See what was sent to an endpoint, and send it again."""


@deliveries.command("list")
@click.argument("account")
@click.argument("endpoint")
@click.option("--state", type=choice(DeliveryState), help="Only those in this state.")
@click.option("--type", "event_type", help="Only this type, or a prefix such as 'invoice.*'.")
@time_options("deliveries made")
@limit_options
@remote
def list_deliveries(
    pombo: Pombo, out: Output, account: str, endpoint: str, limit: int | None, **filters: Any
) -> None:
    """List an endpoint's deliveries, newest first."""
    found = pombo.list_deliveries(account, endpoint, limit=one_more(limit), **filters)
    columns = ["id", "created_at", "state", "reason", "attempt_count", "event_type"]
    out.table(found, columns, limit)


@deliveries.command("show")
@click.argument("account")
@click.argument("delivery")
@remote
def show_delivery(pombo: Pombo, out: Output, account: str, delivery: str) -> None:
    """Show a delivery and its attempts."""
    out.record(pombo.get_delivery(account, delivery), attempts=ATTEMPT_COLUMNS)


@deliveries.command()
@click.argument("account")
@click.argument("delivery")
@remote
def resend(pombo: Pombo, out: Output, account: str, delivery: str) -> None:
    """Send a failed or delivered one again, as a new delivery."""
    out.record(pombo.resend(account, delivery))


@deliveries.command()
@click.argument("account")
@click.argument("endpoint")
@recovery_options
@remote
def recover(pombo: Pombo, out: Output, account: str, endpoint: str, **recovery: Any) -> None:
    """Resend the events that one endpoint missed."""
    result = pombo.recover(account, endpoint, **recovery)
    if recovery["dry_run"]:
        out.line(result, f"Would resend {result.remaining:,}.")
    else:
        more = " or more" if result.remaining == MAX_REMAINING else ""
        out.line(result, f"Queued {result.queued:,}; {result.remaining:,}{more} remaining.")
