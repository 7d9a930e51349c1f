"""The samples in docs/testing.md, run in small applications of their own."""

import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

MANUAL = (Path(__file__).parents[2] / "docs/testing.md").read_text()
CONFTEST, TEST, RUNNER, PYTEST_DJANGO, ALEMBIC = re.findall(r"(?s)```python\n(.*?)```", MANUAL)
INSERT = "INSERT INTO pombo.outbox (account, type, data) VALUES ('acme', 'order.paid', '42')"

DJANGO_TESTS = f'''
from django.db import connection
from django.test import TestCase

class Orders(TestCase):
    def test_a_row_is_inserted(self):
        with connection.cursor() as cursor:
            cursor.execute("{INSERT}")
            cursor.execute("SELECT data FROM pombo.outbox")
            assert cursor.fetchall() == [("42",)]

class MoreOrders(Orders):
    pass
'''


@pytest.fixture
def application(tmp_path):
    """Writes the files, runs Python beside them, and gives what it printed."""

    def run(files, *arguments, **variables):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **variables},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def django_settings(url):
    url = urlsplit(url)
    place = {"HOST": url.hostname, "PORT": url.port, "USER": url.username, "NAME": url.path[1:]}
    databases = {"default": {"ENGINE": "django.db.backends.postgresql", **place}}
    return f"DATABASES = {databases}\nINSTALLED_APPS = ['django.contrib.contenttypes']\n"


def test_the_fixtures_deliver_and_ignore_the_machines_settings(application):
    files = {"conftest.py": CONFTEST, "test_orders.py": TEST}
    assert "1 passed" in application(files, "-m", "pytest", POMBO_DATABASE="not a URL")


def test_a_committed_outbox_row_reaches_the_receiver(application, postgres_url):
    test = f'''
import psycopg, pytest

@pytest.fixture
def pombo_settings():
    return {{"database": "{postgres_url}", "secret_key": "k" * 32}}

def test_it(pombo_receiver):
    pombo_receiver.subscribe("acme")
    with psycopg.connect("{postgres_url}") as connection:
        connection.execute("{INSERT}")
    assert [each.data for each in pombo_receiver.wait_for(1, timeout_s=30)] == [42]
'''
    files = {"conftest.py": CONFTEST, "test_orders.py": test}
    assert "1 passed" in application(files, "-m", "pytest")


def test_djangos_runner_gives_each_parallel_database_the_outbox(application, postgres_url):
    # Django 5.2 cannot run in parallel with `forkserver`, which is the default from Python 3.14.
    forking = "import multiprocessing\nmultiprocessing.set_start_method('fork')\n"
    settings = forking + django_settings(postgres_url) + RUNNER
    files = {"settings.py": settings, "tests.py": DJANGO_TESTS}
    command = "-m", "django", "test", "--settings=settings", "--parallel=2"
    assert "Ran 2 tests" in application(files, *command)


def test_pytest_django_gets_the_outbox(application, postgres_url):
    files = {
        "settings.py": django_settings(postgres_url),
        "conftest.py": PYTEST_DJANGO,
        "test_orders.py": DJANGO_TESTS,
    }
    command = "-m", "pytest", "-p", "pytest_django.plugin", "--ds=settings"
    assert "2 passed" in application(files, *command)


def test_an_alembic_database_gets_the_outbox(application, postgres, postgres_url, tmp_path):
    application({}, "-m", "alembic", "init", "migrations")
    url = postgres_url.replace("postgresql:", "postgresql+psycopg:")
    ini = (tmp_path / "alembic.ini").read_text()
    ini = re.sub(r"(?m)^sqlalchemy\.url = .*", f"sqlalchemy.url = {url}", ini)
    application({"alembic.ini": ini, "prepare.py": ALEMBIC * 2}, "prepare.py")
    postgres.sql(INSERT, postgres_url)
    assert postgres.sql("SELECT data FROM pombo.outbox", postgres_url) == "42"
