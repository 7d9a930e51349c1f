"""`pombo audit` and `pombo hold`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from pombo.cli.options import choice, limit_options, one_more, remote, time_options
from pombo.cli.output import Output, warn
from pombo.models import AuditAction, Via

if TYPE_CHECKING:
    from pombo.client import Pombo

_account_option = click.option("--account", help="This account alone, not the whole service.")


@click.command()
@click.option("--account", help="Only this account's entries, even if it has been deleted.")
@click.option(
    "--action",
    type=choice(AuditAction),
    metavar="ACTION",
    help="Only this action, such as secret.revealed.",
)
@click.option("--via", type=choice(Via), help="Only what was done this way.")
@click.option("--key", metavar="NAME", help="Only what the API key with this name did.")
@click.option("--actor", help="Only what this user of the portal did.")
@click.option("--environment", help="Only this environment.")
@click.option("--target", metavar="ID", help="Only what was done to this endpoint, event or key.")
@time_options("entries made")
@limit_options
@remote
def audit(pombo: Pombo, out: Output, limit: int | None, **filters: Any) -> None:
    """List changes, readings of secrets and exports, newest first."""
    columns = ["created_at", "via", "key", "actor", "action", "account", "target", "details"]
    out.table(pombo.list_audit(limit=one_more(limit), **filters), columns, limit)


@click.group()
def hold() -> None:
    """Stop sending, for all accounts or for one, while publishing goes on."""


@hold.command()
@_account_option
@click.option("--reason", help="A note for other operators. Customers do not see it.")
@remote
def place(pombo: Pombo, out: Output, account: str | None, reason: str | None) -> None:
    """Stop sending, and show when the first waiting delivery would expire."""
    if account is None:
        out.record(pombo.place_hold(reason=reason))
    else:
        out.record(pombo.place_account_hold(account, reason=reason))


@hold.command()
@_account_option
@remote
def show(pombo: Pombo, out: Output, account: str | None) -> None:
    """Show a hold, and when the first waiting delivery would expire."""
    out.record(pombo.get_hold() if account is None else pombo.get_account_hold(account))
    _warn_of_other_holds(pombo, account)


@hold.command("list")
@limit_options
@remote
def list_holds(pombo: Pombo, out: Output, limit: int | None) -> None:
    """List the accounts that have a hold of their own."""
    columns = ["account", "since", "backlog", "first_expiry_at", "reason"]
    out.table(pombo.list_account_holds(limit=one_more(limit)), columns, limit)


@hold.command()
@_account_option
@remote
def lift(pombo: Pombo, out: Output, account: str | None) -> None:
    """Resume sending, gradually."""
    if account is None:
        pombo.lift_hold()
    else:
        pombo.lift_account_hold(account)
    out.line({"lifted": account or True}, f"Lifted the hold on {account or 'the service'}.")
    _warn_of_other_holds(pombo, account)


def _warn_of_other_holds(pombo: Pombo, account: str | None) -> None:
    if account is not None:
        if pombo.get_hold().held:
            warn("The whole service is on hold. See `pombo hold show`.")
    elif list(pombo.list_account_holds(limit=1)):
        warn("Some accounts have a hold of their own. See `pombo hold list`.")
