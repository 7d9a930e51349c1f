import re
import signal

from click.testing import CliRunner

from pombo.cli import main
from tests.support.service import Process


def test_it_shows_deliveries_retries_and_changes_of_state_then_leaves_nothing(tmp_path):
    with Process("demo", cwd=tmp_path, env={"TMPDIR": str(tmp_path)}) as demo:
        demo.expect("paused (rejected)")
        demo.signal(signal.SIGINT)
        assert demo.wait() == 0
    for line in (
        r"healthy +endpoint is awaiting_test",
        r"healthy +answered the challenge",
        r"healthy +order.created +#1 +200 .* delivered",
        r"flaky +order.created +#1 +503 .* retr",
        r"flaky .* #2 +200 .* delivered",
        r"dead +order.created +#2 .* retr",
        r"valid signature: [1-9]",
    ):
        assert re.search(line, demo.output), demo.output
    assert not list(tmp_path.iterdir())


def test_seconds_ends_it_and_the_environment_has_no_say():
    env = {"POMBO_DATABASE": "not a URL", "POMBO_CONFIG": "absent.toml", "POMBO_PORT": "x"}
    with Process("demo", "--seconds", 1, env=env) as demo:
        assert demo.wait() == 0, demo.output


def test_it_fails_if_no_verified_webhook_arrived(monkeypatch):
    async def nothing_arrives(seconds):
        return 0

    monkeypatch.setattr("pombo.cli.demo.show.run_demo", nothing_arrives)
    result = CliRunner().invoke(main, ["demo", "--seconds", "1"])
    assert result.exit_code == 1
    assert "No verified webhook arrived" in result.output
