import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest
from standardwebhooks import Webhook

from tests.support.using import ended, eventually

EXAMPLES = Path(__file__).parents[2] / "examples"
SECRET = "whsec_" + "a" * 32

RECEIVERS = {
    "fastapi": [sys.executable, "-m", "uvicorn", "receiver:app", "--port", "0"],
    "django": [sys.executable, "receiver.py", "runserver", "--noreload", "127.0.0.1:0"],
    "node": ["node", "receiver.js"],
}


def npm(folder, *arguments, env=None):
    done = subprocess.run(
        ["npm", "--silent", *arguments],
        cwd=folder,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder):
    lock, installed = folder / "package-lock.json", folder / "node_modules/.package-lock.json"
    if not lock.exists():
        return
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # Tests that run in parallel share the folder.
        if not (installed.exists() and installed.stat().st_mtime >= lock.stat().st_mtime):
            npm(folder, "ci", "--prefer-offline", "--no-audit", "--ignore-scripts")


@contextmanager
def running(name, scratch):
    install(EXAMPLES / name)
    env = {
        "WEBHOOK_SECRET": SECRET,
        "RECEIVER_DATABASE": str(scratch / "receiver.db"),
        "PORT": "0",
        "PYTHONUNBUFFERED": "1",
    }
    log = scratch / "log"
    with (
        log.open("w") as output,
        subprocess.Popen(
            RECEIVERS[name], cwd=EXAMPLES / name, env=os.environ | env, stdout=output, stderr=output
        ) as process,
    ):

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r"(http://127\.0\.0\.1:[1-9]\d*)\D", log.read_text())

        try:
            yield eventually(address)[1]
        finally:
            process.kill()


@pytest.fixture(scope="module", params=RECEIVERS)
def example(request, tmp_path_factory):
    with (
        running(request.param, tmp_path_factory.mktemp(request.param)) as url,
        httpx.Client(base_url=url, trust_env=False) as http,
    ):
        yield http


@pytest.fixture
def hook(pombo, account, example):
    pombo.put_account(account, policy="quick", envelope="data")
    return pombo.create_endpoint(account, str(example.base_url.join("/webhooks")), secret=SECRET)


def test_a_receiver_handles_each_event_once_even_if_it_failed_at_first(
    pombo, account, example, hook
):
    assert hook.state == "awaiting_test"
    assert pombo.test_endpoint(account, hook.id).state == "delivered"
    pombo.activate_endpoint(account, hook.id)

    [early] = pombo.publish(account, "invoice.paid", {"id": "in_1", "cents": 4200}).deliveries
    attempts = eventually(lambda: pombo.get_delivery(account, early.id).attempts)
    assert attempts[0].status_code == 500
    pombo.publish(account, "invoice.created", {"id": "in_1"})
    assert ended(pombo, account, early).state == "delivered"
    assert example.get("/invoices").json() == {"in_1": 4200}

    assert ended(pombo, account, pombo.resend(account, early.id)).state == "delivered"
    assert example.get("/invoices").json() == {"in_1": 4200}


def test_a_receiver_does_not_act_on_an_example_of_an_event_type(example):
    now = datetime.now(UTC)
    event = {"id": "evt_1", "type": "invoice.created", "timestamp": now.isoformat()}
    body = json.dumps(event | {"data": {"id": "in_example"}})
    headers = {
        "webhook-id": "evt_1",
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(SECRET).sign("evt_1", now, body),
        "pombo-test": "true",
    }
    assert example.post("/webhooks", content=body, headers=headers).status_code == 204
    assert "in_example" not in example.get("/invoices").json()


def test_a_receiver_refuses_what_another_secret_signed(pombo, account, example, hook):
    pombo.rotate_secret(account, hook.id, grace="0s")
    assert pombo.test_endpoint(account, hook.id).attempts[0].status_code == 400
    assert example.post("/webhooks", json={"type": "invoice.created"}).status_code == 400


def test_a_typescript_client_generated_from_the_document_compiles_and_publishes(
    service, pombo, tmp_path
):
    source, folder = EXAMPLES / "typescript", tmp_path / "typescript"
    install(source)
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("node_modules", "dist"))
    (folder / "node_modules").symlink_to(source / "node_modules")
    env = {"POMBO_URL": service.url, "POMBO_API_KEY": service.api_key}

    npm(folder, "run", "generate", env=env)
    npm(folder, "run", "build")
    event = pombo.get_event("acme", npm(folder, "start", env=env).strip())

    assert json.loads(event.body)["payload"] == {"id": "in_1", "cents": 4200}
