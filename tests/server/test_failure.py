"""A process that has lost a background task ends, so that it can be replaced."""

import json
from pathlib import Path

import pytest

from tests.support.service import Service

TURN_LOOP = "pombo.engine.turn.loop.Loop.run"


def faulty(task, trigger, *flags, database=None):
    return Service(
        *flags,
        database=database,
        env={"FAULT_IN": task, "FAULT_FILE": str(trigger)},
        module="tests.server.faulty",
        cwd=Path(__file__).parents[2],
    )


def fails(service, trigger):
    trigger.touch()
    code = service.process.wait()
    return code == 1 and "a planted fault" in service.logs


@pytest.mark.parametrize(
    "task",
    [
        TURN_LOOP,
        "pombo.engine.cache.KeyAndSchemaCache.follow",
        "pombo.engine.retention.run",
        "pombo.telemetry.chart_totals.ChartTotals.run",
    ],
)
def test_the_process_exits_with_an_error(task, tmp_path):
    with faulty(task, tmp_path / "die") as service:
        assert fails(service, tmp_path / "die")
        assert "A background task died" in service.process.lines[-1]


def test_a_worker_exits_with_an_error_and_is_replaced(postgres_url, tmp_path):
    with faulty(TURN_LOOP, tmp_path / "die", "--workers", 2, database=postgres_url) as service:
        (tmp_path / "die").touch()
        assert json.loads(service.process.expect("worker ended"))["exit_code"] == 1
        service.process.expect("worker ready", 3)
        assert service.http.put("/v1/accounts/acme", json={}).status_code == 201
        assert service.stop() == 0


def test_a_supervisor_that_can_no_longer_replace_a_worker_exits(postgres_url, tmp_path):
    task = "pombo.server.workers._Worker.keep_alive"
    with faulty(task, tmp_path / "die", "--workers", 2, database=postgres_url) as service:
        assert fails(service, tmp_path / "die")
