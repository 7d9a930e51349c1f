"""What belongs to the process as a whole: its signals, limits and garbage collector."""

import asyncio
import gc
import resource
import signal
from contextlib import suppress

# macOS reports no hard limit, yet refuses a soft one above this.
_MACOS_OPEN_FILES = 10_240


class Stop(asyncio.Event):
    """Set when the process is to stop."""

    after_delay = False  # Whether a load balancer should first be given time to notice.


def stop_on_signals() -> Stop:
    """SIGTERM stops after the delay, and Ctrl-C without it. A second Ctrl-C exits at once."""
    loop, stop = asyncio.get_running_loop(), Stop()

    def terminate() -> None:
        if not stop.is_set():
            stop.after_delay = True
            stop.set()

    def interrupt() -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    loop.add_signal_handler(signal.SIGINT, interrupt)
    # A repeated SIGTERM changes nothing: a worker gets one from its supervisor and from systemd.
    loop.add_signal_handler(signal.SIGTERM, terminate)
    return stop


def raise_open_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = max(soft, _MACOS_OPEN_FILES) if hard == resource.RLIM_INFINITY else hard
    with suppress(ValueError, OSError):  # The engine fits itself to whatever limit there is.
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def settle_memory() -> None:
    """Makes garbage collection rare and cheap.

    What was loaded at start is never freed, and reference counting frees the objects of a turn.
    """
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
