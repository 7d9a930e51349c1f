"""The receivers that the portal shows are run as it shows them."""

import html
import os
import re
import subprocess
import sys

import pytest

from tests.examples.test_examples import EXAMPLES, install
from tests.support.service import Service


@pytest.fixture
def service():
    with Service("--dev") as service:
        service.http.put("/v1/accounts/acme", json={"policy": "strict"})
        yield service


@pytest.mark.parametrize(
    ("file", "runner"), [("receiver.py", sys.executable), ("receiver.mjs", "node")]
)
def test_the_shown_receiver_meets_the_challenge_and_checks_signatures(
    service, tmp_path, file, runner
):
    def post(path, **body):
        return service.http.post(f"/v1/accounts/acme{path}", json=body).json()

    home = service.http.post(post("/portal-links")["url"]).headers["location"]
    shown = re.search(
        f'<pre id="{file}".*?>(.*?)</pre>', service.http.get(f"{home}help").text, re.S
    )
    (tmp_path / file).write_text(html.unescape(shown[1]))
    install(EXAMPLES / "node")
    (tmp_path / "node_modules").symlink_to(EXAMPLES / "node/node_modules")
    secret = "whsec_" + "a" * 32
    env = os.environ | {"WEBHOOK_SECRET": secret, "PORT": "0", "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen([runner, file], cwd=tmp_path, env=env, stdout=subprocess.PIPE) as process:
        try:
            url = f"http://127.0.0.1:{int(process.stdout.readline())}/"
            right, wrong = post("/endpoints", url=url, secret=secret), post("/endpoints", url=url)
            assert post(f"/endpoints/{right['id']}/test")["state"] == "delivered"
            assert post(f"/endpoints/{wrong['id']}/test")["attempts"][0]["status_code"] == 400
            plain = post("/endpoints", url=url, secret=secret, challenge=False)
            ignored = post(f"/endpoints/{plain['id']}/test")
            assert ignored["state"] == "delivered"
            post(f"/endpoints/{right['id']}/activate")
            event = post("/events", type="order.paid", data={})
            first = next(line for line in process.stdout if b"evt_" in line)
            assert event["id"].encode() in first
        finally:
            process.kill()
