"""The demo's screen: a log of what happens, above a table of totals."""

import time
from collections import Counter

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pombo.cli.text import printable
from pombo.models import Endpoint, RecentAttempt

_STATE_STYLES = {"active": "green", "awaiting_test": "cyan", "paused": "yellow", "disabled": "red"}
_TOTALS = ("attempts", "delivered", "failed")


class Board:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._endpoints: dict[str, Endpoint] = {}
        self._totals: Counter[tuple[str, str]] = Counter()

    def say(self, endpoint: Endpoint, *parts: str | tuple[str, str]) -> None:
        start = (time.strftime("%X"), "dim"), (f"  {_name(endpoint):7}  ", "bold")
        self._console.print(Text.assemble(*start, *parts), soft_wrap=True)

    def show_endpoint(self, endpoint: Endpoint) -> None:
        before = self._endpoints.get(endpoint.id)
        self._endpoints[endpoint.id] = endpoint
        if before is None or _state(before) != _state(endpoint):
            self.say(endpoint, "endpoint is ", _state(endpoint))

    def show_attempt(self, recent: RecentAttempt) -> None:
        delivery, attempt = recent.delivery, recent.attempt
        endpoint = self._endpoints.get(delivery.endpoint_id)
        if endpoint is None:  # Somebody has just added it in the portal.
            return
        # `delivery` is the current state, which describes this attempt only if it was the last.
        state = delivery.state if attempt.number == delivery.attempt_count else "pending"
        if state == "delivered":
            outcome = ("delivered", "green")
        elif state == "failed":
            outcome = (f"failed: {delivery.reason}", "red")
        elif delivery.next_attempt_at:
            wait_s = max((delivery.next_attempt_at - recent.recorded_at).total_seconds(), 0)
            outcome = (f"retry in {wait_s:.1f} s", "yellow")
        else:
            outcome = ("retried", "yellow")
        self._totals.update([(endpoint.id, "attempts"), (endpoint.id, state)])
        answer = attempt.error or f"{attempt.status_code} in {attempt.duration_ms} ms"
        self.say(endpoint, f"{delivery.event_type:13} #{attempt.number}  {answer:16}  ", outcome)

    def __rich__(self) -> Table:
        table = Table("receiver", "state", box=box.ROUNDED, border_style="dim")
        for name in (*_TOTALS, "waiting"):
            table.add_column(name, justify="right")
        for endpoint in self._endpoints.values():
            counts = [*(self._totals[endpoint.id, name] for name in _TOTALS), endpoint.backlog]
            state = Text.assemble(_state(endpoint))
            table.add_row(Text(_name(endpoint)), state, *map(str, counts))
        return table


def _state(endpoint: Endpoint) -> tuple[str, str]:
    if endpoint.state_reason:
        return f"{endpoint.state} ({endpoint.state_reason})", _STATE_STYLES[endpoint.state]
    if endpoint.failing:
        return f"{endpoint.state}, failing", "red"
    return endpoint.state, _STATE_STYLES[endpoint.state]


def _name(endpoint: Endpoint) -> str:
    return printable(endpoint.description or endpoint.id)
