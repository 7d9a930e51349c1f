"""`pombo listen`."""

import os

import click

from pombo.cli.connection import RETRIES, connect, connection_options, find_server
from pombo.cli.text import printable
from pombo.domain import ed25519
from pombo.domain.refusal import Refusal
from pombo.domain.signatures import check_secret, new_secret
from pombo.domain.targets import parse_target
from pombo.domain.times import SECOND, parse_duration


def _seconds(text: str) -> float:
    return parse_duration(f"{text}s" if text[-1:].isdigit() else text) / SECOND


def _secret(text: str) -> str:
    text = text.strip()
    if text.startswith((ed25519.PUBLIC_PREFIX, ed25519.PRIVATE_PREFIX)):
        if not ed25519.is_public_key(text):
            raise ValueError("give the endpoint's public key: whpk_ and the base64 of 32 bytes.")
        return text
    try:
        check_secret(text)
    except Refusal as refusal:
        raise ValueError(refusal.detail) from None
    return text


def _url(text: str) -> str:
    target = parse_target(text.strip())
    return target.url(target.credentials)


@click.command()
@click.option("--account", help="Register with the server, as an endpoint of this account.")
@click.option(
    "--host", default="127.0.0.1", show_default=True, metavar="ADDRESS", help="Where to listen."
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8041,
    show_default=True,
    metavar="PORT",
    help="0 takes any.",
)
@click.option(
    "--secret",
    type=_secret,
    envvar="POMBO_LISTEN_SECRET",
    show_envvar=True,
    metavar="whsec_...",
    help="The endpoint's secret, or its whpk_ public key. By default, a new one.",
)
@click.option(
    "--status",
    type=click.IntRange(200, 599),
    default=200,
    metavar="CODE",
    help="Answer with this status, to see how Pombo reacts.",
)
@click.option("--delay", type=_seconds, default="0", metavar="TIME", help="Answer late: 3, 500ms.")
@click.option(
    "--public-url", type=_url, metavar="URL", help="Register this URL, such as a tunnel's."
)
@click.option("--pull", is_flag=True, help="Fetch from a pull endpoint. No port is opened.")
@click.option(
    "--token",
    envvar="POMBO_PULL_TOKEN",
    show_envvar=True,
    metavar="pull_...",
    help="With --pull, the endpoint's token. Not needed with --account.",
)
@click.option(
    "--forward-to",
    type=_url,
    metavar="URL",
    help="With --pull, post each event here, and acknowledge it after a 2xx.",
)
@connection_options
def listen(
    account: str | None,
    host: str,
    port: int,
    secret: str | None,
    status: int,
    delay: float,
    public_url: str | None,
    pull: bool,
    token: str | None,
    forward_to: str | None,
    url: str | None,
    api_key: str | None,
    data_dir: str,
) -> None:
    """Receive webhooks, verify them and print them.

    With --account, beside `pombo serve --dev`, it creates the account if need be, then registers,
    tests and activates itself. --status and --delay apply from then on.

    With --pull it fetches events instead of being sent them, so it works with a distant server and
    needs no tunnel.
    """
    if pull:
        _refuse_given("with --pull", "host", "port", "delay", "public_url")
        return _pull(account, token, secret, forward_to, status, url, api_key, data_dir)
    _refuse_given("without --pull", "token", "forward_to")

    import uvloop  # Imported late, so that --help stays quick.

    from pombo.cli.listen.listener import Listener
    from pombo.config import ConfigError
    from pombo.server.http import listen_on

    try:
        socket = listen_on(host, port)
    except ConfigError as error:
        raise click.ClickException(printable(str(error))) from None
    with socket:
        listener = Listener(socket, public_url, status, delay)
        if account is None:
            uvloop.run(listener.run_alone(secret or new_secret(os.urandom(32)), secret is None))
            return
        with connect(url, api_key, data_dir) as pombo:
            # The next run would get another random port, so such an endpoint is removed on exit.
            keep = port != 0 or public_url is not None
            uvloop.run(listener.run_registered(pombo, account, secret, keep))


def _refuse_given(when: str, *names: str) -> None:
    source_of = click.get_current_context().get_parameter_source
    for name in names:
        if source_of(name) is click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name.replace('_', '-')} cannot be used {when}.")


def _pull(
    account: str | None,
    token: str | None,
    secret: str | None,
    forward_to: str | None,
    status: int,
    url: str | None,
    api_key: str | None,
    data_dir: str,
) -> None:
    import uvloop

    from pombo.cli.listen.puller import Puller
    from pombo.client import AsyncPombo, PomboError

    if forward_to:
        _refuse_given("with --forward-to", "status")
    server, is_local = find_server(url, data_dir)
    puller = Puller(
        lambda key: AsyncPombo(server, key, retries=RETRIES, trust_env=not is_local),
        forward_to,
        status,
    )
    if account:
        _refuse_given("with --account", "token")
        with connect(url, api_key, data_dir) as pombo:
            return uvloop.run(puller.run_registered(pombo, account, secret))
    if not token:
        raise click.UsageError("--pull needs --token, or POMBO_PULL_TOKEN, or else --account.")
    try:
        uvloop.run(puller.run_with_token(token, secret))
    except (PomboError, ValueError) as error:
        raise click.ClickException(printable(str(error))) from error
