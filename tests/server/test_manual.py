"""The manual's samples for running and receiving, taken from the pages and run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pombo.config import ConfigError, load_settings
from tests.support.service import WAIT_S, Process, Service
from tests.test_receiver import SECRET, signed

DOCS = Path(__file__).parents[2] / "docs"


def samples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.S)


def test_each_way_of_publishing_in_getting_started_reaches_the_listener(tmp_path):
    shell = [s for s in samples("getting-started.md", "sh") if "invoice.paid" in s]
    commands = [["sh", "-c", sample] for sample in shell]
    commands += [[sys.executable, "-c", s] for s in samples("getting-started.md", "python")]
    env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert len(commands) == 3
    with (
        Service("--dev", data_dir=tmp_path / "pombo-data") as service,
        Process("listen", "--account", "demo", "--port", 0, cwd=tmp_path) as listener,
    ):
        listener.expect("Answering")
        for count, (*program, sample) in enumerate(commands, 1):
            sample = sample.replace("http://127.0.0.1:8040", service.url)
            subprocess.run([*program, sample], cwd=tmp_path, env=env, check=True, timeout=WAIT_S)
            listener.expect("verified  200  invoice.paid", count)


def test_the_sample_receiver_keeps_one_copy_and_refuses_a_changed_body():
    namespace, inbox = {}, {}
    exec(*samples("receiving.md", "python"), namespace)
    body, headers = signed({"total": 42})
    answers = [namespace["receive"](sent, headers, SECRET, inbox) for sent in (body, body, b"1")]
    assert [status for status, _ in answers] == [204, 204, 400]
    assert [webhook.data for webhook in inbox.values()] == [{"total": 42}]


def test_the_sample_configuration_loads_and_its_sample_error_is_real(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (text,) = samples("configuration.md", "toml")
    Path("pombo.toml").write_text(text)
    assert load_settings({}, "pombo.toml", {}).default_policy == "patient"
    Path("pombo.toml").write_text(text.replace("bodies", "body"))
    with pytest.raises(ConfigError) as caught:
        load_settings({}, "pombo.toml", {})
    assert [f"Error: {caught.value}\n"] == samples("configuration.md", "text")
