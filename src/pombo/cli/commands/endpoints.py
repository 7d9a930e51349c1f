"""`pombo endpoints`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click
import msgspec

from pombo.cli.blocks import changed_blocks, set_option
from pombo.cli.commands.deliveries import ATTEMPT_COLUMNS
from pombo.cli.commands.importing import import_endpoints
from pombo.cli.commands.tokens import tokens
from pombo.cli.options import (
    Command,
    channel_option,
    choice,
    clear_option,
    given,
    limit_options,
    metadata_option,
    one_endpoint,
    one_more,
    rate_option,
    remote,
)
from pombo.cli.output import Output
from pombo.models import BLOCK_NAMES, Blocks, EndpointKind, EndpointState, ExtraSignature, KeyType

if TYPE_CHECKING:
    from pombo.client import Pombo


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon:
        raise ValueError('write a header as "Name: value".')
    return name.strip(), value.strip()


_FIELD_OPTIONS = [
    click.option(
        "--type",
        "event_types",
        multiple=True,
        help="An event type, or a prefix such as 'invoice.*'. Can be repeated.",
    ),
    click.option(
        "--filter",
        type=msgspec.json.decode,
        metavar="JSON",
        help="""The values allowed in the data, such as '{"status": ["paid"]}'.""",
    ),
    channel_option("Take only the events of this channel."),
    rate_option("The most attempts a second. By default, the account's."),
    click.option("--external-id", help="Your own id for it, unique in the account."),
    metadata_option,
    click.option("--description", help="A note, shown in the portal."),
    click.option(
        "--header",
        "headers",
        type=_header,
        metavar="'NAME: VALUE'",
        multiple=True,
        help="A header to send. Can be repeated.",
    ),
    click.option(
        "--challenge/--no-challenge",
        default=None,
        help="With --no-challenge, any 2xx passes a test.",
    ),
    click.option(
        "--ordered/--unordered",
        default=None,
        help="Whether each delivery waits for the one before.",
    ),
    click.option(
        "--signature",
        nargs=2,
        metavar="SCHEME KEY",
        help="An extra signature, in a scheme of the server's configuration.",
    ),
    set_option,
]


def _field_options(command: Command) -> Command:
    for option in reversed(_FIELD_OPTIONS):
        command = option(command)
    return command


def _fields(event_types: Any, headers: Any, signature: Any, **plain: Any) -> dict[str, Any]:
    return given(
        event_types=list(event_types) or None,
        headers=dict(headers) or None,
        signature=signature and ExtraSignature(*signature),
        **plain,
    )


def _key_options(command: Command) -> Command:
    secret = click.option("--secret", help="A whsec_ secret or a whsk_ key. By default, a new one.")
    key_type = click.option(
        "--key-type",
        type=choice(KeyType),
        help="The type of a new secret. With ed25519, receivers get only a public key.",
    )
    return secret(key_type(command))


@click.group()
def endpoints() -> None:
    """Manage endpoints: the URLs that an account's events are sent to."""


endpoints.add_command(import_endpoints)
endpoints.add_command(tokens)


@endpoints.command()
@click.argument("account")
@click.argument("target", metavar="[URL]", default="")
@click.option("--kind", type=choice(EndpointKind), help="By default, webhook.")
@_field_options
@click.option("--environment", help="By default, the server's first.")
@_key_options
@click.option("--verified", is_flag=True, help="Start active, even if the policy has a challenge.")
@remote
def create(pombo: Pombo, out: Output, account: str, target: str, **options: Any) -> None:
    """Add an endpoint, and print it with its secret. Only --kind pull takes no URL."""
    blocks = changed_blocks(options.pop("settings"), Blocks())
    out.record(pombo.create_endpoint(account, target, **_fields(**options), **blocks))


