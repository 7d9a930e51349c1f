"""The Helm chart is linted and rendered, and its containers' commands are run as they come out."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import yaml

from pombo.client import Pombo
from pombo.domain.policy import resolve_policies
from pombo.domain.times import SECOND
from pombo.testing import RecordingReceiver
from tests.support.postgres import free_port
from tests.support.programs import program
from tests.support.service import API_KEY, SECRET_KEY, Process

CHART = Path(__file__).parents[2] / "deploy/helm/pombo"
SETTINGS = {
    "default_policy": "patient",
    "network": {"allow": ["127.0.0.0/8"], "allow_http": True},
    "policies": {"patient": {"extends": "standard", "timeout": "1m30s", "max_backlog": 2000000}},
}


def helm(*arguments, **values):
    return subprocess.run(
        [program("helm"), *arguments, CHART, "--values=/dev/stdin"],
        input=yaml.dump({"image": {"repository": "pombo"}} | values),
        capture_output=True,
        text=True,
    )


def pods(**values):
    """The specification of each kind of pod, by its role."""
    done = helm("template", "hooks", **values)
    assert done.returncode == 0, done.stderr
    found = [each["spec"].get("template") for each in yaml.safe_load_all(done.stdout) if each]
    role = "app.kubernetes.io/component"
    return {pod["metadata"]["labels"][role]: pod["spec"] for pod in found if pod}


def start(pod, secret, root, port=0):
    """Do the kubelet's part, with `root` for the container's file system and on loopback."""
    [container] = pod["containers"]
    mounts = {each["name"]: each["mountPath"] for each in container["volumeMounts"]}
    for name, path in mounts.items():
        (folder := Path(f"{root}{path}")).mkdir(parents=True)
        for key, value in secret.items() if name == "secret" else ():
            (folder / key).write_text(value)
    env = {}
    for variable in container["env"]:
        value = variable.get("value") or secret[variable["valueFrom"]["secretKeyRef"]["key"]]
        env[variable["name"]] = f"{root}{value}" if value.startswith("/") else value
    assert container["command"] == ["pombo"]
    local = {"--host=0.0.0.0": "--host=127.0.0.1", "--port=8040": f"--port={port}"}
    return Process(*(local.get(each, each) for each in container["args"]), env=env)


def test_the_chart_passes_lint_and_names_what_is_missing():
    done = helm("lint", "--strict")
    assert done.returncode == 0, done.stdout
    assert "image.repository" in helm("template", "hooks", image={}).stderr
    assert "secret.as" in helm("template", "hooks", secret={"as": "file"}).stderr


@pytest.mark.parametrize("settings", [{}, SETTINGS])
def test_no_pod_is_root_and_the_grace_period_fits_the_longest_timeout(settings):
    found = pods(settings=settings)
    assert all(pod["securityContext"]["runAsNonRoot"] for pod in found.values())
    policies = resolve_policies(settings.get("policies", {})).values()
    longest_s = max(policy.timeout for policy in policies) // SECOND
    assert found["worker"]["terminationGracePeriodSeconds"] == longest_s + 15
    assert found["api"]["terminationGracePeriodSeconds"] == longest_s + 25


@pytest.mark.parametrize("keys_as", ["variables", "files"])
def test_the_rendered_containers_migrate_pass_their_probes_and_deliver(
    keys_as, postgres_url, tmp_path
):
    found = pods(settings=SETTINGS, secret={"as": keys_as, "hasOldSecretKey": keys_as == "files"})
    secret = {
        "database": postgres_url,
        "api_key": API_KEY,
        "secret_key": SECRET_KEY,
        "old_secret_key": "o" * 32,
    }
    with start(found["migration"], secret, tmp_path / "migration") as job:
        assert job.wait() == 0, job.output
    with ExitStack() as stack:
        for role in ("worker", "api"):
            url = f"http://127.0.0.1:{(port := free_port())}"
            stack.enter_context(start(found[role], secret, tmp_path / role, port)).expect(
                "listening"
            )
            for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                path = found[role]["containers"][0][probe]["httpGet"]["path"]
                assert httpx.get(url + path, trust_env=False).status_code == 200
        client = stack.enter_context(Pombo(url, API_KEY, trust_env=False))
        receiver = stack.enter_context(RecordingReceiver(client))
        receiver.subscribe("acme")
        event = client.publish("acme", "order.paid", {})
        assert [each.id for each in receiver.wait_for(1, timeout_s=30)] == [event.id]
        assert client.get_account("acme").policy == "patient"
