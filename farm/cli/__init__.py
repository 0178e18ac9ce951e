"""The `farm` command. Each subcommand is a module with a `command`, loaded when it is needed."""

from importlib import import_module
from typing import Any

import click

from farm.cli import wildcards
from farm.records.errors import FarmError, nearest

# The summaries stand here so that `farm --help` imports none of the modules.
COMMANDS = {
    "run": "Measure models, check their outputs, store and report.",
    "check": "Gate a change: compare HEAD with BASE on the same devices.",
    "devices": "List the attached phones; take one out of service or put it back.",
    "doctor": "Find what is wrong with the set-up, and how to mend it.",
    "inspect": "Show what an app must know to call a model.",
    "diff": "Judge the outputs that an app produced.",
    "explain": "Find the operator at which a delegate goes wrong.",
    "changes": "List the steps in the nightly history.",
    "accept": "Make an incident's new level the baseline.",
    "bisect": "Find the first bad build.",
    "report": "Rebuild a report, compare two runs, or write a site.",
    "import": "Read earlier history from CSV files or benchmark logs.",
    "export": "Write results as CSV or JSON.",
    "prune": "Drop old tensors and files.",
    "upgrade": "Migrate the database to this release.",
    "submit": "Queue a nightly run or a check for the workers.",
    "worker": "Serve this host's phones from the queue.",
    "queue": "Show the queue and the workers.",
    "cancel": "Cancel a queued run.",
}


class _Farm(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            ctx.fail(f"There is no command {cmd_name!r}. {nearest(cmd_name, COMMANDS)}")
        module = import_module(f"{__name__}.{'import_' if cmd_name == 'import' else cmd_name}")
        command: click.Command = module.command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        return super().resolve_command(ctx, wildcards.repeat_options(args))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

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
