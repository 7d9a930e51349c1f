"""Svix's released SDKs drive a real server, and their own libraries verify what it delivers."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.examples.test_examples import install
from tests.support.programs import program
from tests.support.service import Service
from tests.support.using import ended, pombo, receiver  # noqa: F401

SDKS = Path(__file__).parent / "sdks"
GETTING_STARTED = Path(__file__).parents[3] / "docs/getting-started.md"
PATIENCE_S = 600  # The first run downloads and compiles.


def run(*command, cwd, env=None):
    done = subprocess.run(
        command, cwd=cwd, env=env, capture_output=True, text=True, timeout=PATIENCE_S
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python(folder):
    return lambda source: [sys.executable, source]


def node(folder):
    install(SDKS / "node")
    (folder / "node_modules").symlink_to(SDKS / "node/node_modules")
    return lambda source: ["node", source]


def go(folder):
    def build(source):
        env = os.environ | {"CGO_ENABLED": "0", "GOROOT": ""}
        run(program("go"), "build", "-buildvcs=false", "-o", "built", source, cwd=folder, env=env)
        return [folder / "built"]

    return build


def java(folder):
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath"
    run("mvn", "--batch-mode", "--quiet", goal, "-Dmdep.outputFile=classpath", cwd=folder)
    return lambda source: [
        *("java", "-enableassertions", "-XX:TieredStopAtLevel=1"),
        *("-classpath", (folder / "classpath").read_text(), source),
    ]


# Each has its program, and the language and file name of its sample in the manual.
LANGUAGES = {
    python: ("drive.py", None, None),
    node: ("drive.js", "ts", "publish.js"),
    go: ("drive.go", "go", "publish.go"),
    java: ("Drive.java", "java", "Publish.java"),
}


@pytest.fixture(scope="session")
def service():
    with Service("--dev") as service:
        yield service


@pytest.mark.parametrize("language", LANGUAGES, ids=lambda language: language.__name__)
def test_an_sdk_sets_up_publishes_and_verifies(language, service, pombo, receiver, tmp_path):  # noqa: F811
    uid, folder = language.__name__, tmp_path / "project"
    shutil.copytree(SDKS / uid, folder, ignore=shutil.ignore_patterns("node_modules"))
    command_for = language(folder)
    source, sample_language, sample_file = LANGUAGES[language]
    env = os.environ | {"no_proxy": "127.0.0.1"}

    command = [*command_for(source), service.url, service.api_key, uid, receiver.url]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=folder, env=env, text=True, **pipes) as sdk:
        try:
            message_id = sdk.stdout.readline().strip()
            assert message_id, sdk.stderr.read()
            request = receiver.next()
            assert (request.headers["svix-id"], json.loads(request.body)) == (
                message_id,
                {"total": 42},
            )
            ended(pombo, uid, pombo.get_event(uid, message_id).deliveries[0])
            lines = [request.headers[f"svix-{name}"] for name in ("id", "timestamp", "signature")]
            output, errors = sdk.communicate(
                "\n".join([*lines, request.body.decode(), ""]), PATIENCE_S
            )
            assert output == "verified\n", errors
        finally:
            sdk.kill()

    if sample_language:
        [sample] = re.findall(rf"```{sample_language}\n(.*?)```", GETTING_STARTED.read_text(), re.S)
        (folder / sample_file).write_text(sample.replace("http://127.0.0.1:8040", service.url))
        (folder / "pombo-data").symlink_to(service.data_dir)
        pombo.put_account("demo")
        event_id = run(*command_for(sample_file), cwd=folder, env=env).strip()
        assert json.loads(pombo.get_event("demo", event_id).body)["data"] == {"total": 42}