@endpoints.command("list")
@click.argument("account", required=False)
@click.option("--state", type=choice(EndpointState), help="Only those in this state.")
@click.option("--external-id", help="Only those with this id of your own.")
@limit_options
@remote
def list_endpoints(
    pombo: Pombo,
    out: Output,
    account: str | None,
    state: EndpointState | None,
    external_id: str | None,
    limit: int | None,
) -> None:
    """List the endpoints of an account, or of all accounts."""
    if account is None:
        found = pombo.find_endpoints(state=state, external_id=external_id, limit=one_more(limit))
    else:
        own = pombo.list_endpoints(account, external_id=external_id)
        found = (each for each in own if state in (None, each.state))
    columns = ["account", "id", "state", "state_reason", "environment", "backlog", "url"]
    out.table(found, columns, limit)


@endpoints.command()
@one_endpoint
@remote
def show(pombo: Pombo, out: Output, account: str, endpoint: str) -> None:
    """Show an endpoint."""
    out.record(pombo.get_endpoint(account, endpoint))


@endpoints.command()
@one_endpoint
@click.option("--new-url", metavar="URL", help="Where to send from now on.")
@_field_options
@clear_option(
    "event_types",
    "filter",
    "channels",
    "headers",
    "signature",
    "rate_per_second",
    "external_id",
    "metadata",
    *BLOCK_NAMES,
)
@remote
def update(
    pombo: Pombo, out: Output, account: str, endpoint: str, clear: dict[str, Any], **options: Any
) -> None:
    """Change the fields given.

    A new URL, event types, channels or filter cancels the pending deliveries that no longer
    match, or all of them if the policy's on_edit is cancel.
    """
    if settings := options.pop("settings"):
        options |= changed_blocks(settings, pombo.get_endpoint(account, endpoint))
    fields = clear | _fields(url=options.pop("new_url"), **options)
    out.record(pombo.update_endpoint(account, endpoint, **fields))


@endpoints.command()
@one_endpoint
@click.confirmation_option(prompt="Remove the endpoint, and cancel its pending deliveries?")
@remote
def delete(pombo: Pombo, out: Output, account: str, endpoint: str) -> None:
    """Remove an endpoint, and cancel its pending deliveries."""
    pombo.delete_endpoint(account, endpoint)
    out.line({"deleted": endpoint}, f"Removed {endpoint}.")


@endpoints.command()
@one_endpoint
@remote
def test(pombo: Pombo, out: Output, account: str, endpoint: str) -> None:
    """Send a test. The exit code is 1 if it fails."""
    delivery = pombo.test_endpoint(account, endpoint)
    out.record(delivery, attempts=ATTEMPT_COLUMNS)
    if delivery.state != "delivered":
        raise SystemExit(1)


@endpoints.command()
@one_endpoint
@remote
def activate(pombo: Pombo, out: Output, account: str, endpoint: str) -> None:
    """Start sending. Unless it was paused, it must pass a test first."""
    out.line(pombo.activate_endpoint(account, endpoint), f"{endpoint} is active.")


@endpoints.command()
@one_endpoint
@remote
def pause(pombo: Pombo, out: Output, account: str, endpoint: str) -> None:
    """Hold the endpoint's deliveries."""
    out.line(pombo.pause_endpoint(account, endpoint), f"{endpoint} is paused.")


@endpoints.command()
@one_endpoint
@remote
def secret(pombo: Pombo, out: Output, account: str, endpoint: str) -> None:
    """Print what the receiver verifies with: the secret, or the public key."""
    current = pombo.get_secret(account, endpoint)
    out.line(current, current.secret)


@endpoints.command()
@one_endpoint
@_key_options
@click.option("--grace", default="24h", show_default=True, help="How long the old one also signs.")
@remote
def rotate(pombo: Pombo, out: Output, account: str, endpoint: str, **fields: Any) -> None:
    """Replace the signing secret, and print the new one."""
    new = pombo.rotate_secret(account, endpoint, **fields)
    out.line(new, new.secret)
