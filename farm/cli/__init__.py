"""The `farm` command. Each subcommand is a module with a `command`, loaded when it is needed."""

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from farm.cli import interrupts, startup, terminal, verdict_files, wildcards
from farm.cli.catalogue import COMMANDS, JOBS
from farm.cli.transfers import meter
from farm.records import transfers
from farm.records.errors import FarmError, UsageError, nearest
from farm.records.files import readable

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
        terminal.install()
        interrupts.install()
        try:
            return super().__call__(*arguments, prog_name="farm", **options)
        except SystemExit as end:
            interrupts.ended(end.code if isinstance(end.code, int) else FarmError.exit_code)
            raise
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
        if not ctx.resilient_parsing:
            ctx.meta["verdict files"] = verdict_files.named_in(args)
            _refuse_undecodable(args)
        return super().resolve_command(ctx, wildcards.repeat_options(args))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for job, commands in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(n.ljust(width), c.summary) for n, c in commands.items()])

    def invoke(self, ctx: click.Context) -> Any:
        transfers.show_with(meter)
        try:
            return super().invoke(ctx)
        except FarmError as error:
            _end(ctx, f"Error: {error}", error.exit_code)
        except click.ClickException as error:
            verdict_files.write_no_verdict(
                ctx.meta.get("verdict files", {}), error.format_message()
            )
            raise
        except click.exceptions.Exit:
            raise
        # Exit code 1 means a finding, so nothing else may end with it, as Python's defaults would.
        except (KeyboardInterrupt, click.Abort):
            _end(ctx, "Interrupted.", interrupts.EXIT_CODE)
        except OSError as error:
            _end(ctx, f"Error: {error}. There is no verdict.", FarmError.exit_code)
        except Exception:
            import traceback

            traceback.print_exc()
            _end(ctx, "Error: this is a bug in farm. There is no verdict.", FarmError.exit_code)


def _end(context: click.Context, message: str, exit_code: int) -> NoReturn:
    click.echo(message, err=True)
    verdict_files.write_no_verdict(context.meta.get("verdict files", {}), message)
    context.exit(exit_code)


def _refuse_undecodable(words: list[str]) -> None:
    """Only a path may have bytes that are not UTF-8, since no database could store them as text."""
    for word in words:
        paths = [Path(part) for part in (word, word.partition("=")[2]) if part]
        places = [
            *paths,
            *(path.parent for path in paths if _is_text(path.name) and not _is_text(str(path))),
        ]
        if not (_is_text(word) or any(map(os.path.lexists, places))):
            raise UsageError(
                f"{word} has bytes that are not UTF-8, and is no existing path. Give it in UTF-8."
            )


def _is_text(word: str) -> bool:
    return readable(word) == word


@click.group(cls=_Farm, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tflite-farm", prog_name="farm")
def main() -> None:
    """Benchmark models on Android phones, check their outputs, and catch regressions.

    Exit codes: 0 nothing to act on, 1 a finding, 2 bad usage or input, 3 no verdict.
    """
