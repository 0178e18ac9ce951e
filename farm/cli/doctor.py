"""`farm doctor`."""

from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import click

from farm.cli import options

if TYPE_CHECKING:
    from farm.workflows.doctor import Check

_STYLES = {"ok": "green", "note": "yellow", "problem": "bold red"}


@click.command("doctor")
@click.argument("suite", required=False, type=Path)
@click.option(
    "--device", "devices", multiple=True, metavar="SERIAL", help="Default: all, and host."
)
@click.option("--delegate", "delegates", multiple=True, metavar="NAME", help="Default: all.")
@click.option("--runtime", "runtimes", multiple=True, metavar="SOURCE", help="As for `farm run`.")
@click.option(
    "--save",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write the phones' raw replies and these checks there, for a bug report.",
)
@options.db
@options.as_json
@click.pass_context
def command(
    context: click.Context,
    suite: Path | None,
    devices: tuple[str, ...],
    delegates: tuple[str, ...],
    runtimes: tuple[str, ...],
    save: Path | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Check adb, the database, each device, its runtime and which delegates really work there.

    With a suite, it checks the devices, runtimes and delegates of that. Exits with 1 on a problem.
    """
    import json

    from farm.cli.output import print_json
    from farm.records.files import write_atomically
    from farm.suite import Overrides, load
    from farm.workflows import doctor
    from farm.workflows.doctor import delegate_test

    overrides = Overrides(devices=devices, delegates=delegates, runtimes=runtimes)
    settings = load([suite or delegate_test.model().path.path], overrides)
    checks = doctor.examine(settings, db, save)
    problems = sum(check.state == "problem" for check in checks)
    document = {"problems": problems, "checks": [asdict(check) for check in checks]}
    if save:
        write_atomically(save / "checks.json", [json.dumps(document, indent=2).encode()])
    if as_json:
        print_json(document)
    else:
        _show(checks, problems)
    context.exit(1 if problems else 0)


def _show(checks: "list[Check]", problems: int) -> None:
    from rich.text import Text

    from farm.cli import summary
    from farm.reports import units

    console = summary.console()
    for device, own in groupby(sorted(checks, key=lambda check: check.device), lambda c: c.device):
        table = summary.table(device or "Set-up", "", "")
        for check in own:
            text = "\n".join(filter(None, (check.message, check.remedy and f"→ {check.remedy}")))
            table.add_row(check.subject, Text(check.state, _STYLES[check.state]), text)
        console.print(table, "")
    console.print(f"{units.count(problems, 'problem')} to mend." if problems else "No problems.")
