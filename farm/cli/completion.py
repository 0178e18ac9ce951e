"""`farm completion`, and the values that a shell is offered."""

from pathlib import Path

import click

_PATH_METAVARS = ("PATH", "SOURCE", "FILE", "BUILD", "URL")


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script with which a shell completes commands, options, delegates and files.

    Add it to ~/.bashrc, ~/.zshrc or ~/.config/fish/completions/farm.fish.
    """
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(context.find_root().command, {}, "farm", "_FARM_COMPLETE").source())


def offer_values(completed: click.Command) -> None:
    """Gives parameters the types that click can complete. The command will not be run."""
    from farm.records.delegates import BUILT_IN

    for parameter in completed.params:
        takes_path = getattr(parameter.type, "func", None) is Path
        if takes_path or any(word in (parameter.metavar or "") for word in _PATH_METAVARS):
            parameter.type = click.Path()
        elif "--delegate" in parameter.opts:
            parameter.type = click.Choice(list(BUILT_IN))
        elif "--device" in parameter.opts:
            parameter.type = click.Choice(["host"])
