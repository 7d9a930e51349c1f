"""The programs that `make test` downloads from conda-forge."""

import os
from pathlib import Path

import pytest

_DIRECTORY = Path(__file__).parents[2] / ".programs/bin"


def program(name, directory=_DIRECTORY):
    """Its path. If it is missing, the test fails in CI and is skipped elsewhere."""
    if not (path := Path(directory, name)).exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return str(path)
