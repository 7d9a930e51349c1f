"""`pombo import svix`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from pombo.cli.options import dry_run_option, remote
from pombo.cli.output import Output

if TYPE_CHECKING:
    from pombo.client import Pombo


@click.group("import")
def import_from() -> None:
    """Bring in what another webhook service holds."""


@import_from.command("svix")
@click.option(
    "--from",
    "source",
    required=True,
    metavar="URL",
    help="Svix's server, as its SDKs are given it.",
)
@click.option(
    "--token", required=True, envvar="SVIX_AUTH_TOKEN", show_envvar=True, help="Svix's API token."
)
@click.option(
    "--restore", is_flag=True, help="Also bring back what was imported, then deleted here."
)
@dry_run_option
@remote
def import_svix(
    pombo: Pombo, out: Output, source: str, token: str, restore: bool, dry_run: bool
) -> None:
    """Copy applications, endpoints and event types from a running Svix.

    Run it again to take what has changed in Svix since. What has been changed here is kept.
    """
    from pombo.cli.from_svix.copying import copy_from_svix  # Late, so that --help stays quick.

    copy_from_svix(pombo, out, source, token, restore, dry_run)
