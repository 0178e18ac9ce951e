"""The `farm` command. Each subcommand is a module with a `command`, loaded when it is needed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from farm.cli import startup, wildcards
from farm.cli.catalogue import COMMANDS, JOBS
from farm.records.errors import FarmError, nearest

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


def _add_examples(command: click.Command, path: str, examples: tuple[str, ...]) -> None:
    """Ends the help of a command, and of its subcommands, with the examples that call it."""
    lines = [f"  {example}" for example in examples if f"{example} ".startswith(f"{path} ")]
    # Click does not wrap a paragraph that begins with \b.
    command.epilog = "\n".join(["\b", "Examples:" if lines[1:] else "Example:", *lines])
    if isinstance(command, click.Group):
        for name, subcommand in command.commands.items():
            _add_examples(subcommand, f"{path} {name}", examples)


class _Farm(click.Group):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """The program's entry point. Click's test runner does not come through here."""
        startup.begin()
        try:
            return super().__call__(*arguments, prog_name="farm", **options)
        finally:
            startup.end()

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:  # A shell is completing the line.
                return None
            ctx.fail(f"There is no command {cmd_name!r}. {nearest(cmd_name, COMMANDS)}")
        module = import_module(f"{__name__}.{'import_' if cmd_name == 'import' else cmd_name}")
        command: click.Command = module.command
        _add_examples(command, f"farm {cmd_name}", COMMANDS[cmd_name].examples)
        if ctx.resilient_parsing:
            from farm.cli import completion

            completion.offer_values(command)
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        from click.shell_completion import CompletionItem

        names = [name for name in COMMANDS if name.startswith(incomplete)]
        items = [CompletionItem(name, help=COMMANDS[name].summary) for name in names]
        return items + click.Command.shell_complete(self, ctx, incomplete)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        return super().resolve_command(ctx, wildcards.repeat_options(args))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for job, commands in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(n.ljust(width), c.summary) for n, c in commands.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FarmError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(error.exit_code)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        # Exit code 1 means a finding, so nothing else may end with it, as Python's defaults would.
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(130)
        except OSError as error:
            click.echo(f"Error: {error}. There is no verdict.", err=True)
            ctx.exit(FarmError.exit_code)
        except Exception:
            import traceback

            traceback.print_exc()
            click.echo("Error: this is a bug in farm. There is no verdict.", err=True)
            ctx.exit(FarmError.exit_code)


@click.group(cls=_Farm, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tflite-farm", prog_name="farm")
def main() -> None:
    """Benchmark models on Android phones, check their outputs, and catch regressions.

    Exit codes: 0 nothing to act on, 1 a finding, 2 bad usage or input, 3 no verdict.
    """
