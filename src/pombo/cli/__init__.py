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
    "publish": Entry("pombo.cli.publish:publish", "Publish one event, or a file of them."),
    "tail": Entry("pombo.cli.tail:tail", "Follow attempts live."),
    "accounts": Entry("pombo.cli.accounts:accounts", "Manage accounts."),
    "endpoints": Entry("pombo.cli.endpoints:endpoints", "Manage, test and import endpoints."),
    "events": Entry("pombo.cli.deliveries:events", "See or erase what was published."),
    "deliveries": Entry("pombo.cli.deliveries:deliveries", "See what was sent, and send it again."),
    "portal": Entry("pombo.cli.accounts:portal", "Make or revoke links to a customer's portal."),
    "policy": Entry("pombo.cli.policy:policy", "Show retry rules and limits."),
    "event-types": Entry("pombo.cli.service:event_types", "Keep the catalogue of event types."),
    "keys": Entry("pombo.cli.service:keys", "Create and revoke API keys."),
    "outbox": Entry("pombo.cli.service:outbox", "See the outbox rows that were set aside."),
    "activate": Entry("pombo.cli.incident:activate", "Activate stopped endpoints in all accounts."),
    "recover": Entry("pombo.cli.incident:recover", "Resend missed events in all accounts."),
    "db": Entry("pombo.cli.db:db", "Check, back up or move the database, or change its key."),
    "completion": Entry("pombo.cli.completion:completion", "Print the shell completion script."),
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
