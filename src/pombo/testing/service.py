"""Running the `pombo` command for a test, apart from any settings of the machine's."""

import json
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from pombo.client import Pombo

_COMMAND = [sys.executable, "-m", "pombo"]
_START_S = 60


class Service:
    """A real `pombo serve --dev` on a free port, for the length of a `with` block.

    `settings` have the names and values of the configuration file.
    """

    url: str
    client: Pombo

    def __init__(self, **settings: Any) -> None:
        self.api_key: str = settings.get("api_key") or secrets.token_hex(32)
        self._settings = {"secret_key": secrets.token_hex(32), **settings, "api_key": self.api_key}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            directory = Path(stack.enter_context(TemporaryDirectory(prefix="pombo-test-")))
            self._log_path = directory / "log"
            process = stack.enter_context(
                subprocess.Popen(
                    [*_COMMAND, "serve", "--dev", "--port=0", f"--data-dir={directory}"],
                    env=_environment(self._settings),
                    stdout=stack.enter_context(self._log_path.open("wb")),
                    stderr=subprocess.STDOUT,
                )
            )
            stack.callback(process.kill)  # Its data is thrown away, so nothing needs to finish.
            self.url = self._wait_for_url(process, directory / "url")
            self.client = stack.enter_context(Pombo(self.url, self.api_key, trust_env=False))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def log(self) -> str:
        return self._log_path.read_text()

    def _wait_for_url(self, process: subprocess.Popen[bytes], path: Path) -> str:
        deadline = time.monotonic() + _START_S
        while process.poll() is None and time.monotonic() < deadline:
            if path.exists() and (line := path.read_text()).endswith("\n"):
                return line.strip()
            time.sleep(0.01)
        raise RuntimeError(f"Pombo did not start.\n{self.log}")


def migrate(database_url: str) -> None:
    """Give a PostgreSQL test database Pombo's tables, the outbox among them.

    The URL may name a driver, as SQLAlchemy's do. Calling this again changes nothing.
    """
    scheme, separator, rest = database_url.partition("://")
    settings = {"database": scheme.partition("+")[0] + separator + rest}
    done = subprocess.run(
        [*_COMMAND, "db", "migrate"], env=_environment(settings), capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr.strip())


def _environment(settings: Mapping[str, Any]) -> dict[str, str]:
    """A developer's own POMBO_DATABASE must never draw a test into real data."""
    kept = {name: text for name, text in os.environ.items() if not name.startswith("POMBO_")}
    return kept | {
        f"POMBO_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
        for name, value in settings.items()
    }
