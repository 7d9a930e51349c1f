"""A throwaway PostgreSQL on a free port, from the system's binaries."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

# PostgreSQL and PgBouncer refuse to run as root.
AS_USER = {"user": "nobody", "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


class Missing(Exception):
    pass


def find_program(name):
    installed = Path("/usr/lib/postgresql").glob("*/bin")
    newest_first = sorted(installed, key=lambda path: -float(path.parent.name))
    places = [*map(str, newest_first), os.environ.get("PATH", ""), "/usr/sbin"]
    if found := shutil.which(name, path=os.pathsep.join(places)):
        return found
    raise Missing(f"{name} is not installed (on Debian: apt-get install postgresql pgbouncer)")


def require(name):
    """Skip a test that needs a missing program, except in CI."""
    try:
        find_program(name)
    except Missing as missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(missing))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def server_directory():
    directory = Path(tempfile.mkdtemp(prefix="pombo-postgres-"))
    if AS_USER:
        shutil.chown(directory, AS_USER["user"])
    return directory


class Postgres:
    """`with Postgres() as cluster:`. Keywords are server settings; the superuser is `pombo`."""

    def __init__(self, standby_of=None, **settings):
        self.port = free_port()
        self._standby_of = standby_of
        self._numbers = itertools.count(1)
        self._settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "max_connections": 200,
        } | settings

    def __enter__(self):
        self.directory = server_directory()
        self.data = self.directory / "data"
        try:
            self._create()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop("immediate")
        shutil.rmtree(self.directory)

    def _create(self):
        if self._standby_of:
            source = self._standby_of.url()
            self.run("pg_basebackup", "-d", source, "-D", self.data, "-RN", "--checkpoint=fast")
        else:
            options = "--username=pombo --auth=trust --encoding=UTF8 --locale=C --no-sync"
            self.run("initdb", self.data, *options.split())
        with (self.data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in self._settings.items())

    def run(self, program, *arguments):
        command = [find_program(program), *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self.directory, capture_output=True, text=True, timeout=120, **AS_USER
        )
        assert done.returncode == 0, f"{program} failed: {done.stderr}"
        return done.stdout.strip()

    def start(self):
        self.run("pg_ctl", "start", "-D", self.data, "-l", self.directory / "log")

    def stop(self, mode="fast"):
        """`immediate` is a crash: the next start recovers from the log."""
        if (self.data / "postmaster.pid").exists():
            self.run("pg_ctl", "stop", "-D", self.data, "-m", mode)

    def promote(self):
        self.run("pg_ctl", "promote", "-D", self.data)

    def url(self, database="postgres"):
        return f"postgresql://pombo@127.0.0.1:{self.port}/{database}"

    def sql(self, statement, url=None):
        """What psql prints for it, without headings."""
        return self.run("psql", "-XAtq", "-d", url or self.url(), "-c", statement)

    def create_database(self, options=""):
        """The URL of a new, empty database."""
        name = f"test_{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} {options}")
        return self.url(name)


@pytest.fixture(scope="session")
def postgres():
    """Shared by all tests, so one that stops its server makes a `Postgres` of its own."""
    require("initdb")
    with Postgres(fsync="off", full_page_writes="off") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def _reused_database(postgres):
    return postgres.create_database()


@pytest.fixture
def postgres_url(postgres, _reused_database):
    """An empty database. To alter the database itself, use `postgres.create_database()`."""
    postgres.sql(
        """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE datname = current_database() AND pid <> pg_backend_pid()
            AND backend_type = 'client backend';
        DROP SCHEMA IF EXISTS pombo, public CASCADE;
        CREATE SCHEMA public""",
        _reused_database,
    )
    return _reused_database
