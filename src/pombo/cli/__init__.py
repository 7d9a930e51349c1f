"""The `pombo` command. A subcommand's module is imported only when it is run."""

from pkgutil import resolve_name
from typing import NamedTuple

import click


class Entry(NamedTuple):
    target: str  # "module:attribute"
    summary: str


# In the order that `pombo --help` lists them.
COMMANDS = {
    "serve": Entry("pombo.cli.serve:serve", "Run the service."),
    "demo": Entry("pombo.cli.demo:demo", "Watch a throwaway service deliver and retry."),
    "listen": Entry("pombo.cli.listen:listen", "Receive, verify and print webhooks locally."),
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        entry = COMMANDS.get(cmd_name)
        return resolve_name(entry.target) if entry else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, entry.summary) for name, entry in COMMANDS.items()])


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pombo", prog_name="pombo")
def main() -> None:
    """Pombo delivers your application's webhooks: signed, retried and on record."""
