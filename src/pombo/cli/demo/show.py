"""Sets the demo up, and publishes to it through the public API as a platform would."""

import asyncio
import logging
import shlex
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from tempfile import TemporaryDirectory

from rich.live import Live

from pombo.cli.banner import print_banner
from pombo.cli.demo.board import Board
from pombo.cli.demo.receivers import Receiver, start_receivers
from pombo.client import AsyncPombo
from pombo.config import load_settings, with_keys
from pombo.server.http import listen_on, local_url
from pombo.server.logs import configure_logs
from pombo.server.node import running_node
from pombo.server.process import Stop, stop_on_signals
from pombo.server.run import advertised

ACCOUNT = "demo"

_SCHEDULE = ["1s", "3s", "6s"]
_SETTINGS = {
    "dev": True,
    "default_policy": "demo",
    "policies": {
        "demo": {
            "extends": "strict",
            "schedule": _SCHEDULE,
            "window": "30s",
            "timeout": "1s",
            "daily_attempts": "unlimited",
        }
    },
    "retention": {"bodies": "1h", "history": "1h"},
}
_EVENT_TYPES = ("order.created", "invoice.paid", "order.shipped")
_TICK_S = 0.2
_TICKS_PER_EVENT = 8
_PAUSE = timedelta(seconds=4)
_OVERLAP = timedelta(seconds=3)


async def run_demo(seconds: float | None) -> int:
    """Returns how many verified webhooks arrived, not counting tests."""
    configure_logs(logging.ERROR)
    stop = stop_on_signals()
    async with AsyncExitStack() as stack:
        receivers = await start_receivers(stack)
        pombo = await _start_service(stack, stop)
        live = stack.enter_context(Live(auto_refresh=False))
        board = Board(live.console)
        await pombo.put_account(ACCOUNT, name="Demo")
        for receiver in receivers:
            await _enrol(pombo, receiver, board)
        live.update(board)
        if seconds is not None:
            asyncio.get_running_loop().call_later(seconds, stop.set)
        await _play(pombo, board, live, stop)
    return sum(receiver.verified for receiver in receivers)


async def _start_service(stack: AsyncExitStack, stop: Stop) -> AsyncPombo:
    directory = stack.enter_context(TemporaryDirectory(prefix="pombo-demo-"))
    listener = stack.enter_context(listen_on("127.0.0.1", 0))
    url = local_url(listener)
    # Environment variables are ignored, so that POMBO_DATABASE cannot point the demo at real data.
    flags = _SETTINGS | {"data_dir": directory, "public_url": url}
    settings = with_keys(load_settings(flags, None, environ={}))
    links = await stack.enter_async_context(running_node(settings, listener, stop))
    stack.enter_context(advertised(url, settings))
    print_banner(
        f"A throwaway Pombo is listening on {url}",
        links | {"Retries": f"sped up, to {', '.join(_SCHEDULE)} after the first attempt"},
        [f"pombo tail --data-dir {shlex.quote(directory)}"],
    )
    assert settings.api_key is not None
    return await stack.enter_async_context(AsyncPombo(url, settings.api_key, trust_env=False))


async def _enrol(pombo: AsyncPombo, receiver: Receiver, board: Board) -> None:
    endpoint = await pombo.create_endpoint(
        ACCOUNT,
        receiver.url,
        description=receiver.name,
        secret=receiver.secret,
        # Each event for the dead one takes four lines, which would crowd out the others.
        event_types=None if receiver.alive else ["order.created"],
        verified=not receiver.alive,  # The dead receiver cannot pass a test, so it skips it.
    )
    board.show_endpoint(endpoint)
    if receiver.alive:
        if (await pombo.test_endpoint(ACCOUNT, endpoint.id)).state == "delivered":
            board.say(endpoint, "answered the challenge")
        board.show_endpoint(await pombo.activate_endpoint(ACCOUNT, endpoint.id))


async def _play(pombo: AsyncPombo, board: Board, live: Live, stop: asyncio.Event) -> None:
    shown: set[tuple[str, int]] = set()
    for tick in count():
        number, phase = divmod(tick, _TICKS_PER_EVENT)
        if phase == 0:
            event_type = _EVENT_TYPES[number % len(_EVENT_TYPES)]
            await pombo.publish(ACCOUNT, event_type, {"order": 1001 + number // len(_EVENT_TYPES)})
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), _TICK_S)
        shown = await _report(pombo, board, shown)
        live.refresh()
        if stop.is_set():
            return


async def _report(
    pombo: AsyncPombo, board: Board, shown: set[tuple[str, int]]
) -> set[tuple[str, int]]:
    """Show new attempts, and activate endpoints paused for a while. Returns the attempts seen."""
    now = datetime.now(UTC)
    attempts = {
        (recent.delivery.id, recent.attempt.number): recent
        async for recent in pombo.list_recent_attempts(account=ACCOUNT, since=now - _OVERLAP)
        if recent.delivery.trigger != "test"
    }
    endpoints = [endpoint async for endpoint in pombo.list_endpoints(ACCOUNT)]
    for key in reversed(attempts):
        if key not in shown:
            board.show_attempt(attempts[key])
    for endpoint in endpoints:
        board.show_endpoint(endpoint)
        paused = (endpoint.state, endpoint.state_reason) == ("paused", "rejected")
        if paused and now - endpoint.state_since > _PAUSE:
            board.say(endpoint, "its owner has fixed it, and activates it")
            board.show_endpoint(await pombo.activate_endpoint(ACCOUNT, endpoint.id))
    return set(attempts)
