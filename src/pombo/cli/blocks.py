"""`--set BLOCK.FIELD=VALUE`, for the settings that only some endpoints have."""

from pathlib import Path
from typing import Any, NamedTuple

import click
import msgspec

from pombo.models import BLOCK_NAMES, Blocks


class Setting(NamedTuple):
    block: str
    field: str
    value: str


def _setting(text: str) -> Setting:
    """An error never quotes the value, which may be a secret."""
    name, equals, value = text.partition("=")
    block, _, field = name.partition(".")
    if not (equals and field and block in BLOCK_NAMES):
        raise ValueError(f"write BLOCK.FIELD=VALUE, where BLOCK is {', '.join(BLOCK_NAMES)}.")
    if value.startswith("@"):
        try:
            value = Path(value[1:]).read_text(encoding="utf-8-sig").strip()
        except (OSError, UnicodeError):
            raise ValueError(
                f"{name}: the name after @ is not a text file that can be read."
            ) from None
    return Setting(block, field, value)


set_option = click.option(
    "--set",
    "settings",
    type=_setting,
    metavar="BLOCK.FIELD=VALUE",
    multiple=True,
    help="A setting such as sqs.region=eu-west-1. With =@FILE it is read from a file, and with "
    "no value it is removed. Can be repeated.",
)


def changed_blocks(settings: list[Setting], current: Blocks) -> dict[str, Any]:
    """The API replaces a block whole, so the fields that are not set come from `current`."""
    blocks: dict[str, dict[str, Any]] = {}
    for name, field, value in settings:
        block = blocks.setdefault(name, msgspec.to_builtins(getattr(current, name) or {}))
        block[field] = value
        if not value:
            del block[field]
    return blocks
