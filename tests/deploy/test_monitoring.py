"""The alert rules and the dashboard ask only for what a node's /metrics has."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.postgres import require
from tests.support.service import Service

FOLDER = Path(__file__).parents[2] / "deploy/monitoring"
ALERTS = yaml.safe_load((FOLDER / "alerts.yaml").read_text())["groups"][0]["rules"]
PANELS = json.loads((FOLDER / "dashboard.json").read_text())["panels"]
QUERIES = [
    target["expr"].replace("$__rate_interval", "1m").replace("$job", "pombo")
    for panel in PANELS
    for target in panel["targets"]
]


def check_rules(path):
    done = subprocess.run(["promtool", "check", "rules", path], capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return int(re.search(rb"(\d+) rules found", done.stdout)[1])


def test_promtool_accepts_the_alerts_and_the_dashboards_queries(tmp_path):
    require("promtool")
    assert check_rules(FOLDER / "alerts.yaml") == len(ALERTS)
    rules = [{"record": f"query_{n}", "expr": query} for n, query in enumerate(QUERIES)]
    (path := tmp_path / "queries.yaml").write_text(
        yaml.dump({"groups": [{"name": "dashboard", "rules": rules}]})
    )
    assert check_rules(path) == len(QUERIES)


def test_every_metric_and_label_that_they_name_is_served():
    with Service() as service:
        families = list(text_string_to_metric_families(service.http.get("/metrics").text))
    labels = defaultdict(set)
    for sample in (sample for family in families for sample in family.samples):
        labels[sample.name] |= set(sample.labels.items())
    served = labels.keys() | {family.name for family in families}
    for query in [*QUERIES, *(alert["expr"] for alert in ALERTS)]:
        used = re.findall(r"(pombo_\w+)(?:\{(.*?)\})?", query)
        assert used
        for name, selector in used:
            assert name in served
            assert set(re.findall(r'(\w+)!?="(.*?)"', selector)) <= labels[name]
            for grouping in re.findall(r"by \((.*?)\)", query) if labels[name] else ():
                assert set(grouping.split(", ")) <= {label for label, _ in labels[name]}
