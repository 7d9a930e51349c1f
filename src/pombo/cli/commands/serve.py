"""`pombo serve`."""

import os
import shlex
from functools import partial
from pathlib import Path
from typing import Any

import click

from pombo.cli.text import printable
from pombo.config import ConfigError, Settings, load_settings


@click.command()
@click.option("--host", metavar="ADDRESS", help="Where to listen.  [default: 127.0.0.1]")
@click.option("--port", type=int, help="0 takes any free port.  [default: 8040]")
@click.option("--data-dir", metavar="DIR", help="For SQLite and keys.  [default: ./pombo-data]")
@click.option("--database", metavar="URL", help="A postgresql:// URL, in place of SQLite.")
@click.option("--config", envvar="POMBO_CONFIG", metavar="FILE", help="A TOML file of settings.")
@click.option("--dev", is_flag=True, default=None, help="Allow HTTP and loopback endpoints.")
@click.option(
    "--role",
    type=click.Choice(["all", "api", "worker"]),
    help="Take events, send them, or both. PostgreSQL only.  [default: all]",
)
@click.option("--workers", type=int, help="Processes to run. PostgreSQL only.  [default: 1]")
@click.option(
    "--shutdown-delay",
    metavar="DURATION",
    help="How long to go on serving after SIGTERM.  [default: 5s on PostgreSQL]",
)
@click.option("--hold", is_flag=True, default=None, help="Send nothing until `pombo hold lift`.")
def serve(config: str | None, **flags: Any) -> None:
    """Run the service until SIGTERM or Ctrl-C.

    Every flag and setting is also a variable, such as POMBO_PORT or POMBO_NETWORK__ALLOW.
    Flags win over variables, and variables over the file.
    """
    from pombo.server.node import NodeFailed  # Imported late, so that --help stays quick.
    from pombo.server.run import run
    from pombo.store import StoreError

    try:
        settings = load_settings(flags, config, os.environ)
        run(settings, partial(_greet, settings))
    except (ConfigError, StoreError, NodeFailed) as error:
        message = str(error)
        # The engine reports a policy that is in use but not configured. Only this command knows
        # which file should have had it.
        if config and isinstance(error, StoreError) and message.startswith("policies."):
            message = f"{config}: {message}"
        raise click.ClickException(printable(message)) from None


def _greet(settings: Settings, url: str, links: dict[str, str]) -> None:
    from pombo.cli.banner import print_banner

    data = Path(settings.data_dir)
    facts = links | {
        "Store": "PostgreSQL" if settings.database else f"SQLite, in {data / 'pombo.db'}",
        "API key": "as configured" if settings.api_key else f"in {data / 'api_key'}",
    }
    if settings.role != "all" or settings.workers > 1:
        facts["Processes"] = f"{settings.workers}, in the role {settings.role}"
    if settings.hold:
        facts["Sending"] = "on hold, until `pombo hold lift`"
    if settings.dev:
        facts["Mode"] = "development: HTTP and loopback endpoints are allowed"
    print_banner(f"Pombo is listening on {url}", facts, _next_steps(settings), stderr=True)


def _next_steps(settings: Settings) -> list[str]:
    if settings.role == "worker":
        return []
    steps = [
        "pombo listen --account demo" if settings.dev else "pombo accounts put demo",
        """pombo publish demo invoice.paid '{"total": 42}'""",
    ]
    if Path(settings.data_dir) != Path(Settings().data_dir):
        steps.insert(0, f"export POMBO_DATA_DIR={shlex.quote(settings.data_dir)}")
    return steps
