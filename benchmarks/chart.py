"""Draws the chart in docs/performance.md from the figures that `--output` saved.

python -m benchmarks.chart figures.jsonl > docs/images/speed.svg
"""

import json
import statistics
import sys
from pathlib import Path

_NAMES = {
    "sqlite": "Pombo, SQLite",
    "postgres": "Pombo, PostgreSQL",
    "postgres-2": "Pombo, PostgreSQL, 2 workers",
    "outpost": "Outpost",
    "svix": "Svix",
    "baseline": "FastAPI + Celery + Redis",
}
_LEFT, _WIDEST, _ROW = 230, 420, 32

records = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
rates = {
    record["on"]: statistics.median(run["per_s"] for run in record["runs"])
    for record in records
    if record["workload"] == "single"
}
title = "Events delivered a second: 1,000 accounts, 1 KiB, one event a request, two cores"
print(
    f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {56 + _ROW * len(rates)}" role="img"'
    f' font-family="sans-serif" font-size="14" fill="#1f2937"><title>{title}</title>\n'
    '<rect width="100%" height="100%" rx="8" fill="#fff"/>\n'
    f'<text x="16" y="28" font-weight="bold">{title}</text>'
)
for row, (system, rate) in enumerate(sorted(rates.items(), key=lambda each: -each[1])):
    y, width = 48 + _ROW * row, round(rate / max(rates.values()) * _WIDEST)
    colour = "#4f46e5" if _NAMES[system].startswith("Pombo") else "#9ca3af"
    print(
        f'<text x="{_LEFT - 10}" y="{y + 16}" text-anchor="end">{_NAMES[system]}</text>'
        f'<rect x="{_LEFT}" y="{y}" width="{width}" height="22" rx="3" fill="{colour}"/>'
        f'<text x="{_LEFT + width + 8}" y="{y + 16}">{rate:,.0f}</text>'
    )
print("</svg>")
