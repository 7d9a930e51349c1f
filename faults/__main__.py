"""`python -m faults [NAME]...`"""

import time

import click

from faults.report import table
from faults.scenarios import FAULTS, run


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(FAULTS)))
@click.option("--seed", default=1, show_default=True, help="For the load and the moments.")
@click.option("--short", is_flag=True, help="Run the small version that the tests run.")
def main(names, seed, short):
    """Break real Pombo processes under load, and report what became of the events."""
    reports = []
    try:
        for name in names or FAULTS:
            reports.append(_run_aloud(name, seed, short))
    finally:  # A run takes minutes, so one that is cut short still shows what it found.
        click.echo(f"\n{table(reports)}")
    raise SystemExit(any(report.failures for report in reports))


def _run_aloud(name, seed, short):
    click.echo(f"{name} ... ", nl=False)
    began = time.monotonic()
    report = run(name, seed, short)
    click.echo(f"{time.monotonic() - began:.0f} s: {report.details}")
    for failure in report.failures:
        click.secho(f"  {failure}", fg="red")
    return report


main()
