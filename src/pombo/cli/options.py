"""Options and value types that several commands share."""

import os
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import wraps
from typing import TYPE_CHECKING, Any, get_args

import click

from pombo.cli.connection import connect, connection_options
from pombo.cli.output import Output
from pombo.cli.text import printable
from pombo.domain.times import parse_duration
from pombo.models import MAX_RATE, Reason

if TYPE_CHECKING:
    from pombo.config import Settings

Command = Callable[..., None]

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Change nothing, and say what would happen."
)


def rate_option(help: str) -> Callable[[Command], Command]:
    return click.option("--rate-per-second", type=click.IntRange(1, MAX_RATE), help=help)


def _key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ValueError("write it as KEY=VALUE.")
    return key, value


metadata_option = click.option(
    "--metadata",
    type=_key_and_value,
    metavar="KEY=VALUE",
    multiple=True,
    callback=lambda _context, _option, pairs: dict(pairs) or None,
    help="A note of your own. Can be repeated. Together they replace the earlier ones.",
)


def channel_option(help: str) -> Callable[[Command], Command]:
    return click.option(
        "--channel",
        "channels",
        multiple=True,
        callback=lambda _context, _option, names: list(names) or None,
        help=f"{help} Can be repeated.",
    )


def clear_option(*names: str) -> Callable[[Command], Command]:
    """Gives the command `clear`: each field that was named, with the value that empties it."""
    return click.option(
        "--clear",
        type=click.Choice(names),
        multiple=True,
        callback=lambda _context, _option, chosen: {
            name: {} if name in ("headers", "metadata") else None for name in chosen
        },
        help="Remove a setting. Can be repeated.",
    )


def remote(command: Command) -> Command:
    """Gives the command a client and an `Output` as its first two arguments."""

    @json_option
    @connection_options
    @wraps(command)
    def run(url: str | None, api_key: str | None, data_dir: str, as_json: bool, **own: Any) -> None:
        with connect(url, api_key, data_dir) as pombo:
            command(pombo, Output(as_json), **own)

    return run


def limit_options(command: Command) -> Command:
    """Gives the command `limit`, which is None for --all."""

    @click.option("--limit", type=click.IntRange(1), default=50, help="How many. 50 by default.")
    @click.option("--all", "everything", is_flag=True, help="List every one.")
    @wraps(command)
    def run(limit: int, everything: bool, **own: Any) -> None:
        command(limit=None if everything else limit, **own)

    return run


def config_option(help: str) -> Callable[[Command], Command]:
    return click.option("--config", type=click.Path(dir_okay=False), help=help)


def settings_from(config: str | None) -> "Settings":
    from pombo.config import ConfigError, load_settings

    try:
        return load_settings({}, config, os.environ)
    except ConfigError as error:
        raise click.ClickException(printable(str(error))) from None


def one_endpoint(command: Command) -> Command:
    return click.argument("account")(click.argument("endpoint")(command))


def one_more(limit: int | None) -> int | None:
    """How many to fetch, so that a table can tell whether it shows them all."""
    return limit and limit + 1


def choice(literal: Any) -> click.Choice[str]:
    return click.Choice(get_args(literal), case_sensitive=False)


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def moment(text: str) -> datetime:
    try:
        return datetime.now(UTC) - timedelta(microseconds=parse_duration(text))
    except ValueError:
        pass
    try:
        time = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise ValueError("write how long ago, as 2h, or a time, as 2026-03-01T09:30Z.") from None
    if time.tzinfo is None:
        raise ValueError(f"add the time zone, as in {time.isoformat()}Z for UTC.")
    return time


def time_options(what: str, required: bool = False) -> Callable[[Command], Command]:
    since = click.option(
        "--since",
        type=moment,
        metavar="TIME",
        required=required,
        help=f"Only {what} since then: how long ago (2h), or a time (2026-03-01T09:30Z).",
    )
    until = click.option("--until", type=moment, metavar="TIME", help="And before then.")
    return lambda command: since(until(command))


def recovery_options(command: Command) -> Command:
    """Gives the command the arguments of the client's `recover`."""
    reasons = click.option(
        "--reason",
        "reasons",
        type=choice(Reason),
        metavar="REASON",
        multiple=True,
        callback=lambda _context, _option, values: list(values) or None,
        help="Only those that failed for this reason, such as expired. Can be repeated.",
    )
    include_changed = click.option(
        "--include-changed",
        is_flag=True,
        help="Also those from before an edit of the endpoint, if the policy's on_edit is cancel.",
    )
    times = time_options("events published", required=True)
    return times(reasons(include_changed(dry_run_option(command))))
