"""`pombo endpoints tokens`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from pombo.cli.options import one_endpoint, remote
from pombo.cli.output import Output

if TYPE_CHECKING:
    from pombo.client import Pombo


@click.group()
def tokens() -> None:
    """Make and revoke the tokens of a pull endpoint."""


@tokens.command()
@one_endpoint
@click.option("--name", help="A note of where it is used.")
@remote
def create(pombo: Pombo, out: Output, account: str, endpoint: str, name: str | None) -> None:
    """Make a token, and print it. It cannot be shown again."""
    made = pombo.create_token(account, endpoint, name=name)
    out.line(made, made.token)


@tokens.command("list")
@one_endpoint
@remote
def list_tokens(pombo: Pombo, out: Output, account: str, endpoint: str) -> None:
    """List an endpoint's tokens."""
    out.table(pombo.list_tokens(account, endpoint), ["id", "name", "created_at"], None)


@tokens.command()
@one_endpoint
@click.argument("token_id")
@remote
def revoke(pombo: Pombo, out: Output, account: str, endpoint: str, token_id: str) -> None:
    """Revoke a token, by its id."""
    pombo.revoke_token(account, endpoint, token_id)
    out.line({"revoked": token_id}, f"Revoked {token_id}.")
