"""`pombo activate` and `pombo recover`, which repair all accounts after the platform's outage."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import click
from msgspec import Struct

from pombo.cli.commands.recovering import Recovering, Tally
from pombo.cli.options import choice, dry_run_option, recovery_options, remote, time_options
from pombo.cli.output import Output, progress, warn
from pombo.cli.parallel import by_account
from pombo.client import PomboError
from pombo.domain.refusal import Refusal
from pombo.domain.times import SECOND, parse_duration
from pombo.models import Endpoint, EndpointState, StateReason

if TYPE_CHECKING:
    from pombo.client import Pombo

T = TypeVar("T")

# How often a rate-limited call is tried. Rates are per minute, so each wait is a minute at most.
_ROUNDS = 10


class _Activated(Struct):
    account: str
    endpoint: str
    was: EndpointState
    reason: StateReason | None


class _Sweep:
    """Applies one call to many endpoints. Rate-limited calls are tried again after the others."""

    def __init__(self, label: str, endpoints: list[Endpoint]) -> None:
        self._label, self._endpoints = label, endpoints
        self.failed = 0

    def run(self, action: Callable[[Endpoint], T]) -> Iterator[T]:
        waiting, wait_s = self._endpoints, 0
        with progress(self._label, len(waiting)) as advance:
            for rounds_left in reversed(range(_ROUNDS)):
                time.sleep(wait_s)
                turn, waiting, wait_s = waiting, [], 0
                for endpoint, result in by_account(turn, lambda each: each.account, action):
                    if not isinstance(result, Refusal | PomboError):
                        yield result
                    elif result.code == "rate_limited" and rounds_left:
                        waiting.append(endpoint)
                        wait_s = max(wait_s, result.retry_after_s or 1)
                        continue
                    else:
                        self.failed += 1
                        warn(f"{endpoint.account} {endpoint.id}: {result.detail} ({result.code})")
                    advance(1)


@click.command()
@time_options("those stopped", required=True)
@click.option(
    "--reason",
    "reasons",
    type=choice(StateReason),
    multiple=True,
    default=["rejected", "unsafe_address", "failing"],
    help="Why they were stopped. Can be repeated. By default, any but manual.",
)
@dry_run_option
@remote
def activate(pombo: Pombo, out: Output, reasons: list[str], dry_run: bool, **times: Any) -> None:
    """Activate the paused and disabled endpoints of all accounts.

    A disabled endpoint is sent a test first, and stays as it is if that fails.
    """

    def activate_one(endpoint: Endpoint) -> _Activated:
        if not dry_run:
            if endpoint.state == "disabled":
                test = pombo.test_endpoint(endpoint.account, endpoint.id)
                if test.state != "delivered":
                    raise Refusal("test_required", f"Its test failed as {test.reason}.")
            pombo.activate_endpoint(endpoint.account, endpoint.id)
        return _Activated(endpoint.account, endpoint.id, endpoint.state, endpoint.state_reason)

    states: list[EndpointState] = ["paused", "disabled"]
    found = (each for state in states for each in pombo.find_endpoints(state=state, **times))
    sweep = _Sweep("Activating", [each for each in found if each.state_reason in reasons])
    done = list(sweep.run(activate_one))
    out.table(done, _Activated.__struct_fields__)
    warn(
        f"{'Would activate' if dry_run else 'Activated'}: {len(done):,}. Failed: {sweep.failed:,}."
    )
    if sweep.failed:
        raise SystemExit(1)


@click.command()
@recovery_options
@click.option(
    "--patience",
    "patience_us",
    type=parse_duration,
    default="5m",
    metavar="DURATION",
    help="Give up on an account after this long with no progress. 5m by default.",
)
@remote
def recover(pombo: Pombo, out: Output, dry_run: bool, patience_us: int, **recovery: Any) -> None:
    """Resend what the active endpoints of all accounts missed.

    It waits for backlogs to drain and for rates of resends, until all is queued. If it has to
    give up on an endpoint, it says why and the exit code is 1.
    """
    recovering = Recovering(pombo, recovery, patience_us / SECOND)

    def count(endpoint: Endpoint) -> Tally:
        it = endpoint.account, endpoint.id
        return Tally(*it, queued=0, remaining=recovering.count(*it))

    sweep = _Sweep("Counting", list(pombo.find_endpoints(state="active")))
    tallies = [each for each in sweep.run(count) if each.remaining]
    missed = sum(each.remaining for each in tallies)
    if tallies and not dry_run:
        warn(f"Events to resend: {missed:,}. Endpoints: {len(tallies):,}.")
        with progress("Recovering", missed) as advance:
            recovering.run(tallies, advance)
    out.table(tallies, Tally.__struct_fields__)
    failed = sweep.failed + recovering.failed
    if dry_run:
        warn(f"Would resend: {missed:,}. Failed: {failed:,}.")
    else:
        queued, remaining = sum(t.queued for t in tallies), sum(t.remaining for t in tallies)
        warn(f"Queued: {queued:,}. Remaining: {remaining:,}. Failed: {failed:,}.")
    if failed:
        raise SystemExit(1)
