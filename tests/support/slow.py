"""Marks as `slow` the tests that `make check` leaves out: all that start another program.

They are found by what they use, so there is no list to keep. A test that is slow for some other
reason is marked by hand, with `@pytest.mark.slow`.
"""

import inspect

import pytest

_FIXTURES = {"postgres", "own_postgres", "browser", "service"}
# A test file that imports one of these, or anything from one, is slow as a whole.
_MODULES = (
    "subprocess",
    "pombo.testing",
    "faults.scenarios",
    "schemathesis",
    "tests.support.openssl",
    "tests.support.postgres",
    "tests.support.programs",
    "tests.support.service",
    "tests.support.destinations",
)


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: needs another program, or takes many seconds")


@pytest.hookimpl(tryfirst=True)  # The marks must be there before `-m` selects by them.
def pytest_collection_modifyitems(items):
    slow_files = set(filter(_starts_programs, {item.module for item in items}))
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        on_postgres = parameters.get("database") == "postgres"
        if on_postgres or item.module in slow_files or _FIXTURES & set(item.fixturenames):
            item.add_marker("slow")


def _starts_programs(test_file):
    origins = filter(None, map(inspect.getmodule, vars(test_file).values()))
    return any(origin.__name__.startswith(_MODULES) for origin in origins)
