"""`pombo policy`."""

from itertools import accumulate
from typing import Any

import click

from pombo.cli.connection import NoKey, connect, connection_options
from pombo.cli.options import config_option, json_option, settings_from
from pombo.cli.output import Output, cell, print_grid, warn
from pombo.cli.text import printable
from pombo.domain.times import format_duration, parse_duration
from pombo.models import Policy

_ACTIONS = {
    "retry": "retry",
    "fail": "fail",
    "pause": "fail, and pause the endpoint",
    "disable": "fail, and disable the endpoint",
}

_SHOWN_ABOVE = {
    "name",
    "schedule",
    "responses",
    "oversized_response",
    "max_response_bytes",
    "on_unsafe_address",
}

_config_option = config_option("Read the policies of this configuration file, and ask no server.")


@click.group()
def policy() -> None:
    """See the retry rules and limits that an account can have."""


@policy.command("list")
@_config_option
@json_option
@connection_options
def list_policies(as_json: bool, **source: Any) -> None:
    """List the policies."""
    Output(as_json).table(_policies(**source), ["name", "window", "challenge", "schedule"])


@policy.command()
@click.argument("name")
@_config_option
@json_option
@connection_options
def show(name: str, as_json: bool, **source: Any) -> None:
    """Print a policy's schedule, response table and limits."""
    policies = {each.name: each for each in _policies(**source)}
    if name not in policies:
        raise click.ClickException(
            printable(f"No policy {name}. There are: {', '.join(policies)}.")
        )
    if as_json:
        return Output(as_json).record(policies[name])
    print_grid(_schedule(policies[name]))
    click.echo()
    print_grid(_responses(policies[name]))
    click.echo()
    print_grid(_settings(policies[name]))


def _policies(config: str | None, url: str | None, **access: Any) -> list[Policy]:
    if config is None:
        try:
            with connect(url, **access) as pombo:
                return list(pombo.list_policies())
        except click.ClickException as error:
            unreachable = getattr(error.__cause__, "code", None) == "connection_error"
            if url or not (isinstance(error, NoKey) or unreachable):
                raise
        warn("No server was found, so this leaves out any policies of its own.")
    return [each.describe() for each in settings_from(config).all_policies.values()]


def _schedule(shown: Policy) -> list[list[str]]:
    times = [parse_duration(step) for step in shown.schedule]
    if shown.schedule_from == "previous_attempt":
        times = list(accumulate(times))
    rows = [["ATTEMPT", "AFTER THE FIRST", "AFTER THE ONE BEFORE"], ["1", "at once", "-"]]
    for number, (before, time) in enumerate(zip([0, *times], times, strict=False), 2):
        rows.append([str(number), format_duration(time), format_duration(time - before)])
    return rows


def _responses(shown: Policy) -> list[list[str]]:
    # Digits sort before "x", so each status comes before the class that it overrides.
    table = [[status, _ACTIONS[action]] for status, action in sorted(shown.responses.items())]
    oversized = "retry" if shown.oversized_response == "retry" else "the status decides"
    return [
        ["RESPONSE", "RESULT"],
        ["2xx", "delivered"],
        *table,
        ["any other status", "retry"],
        ["no usable answer", "retry"],
        [f"body over {shown.max_response_bytes} bytes", oversized],
        ["unsafe address", _ACTIONS[shown.on_unsafe_address]],
    ]


def _settings(shown: Policy) -> list[list[str]]:
    values = {key: getattr(shown, key) for key in shown.__struct_fields__}
    values["disable_after"] = shown.disable_after or "never"
    return [
        [key, "unlimited" if value is None else cell(value)]
        for key, value in values.items()
        if key not in _SHOWN_ABOVE
    ]
