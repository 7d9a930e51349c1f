"""What the servers share: a scratch directory, and processes that end with the block."""

import os
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from pombo.receiver import InvalidWebhook, verify

_WAIT_S = 180


class Message(NamedTuple):
    body: bytes
    attributes: dict[str, str]

    def is_signed(self, secret):
        with suppress(InvalidWebhook):
            return bool(verify(self.body, self.attributes, secret, max_age=timedelta(hours=1)))
        return False


class Server(ExitStack):
    """A subclass has `start`, `create`, `count` and `read`."""

    def __enter__(self):
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="pombo-")))
        self._processes = []
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def spawn(self, *command, **env):
        """It inherits nothing but the path, so no credentials and no proxy."""
        env = {"PATH": os.environ["PATH"], "HOME": self.directory, "LANG": "C.UTF-8", **env}
        with (self.directory / "output").open("ab") as output:
            process = subprocess.Popen(
                list(map(str, command)),
                env={name: str(value) for name, value in env.items()},
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        self._processes.append(process)
        self.callback(_kill, process)

    def once_ready(self, call, errors):
        """The result of `call`, repeated for as long as it raises one of `errors`."""
        given_up = time.monotonic() + _WAIT_S
        while time.monotonic() < given_up and all(p.poll() is None for p in self._processes):
            with suppress(*errors):
                return call()
            time.sleep(0.2)
        raise RuntimeError((self.directory / "output").read_text(errors="replace")[-4000:])


def _kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
