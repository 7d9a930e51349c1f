"""`pombo completion`."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {shell.name: shell for shell in (BashComplete, ZshComplete, FishComplete)}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands and options.

    \b
    In ~/.bashrc:                   eval "$(pombo completion bash)"
    In ~/.zshrc:                    eval "$(pombo completion zsh)"
    In ~/.config/fish/config.fish:  pombo completion fish | source
    """
    click.echo(_SHELLS[shell](context.find_root().command, {}, "pombo", "_POMBO_COMPLETE").source())
