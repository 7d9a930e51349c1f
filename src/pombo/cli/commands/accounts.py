"""`pombo accounts` and `pombo portal`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from pombo.cli.options import (
    choice,
    clear_option,
    given,
    limit_options,
    metadata_option,
    one_more,
    rate_option,
    remote,
)
from pombo.cli.output import Output
from pombo.models import Envelope, Locale

if TYPE_CHECKING:
    from pombo.client import Pombo


@click.group()
def accounts() -> None:
    """Manage accounts: one for each of your customers, under your own id for them."""


@accounts.command()
@click.argument("account")
@click.option("--name", help="The customer's name, for the portal.")
@click.option("--policy", help="Its retry rules and limits. See `pombo policy list`.")
@click.option("--envelope", type=choice(Envelope), help="The shape of its webhooks' bodies.")
@click.option(
    "--svix-headers/--no-svix-headers",
    default=None,
    help="Whether to also send svix-id, svix-timestamp and svix-signature.",
)
@rate_option("The most attempts a second to each endpoint that has no rate of its own.")
@metadata_option
@clear_option("name", "metadata", "rate_per_second")
@remote
def put(pombo: Pombo, out: Output, account: str, clear: dict[str, Any], **fields: Any) -> None:
    """Create an account, or change the fields given."""
    out.record(pombo.put_account(account, **clear | given(**fields)))


@accounts.command("list")
@limit_options
@remote
def list_accounts(pombo: Pombo, out: Output, limit: int | None) -> None:
    """List accounts, newest first."""
    columns = ["id", "policy", "usage.backlog", "usage.attempts_today", "created_at", "name"]
    out.table(pombo.list_accounts(limit=one_more(limit)), columns, limit)


@accounts.command()
@click.argument("account")
@remote
def show(pombo: Pombo, out: Output, account: str) -> None:
    """Show an account and its usage."""
    out.record(pombo.get_account(account))


@accounts.command()
@click.argument("account")
@click.confirmation_option(prompt="Delete the account, with its endpoints and history?")
@remote
def delete(pombo: Pombo, out: Output, account: str) -> None:
    """Delete an account, with its endpoints and history."""
    pombo.delete_account(account)
    out.line({"deleted": account}, f"Deleted {account}.")


@click.group()
def portal() -> None:
    """Let a customer into the portal, or end their access."""


@portal.command()
@click.argument("account")
@click.option("--locale", type=choice(Locale), help="The portal's language: en or pt-BR.")
@click.option("--environment", help="Show this environment alone.")
@click.option("--actor", help="Who will use the link, for the audit log.")
@click.option("--read-only", is_flag=True, help="Allow no changes.")
@click.option(
    "--expires-in",
    default="15m",
    show_default=True,
    metavar="TIME",
    help="How long the link can wait to be opened, up to 7d.",
)
@remote
def link(pombo: Pombo, out: Output, account: str, **fields: Any) -> None:
    """Print a link that opens the account's portal."""
    made = pombo.create_portal_link(account, **fields)
    out.line(made, made.url)


@portal.command()
@click.argument("account")
@remote
def revoke(pombo: Pombo, out: Output, account: str) -> None:
    """End all of the account's portal links and sessions."""
    pombo.revoke_portal_sessions(account)
    out.line({"revoked": account}, f"Ended the portal links and sessions of {account}.")
