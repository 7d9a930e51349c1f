import json
import os
import signal
from pathlib import Path

import httpx
import pytest

from tests.support.service import WAIT_S, Process


def supervise(data_dir, workers):
    root = Path(__file__).parents[2]
    return Process(data_dir, workers, module="tests.server.supervisor", cwd=root)


@pytest.fixture
def supervisor(tmp_path):
    with supervise(tmp_path, 1) as process:
        process.url = json.loads(process.expect("serving"))["url"]
        yield process


def worker_pid(supervisor, count=1):
    return json.loads(supervisor.expect("worker ready", count))["pid"]


def readiness(supervisor):
    return httpx.get(f"{supervisor.url}/readyz", timeout=WAIT_S, trust_env=False).status_code


def test_a_killed_worker_is_replaced_and_the_port_stays_open_meanwhile(supervisor):
    first = worker_pid(supervisor)
    os.kill(first, signal.SIGKILL)
    assert json.loads(supervisor.expect("worker ended"))["exit_code"] == -signal.SIGKILL
    assert readiness(supervisor) == 200
    assert worker_pid(supervisor, 2) != first
    assert supervisor.stop() == 0


def test_a_replacement_that_cannot_start_is_tried_again(supervisor, tmp_path):
    lock = tmp_path / "pombo.lock"
    lock.unlink()
    lock.mkdir()
    os.kill(worker_pid(supervisor), signal.SIGKILL)
    supervisor.expect("worker could not start")
    lock.rmdir()
    assert readiness(supervisor) == 200


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_the_whole_group_stops_all_cleanly(supervisor, number):
    os.killpg(supervisor.pid, number)
    assert supervisor.wait() == 0
    assert "Traceback" not in supervisor.output


def test_workers_end_when_their_supervisor_is_killed(supervisor):
    supervisor.signal(signal.SIGKILL)
    supervisor.wait()
    assert "Traceback" not in supervisor.output
    with pytest.raises(httpx.ConnectError):
        readiness(supervisor)


def test_one_worker_failing_to_start_stops_them_all_with_its_message(tmp_path):
    with supervise(tmp_path, 2) as supervisor:
        assert supervisor.wait() == 1
    assert supervisor.output.count("is in use by another Pombo process") == 1
