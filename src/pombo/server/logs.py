"""One log on stderr for Pombo and its libraries: readable on a terminal, JSON elsewhere."""

import logging
import os
import re
import sys
from textwrap import indent

import structlog
from structlog.typing import EventDict, Processor

# Pombo logs only origins, but a library's message or an exception may quote a whole URL.
_URL = re.compile(r"(?P<scheme>://)(?:[^\s/?#]*@)?(?P<host>[^\s/?#]*)\S*")


def on_terminal() -> bool:
    return sys.stderr.isatty()


def configure_logs(level: int = logging.INFO) -> None:
    rendering: list[Processor]
    if on_terminal():
        console = structlog.dev.ConsoleRenderer(
            colors=not os.environ.get("NO_COLOR"), sort_keys=False, pad_level=False, pad_event_to=16
        )
        rendering = [structlog.processors.TimeStamper("%H:%M:%S", utc=False), _escape, console]
    else:
        rendering = [structlog.processors.TimeStamper("iso"), structlog.processors.JSONRenderer()]
    # Through the standard library, whose handlers never raise: a full disk or a closed pipe
    # under the log must not fail the code that logs.
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[
                structlog.stdlib.add_log_level,
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                structlog.processors.format_exc_info,  # Plain text, with no local variables.
                _keep_origins,
                *rendering,
            ]
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    own = logging.getLogger("pombo")
    own.setLevel(level)
    structlog.configure(
        processors=[structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda *_: own,
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )


def _keep_origins(_: object, __: str, fields: EventDict) -> EventDict:
    return {
        name: value
        if isinstance(value, int | float | None)
        else _URL.sub(r"\g<scheme>\g<host>", str(value))
        for name, value in fields.items()
    }


def _escape(_: object, __: str, fields: EventDict) -> EventDict:
    for name, value in fields.items():
        if name == "exception":
            # Indented, so that no line of an exception's text can pass for a log line.
            fields[name] = indent("\n".join(map(_spelled_out, value.split("\n"))), "    ")
        elif isinstance(value, str):
            fields[name] = _spelled_out(value)
    return {name: value for name, value in fields.items() if value is not None}


def _spelled_out(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]
