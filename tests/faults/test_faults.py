import pytest

from faults.scenarios import FAULTS, run
from tests.support.postgres import require

ON_SQLITE = {
    "kill-sqlite",
    "kill-kinds-sqlite",
    "kill-pull-sqlite",
    "disk-full",
    "bad-clients",
    "overload-sqlite",
    "damaged-sqlite",
}


@pytest.mark.parametrize("name", FAULTS)
def test_nothing_is_lost_stuck_or_over_a_limit(name):
    if name not in ON_SQLITE:
        require("initdb")

    report = run(name, seed=1, short=True)

    assert report.failures == []
    assert report.acknowledged > 0
