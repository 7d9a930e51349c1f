import json

import pytest
from click.testing import CliRunner

from pombo.cli import main
from tests.support.using import account, endpoint, pombo, receiver, service  # noqa: F401


class Terminal:
    """Runs commands with no connection flags, as someone beside the server's data directory."""

    def __init__(self, data_dir):
        self.env = {"POMBO_DATA_DIR": str(data_dir), "POMBO_URL": None, "POMBO_API_KEY": None}

    def __call__(self, *arguments, exits=0, **options):
        result = CliRunner(env=self.env, catch_exceptions=False).invoke(
            main, list(map(str, arguments)), **options
        )
        assert result.exit_code == exits, result.output
        return result

    def json(self, *arguments, **options):
        lines = self(*arguments, "--json", **options).stdout.splitlines()
        return [json.loads(line) for line in lines]


@pytest.fixture
def run(service):  # noqa: F811
    return Terminal(service.data_dir)


@pytest.fixture
def run_alone(tmp_path):
    return Terminal(tmp_path)
