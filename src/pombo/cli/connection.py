"""Which server a command talks to, and with which key."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from pombo.cli.text import printable

if TYPE_CHECKING:
    from pombo.client import Pombo

F = TypeVar("F", bound=Callable[..., Any])

DEFAULT_URL = "http://127.0.0.1:8040"
RETRIES = 3

_OPTIONS = [
    click.option(
        "--url",
        envvar="POMBO_URL",
        show_envvar=True,
        metavar="URL",
        help="The server. By default, the one running on the data directory.",
    ),
    click.option(
        "--api-key",
        envvar="POMBO_API_KEY",
        show_envvar=True,
        metavar="KEY",
        help="Not needed for the server running on the data directory.",
    ),
    click.option(
        "--data-dir",
        envvar="POMBO_DATA_DIR",
        show_envvar=True,
        default="./pombo-data",
        type=click.Path(file_okay=False),
        help="The data directory of a local server.",
    ),
]


class NoKey(click.ClickException):
    pass


def connection_options(command: F) -> F:
    """Adds the parameters `url`, `api_key` and `data_dir`, to be passed on to `connect`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@contextmanager
def connect(url: str | None, api_key: str | None, data_dir: str) -> Iterator["Pombo"]:
    """A client, whose errors end the command with a message and not a traceback."""
    from pombo.client import Pombo, PomboError

    url, is_local = find_server(url, data_dir)
    if not api_key and is_local:
        api_key = _read(Path(data_dir, "api_key"))
    if not api_key:
        raise NoKey(
            printable(
                f"There is no API key for {url}. Give --api-key or set POMBO_API_KEY, or run "
                f"this beside `pombo serve`: its data directory was looked for at {data_dir}."
            )
        )
    try:
        # A proxy named in the environment is another server, and must not see the local key.
        with Pombo(url, api_key, retries=RETRIES, trust_env=not is_local) as client:
            yield client
    except (PomboError, ValueError) as error:
        raise click.ClickException(printable(str(error))) from error


def find_server(url: str | None, data_dir: str) -> tuple[str, bool]:
    """The server's URL, and whether it is the one running on the data directory."""
    local_url = _read(Path(data_dir, "url"))
    url = (url or local_url or DEFAULT_URL).rstrip("/")
    return url, local_url is not None and url == local_url.rstrip("/")


def _read(path: Path) -> str | None:
    try:
        return path.read_text(encoding="utf-8").strip()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise click.FileError(str(path), error.strerror) from None
