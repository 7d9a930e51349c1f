"""`pombo demo`."""

import click

from pombo.cli.text import printable


@click.command()
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    metavar="N",
    help="Stop after this long. By default it runs until Ctrl-C.",
)
def demo(seconds: float | None) -> None:
    """Watch a throwaway service deliver to a healthy, a flaky and a dead receiver.

    Everything is real but the retry schedule, which is sped up, and nothing is kept.
    The exit code is 0 only if verified webhooks arrived.
    """
    import uvloop  # Imported late, so that --help stays quick.

    from pombo.cli.demo.show import run_demo
    from pombo.client import PomboError
    from pombo.config import ConfigError
    from pombo.store import StoreError

    try:
        verified = uvloop.run(run_demo(seconds))
    except (ConfigError, StoreError, PomboError) as error:
        raise click.ClickException(printable(str(error))) from None
    if not verified:
        raise click.ClickException("No verified webhook arrived.")
    click.echo(f"\nWebhooks that arrived with a valid signature: {verified:,}.")
    click.echo("Next, start a service of your own: pombo serve --dev")
