"""`pombo tail`."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import click

from pombo.cli.options import remote
from pombo.cli.output import Output, cell, coloured, warn
from pombo.models import RecentAttempt

if TYPE_CHECKING:
    from pombo.client import Pombo

_POLL_S = 0.5
_MOST_A_POLL = 2000
_SHOWN_AT_START = 10
# Each poll looks back this far, because attempts do not always commit in the order of their times.
_OVERLAP = timedelta(seconds=5)


@click.command()
@click.argument("account", required=False)
@click.option("--failures", is_flag=True, help="Only attempts that did not deliver.")
@remote
def tail(pombo: Pombo, out: Output, account: str | None, failures: bool) -> None:
    """Follow the attempts of one account, or of all, until Ctrl-C."""
    if account is not None:
        pombo.get_account(account)  # A misspelt id must not look like a quiet account.
    with suppress(KeyboardInterrupt):
        for recent in _follow(pombo, account):
            if failures and _succeeded(recent):
                continue
            if out.as_json:
                out.line(recent, "")
            else:
                click.echo(_describe(recent))


def _follow(pombo: Pombo, account: str | None) -> Iterator[RecentAttempt]:
    found = list(pombo.list_recent_attempts(account=account, limit=_MOST_A_POLL))
    warn("Following attempts. Press Ctrl-C to stop.")
    yield from reversed(found[:_SHOWN_AT_START])
    seen: dict[tuple[str, int], datetime] = {}
    since = None
    while True:
        seen |= {_identity(each): each.recorded_at for each in found}
        if seen:
            since = max(seen.values()) - _OVERLAP
            seen = {key: when for key, when in seen.items() if when >= since}
        time.sleep(_POLL_S)
        found = list(pombo.list_recent_attempts(account=account, since=since, limit=_MOST_A_POLL))
        new = [each for each in found if _identity(each) not in seen]
        if len(new) == _MOST_A_POLL:
            warn("Attempts are coming faster than they can be followed; some are left out.")
        yield from reversed(new)


def _identity(recent: RecentAttempt) -> tuple[str, int]:
    return recent.delivery.id, recent.attempt.number


def _succeeded(recent: RecentAttempt) -> bool:
    return recent.attempt.succeeded


def _describe(recent: RecentAttempt) -> str:
    attempt, delivery = recent.attempt, recent.delivery
    outcome = cell(attempt.error or attempt.status_code or "ok")
    parts = [
        cell(attempt.started_at),
        click.style(outcome, fg="green" if _succeeded(recent) else "red"),
        f"{attempt.duration_ms:>5} ms",
        *map(cell, [recent.account, delivery.event_type, delivery.id]),
        f"attempt {attempt.number}",
        coloured(delivery.state),
    ]
    if delivery.state == "pending" and delivery.next_attempt_at:
        parts.append(f"next at {cell(delivery.next_attempt_at)}")
    parts += [cell(text) for text in (delivery.reason, attempt.cause) if text]
    return "  ".join(parts)
