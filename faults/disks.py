"""Two ways to leave a node with no room to write."""

import errno
import resource
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def small_disk():
    """A real file system where mounting is allowed, and otherwise a limit on the process."""
    with tempfile.TemporaryDirectory(prefix="pombo-disk-") as name:
        mount = ["mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", name]
        if subprocess.run(mount, capture_output=True).returncode:
            yield _SizeLimit(Path(name))
            return
        try:
            yield _Tmpfs(Path(name))
        finally:
            subprocess.run(["umount", name], check=True)


class _Tmpfs:
    method = "a full tmpfs"

    def __init__(self, directory):
        self.directory = directory
        self._ballast = directory / "ballast"

    def fill(self, _node):
        with self._ballast.open("wb", buffering=0) as ballast:
            try:
                while True:
                    ballast.write(bytes(2**20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def free(self, _node):
        self._ballast.unlink()


class _SizeLimit:
    method = "RLIMIT_FSIZE"

    def __init__(self, directory):
        self.directory = directory
        self._usual = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(self, node):
        resource.prlimit(node.pid, resource.RLIMIT_FSIZE, (0, self._usual[1]))

    def free(self, node):
        resource.prlimit(node.pid, resource.RLIMIT_FSIZE, self._usual)
