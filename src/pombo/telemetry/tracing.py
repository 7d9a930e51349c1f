"""Turning tracing on, by the standard OTEL_ variables. Unless it is on, nothing of it is loaded."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import structlog

if TYPE_CHECKING:
    from pombo.telemetry.spans import Spans

_OTLP_EXPORTERS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}

log = structlog.get_logger()


def exporter_names(environ: Mapping[str, str]) -> list[str]:
    """The exporters that the variables ask for, named as their packages register them."""

    def variable(name: str) -> str:
        return environ.get(f"OTEL_{name}", "").strip().lower()

    def otlp_option(name: str) -> str:
        return variable(f"EXPORTER_OTLP_TRACES_{name}") or variable(f"EXPORTER_OTLP_{name}")

    if variable("SDK_DISABLED") == "true":
        return []
    wanted = variable("TRACES_EXPORTER") or ("otlp" if otlp_option("ENDPOINT") else "")
    protocol = otlp_option("PROTOCOL") or "http/protobuf"
    otlp = _OTLP_EXPORTERS.get(protocol, protocol)
    names = [name.strip() for name in wanted.split(",")]
    return [otlp if name == "otlp" else name for name in names if name not in ("", "none")]


def start_tracing(environ: Mapping[str, str]) -> "Spans | None":
    """A cluster may set these variables for all of its programs, so a fault only gets a warning."""
    if not (names := exporter_names(environ)):
        return None
    try:
        from pombo.telemetry.spans import Spans

        spans = Spans(names)
    except ImportError:
        log.warning(
            "tracing is off", why="OTEL_ variables are set, but pombo[otel] is not installed"
        )
    except (LookupError, ValueError) as error:
        log.warning("tracing is off", why=str(error))
    else:
        log.info("tracing is on", exporter=",".join(names))
        return spans
    return None
