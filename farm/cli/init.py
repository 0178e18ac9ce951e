"""`farm init`."""

import json
import shlex
from pathlib import Path

import click

from farm.cli import options
from farm.records.errors import UsageError


@click.command("init")
@click.argument("folder", default=".", type=Path)
@click.option("--runtime", metavar="SOURCE", help="The runtime to name in the suite.")
@click.option(
    "--ci",
    type=click.Choice(["github", "gitlab"], case_sensitive=False),
    is_flag=False,
    flag_value="github",
    help="Also write the job that checks pull requests, in the repository's root.",
)
@options.as_json
def command(folder: Path, runtime: str | None, ci: str | None, as_json: bool) -> None:
    """Write FOLDER/farm.toml, a suite for the models in FOLDER and below.

    It overwrites nothing, and exits with 2 if there is nothing left to write.
    """
    from farm.workflows import init

    files = init.plan(folder, runtime, ci)
    written = [path for path, text in files.items() if init.write_new(path, text)]
    kept = [path for path in files if path not in written]
    if not written:
        names = " and ".join(map(str, kept))
        raise UsageError(
            f"farm overwrites nothing, and found {names}. Edit or remove what is there."
        )
    suite = folder / init.SUITE_NAME
    for path in kept:
        click.echo(f"{path} exists, and was left as it is.", err=True)
    if suite in kept and runtime:
        click.echo("So --runtime had no effect. Set `runtime` in that file.", err=True)
    if as_json:
        document = {"suite": suite, "written": written, "kept": kept}
        click.echo(json.dumps(document, indent=2, default=str))
        return
    for path in written:
        click.echo(f"Wrote {path}")
    if set(written) - {suite}:
        click.echo("The job's first lines say what to set up on the CI service.")
    click.echo(f"Next: farm run {shlex.quote(str(suite))}  # with no phone, add --device host")
