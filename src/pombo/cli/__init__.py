"""The `pombo` command. A subcommand's module is imported only when it is run."""

from pkgutil import resolve_name
from typing import NamedTuple

import click


class Entry(NamedTuple):
    target: str  # "module:attribute", within this package.
    summary: str


# In the order that `pombo --help` lists them.
COMMANDS = {
    "serve": Entry("commands.serve:serve", "Run the service."),
    "demo": Entry("demo:demo", "Watch a throwaway service deliver and retry."),
    "listen": Entry("listen:listen", "Receive, verify and print webhooks locally."),
    "publish": Entry("commands.publish:publish", "Publish one event, or a file of them."),
    "tail": Entry("commands.tail:tail", "Follow attempts live."),
    "accounts": Entry("commands.accounts:accounts", "Manage accounts."),
    "endpoints": Entry("commands.endpoints:endpoints", "Manage, test and import endpoints."),
    "events": Entry("commands.events:events", "Find, follow, export or erase what was published."),
    "deliveries": Entry("commands.deliveries:deliveries", "See what was sent, and send it again."),
    "trouble": Entry("commands.events:trouble", "See who is losing events, and why."),
    "portal": Entry("commands.accounts:portal", "Make or revoke links to a customer's portal."),
    "policy": Entry("commands.policy:policy", "Show retry rules and limits."),
    "event-types": Entry("commands.service:event_types", "Keep the catalogue of event types."),
    "keys": Entry("commands.service:keys", "Create and revoke API keys."),
    "outbox": Entry("commands.service:outbox", "See the outbox rows that were set aside."),
    "audit": Entry("commands.oversight:audit", "See who changed what, and who read a secret."),
    "hold": Entry("commands.oversight:hold", "Stop all sending, or one account's, and resume it."),
    "activate": Entry("commands.incident:activate", "Activate stopped endpoints in all accounts."),
    "recover": Entry("commands.incident:recover", "Resend missed events in all accounts."),
    "import": Entry("from_svix:import_from", "Bring in what a running Svix holds."),
    "db": Entry("commands.db:db", "Check, back up or move the database, or change its key."),
    "completion": Entry("commands.completion:completion", "Print the shell completion script."),
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        entry = COMMANDS.get(cmd_name)
        return resolve_name(f"pombo.cli.{entry.target}") if entry else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, entry.summary) for name, entry in COMMANDS.items()])


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pombo", prog_name="pombo")
def main() -> None:
    """Pombo delivers your application's webhooks: signed, retried and on record."""
