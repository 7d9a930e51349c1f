"""Runs a real `pombo serve` process on a free port.

    with Service("--dev", config='default_policy = "simple"') as service:
        service.http.put("/v1/accounts/acme", json={})   # an httpx.Client that holds the key
        service.url, service.api_key, service.logs
        service.kill()      # or stop(), which sends SIGTERM and returns the exit code
        service.start()     # again, on the same data and port

Every method blocks, so an async test calls them through `asyncio.to_thread`.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import httpx

WAIT_S = 60
API_KEY = "an-admin-key-that-only-tests-use-0123"
SECRET_KEY = "a-secret-key-that-only-tests-use-0123"


class Exited(Exception):
    """The process ended before it printed what was waited for."""

    def __init__(self, code, output):
        super().__init__(f"exit code {code}\n{output}")
        self.code, self.output = code, output


class Process:
    """Any `pombo` command, with its stdout and stderr collected in `lines`."""

    def __init__(self, *arguments, env=None, cwd=None, open_files=None, module="pombo"):
        command = [sys.executable, "-m", module, *map(str, arguments)]
        if open_files:
            command = ["sh", "-c", f'ulimit {open_files} && exec "$@"', "sh", *command]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("POMBO_")}
        self._popen = subprocess.Popen(
            command,
            env=inherited | (env or {}),
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=0,
        )
        self.pid = self._popen.pid
        self.lines = []
        self._ended = False
        self._changed = threading.Condition()
        threading.Thread(target=self._read, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def output(self):
        return "".join(self.lines)

    def expect(self, text, count=1):
        """Waits until `count` lines hold the text, and returns the last of them."""

        def found():
            return [line for line in self.lines if text in line][count - 1 : count]

        self._wait_until(lambda: found() or self._ended)
        if not found():
            raise Exited(self.wait(), self.output)
        return found()[0]

    def signal(self, number):
        self._popen.send_signal(number)

    def wait(self):
        """The exit code, once the process and all its children have ended."""
        self._wait_until(lambda: self._ended)
        return self._popen.wait(WAIT_S)

    def stop(self):
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        """SIGKILL, for its children too."""
        if not self._ended:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.wait()

    def _wait_until(self, condition):
        with self._changed:
            if not self._changed.wait_for(condition, WAIT_S):
                raise TimeoutError(self.output)

    def _read(self):
        with self._popen.stdout as stream:
            for line in stream:
                with self._changed:
                    self.lines.append(line)
                    self._changed.notify_all()
        with self._changed:
            self._ended = True
            self._changed.notify_all()


class Service:
    """With `database`, the keys are API_KEY and SECRET_KEY; without, they are generated.

    `open_files` is arguments for `ulimit`, such as "-n 256". A failed start raises Exited.
    """

    def __init__(self, *flags, config=None, database=None, env=None, data_dir=None, **options):
        self._scratch = tempfile.TemporaryDirectory(prefix="pombo-test-")
        self._options = options
        self.directory = Path(self._scratch.name)
        self.data_dir = Path(data_dir or self.directory / "data")
        self.flags, self.config, self.env = flags, config, dict(env or {})
        if database:
            keys = {"POMBO_API_KEY": API_KEY, "POMBO_SECRET_KEY": SECRET_KEY}
            self.env = {"POMBO_DATABASE": database, **keys, **self.env}
        self.port = 0
        self.process = self.http = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    def start(self):
        flags = ["--port", self.port, "--data-dir", self.data_dir, *self.flags]
        if self.config is not None:
            (self.directory / "pombo.toml").write_text(self.config)
            flags += ["--config", self.directory / "pombo.toml"]
        self.process = Process("serve", *flags, env=self.env, **self._options)
        self.url = json.loads(self.process.expect('"event": "listening"'))["url"]
        self.port = httpx.URL(self.url).port
        self.api_key = (
            self.env.get("POMBO_API_KEY") or (self.data_dir / "api_key").read_text().strip()
        )
        if self.http:
            self.http.close()
        self.http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self.api_key}"},
            timeout=WAIT_S,
            trust_env=False,
        )
        return self

    @property
    def logs(self):
        """All that the latest process has printed, as text."""
        return self.process.output

    def stop(self):
        return self.process.stop()

    def kill(self):
        self.process.kill()

    def close(self):
        if self.process:
            self.kill()
        if self.http:
            self.http.close()
        self._scratch.cleanup()
