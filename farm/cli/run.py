"""`farm run`."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from farm.cli import options

if TYPE_CHECKING:
    from farm.cli.output import Output
    from farm.records.devices import DeviceInfo
    from farm.suite import Overrides
    from farm.workflows.run.schedule import CaseDuration


@click.command("run")
@click.argument("paths", nargs=-1, metavar="SUITE | MODEL...", type=Path)
@options.suite
@options.commit
@options.labels
@options.strict
@options.deadline
@options.history
@click.option("--resume", is_flag=True, help="Finish this same command's interrupted run.")
@click.option("--dry-run", is_flag=True, help="List the cases and estimate the time.")
@click.option("--result", type=int, metavar="ID", help="Measure a stored result's case again.")
@options.db
@options.output
def command(
    paths: tuple[Path, ...],
    overrides: "Overrides",
    commit: str | None,
    labels: dict[str, str],
    strict: bool,
    deadline: datetime | None,
    history: bool,
    resume: bool,
    dry_run: bool,
    result: int | None,
    db: str | None,
    output: "Output",
) -> None:
    """Measure models, check their outputs, store the results and write a report.

    Give a TOML suite, or models and folders of models. With no phone, add --device host.
    """
    from farm.cli.live import live
    from farm.cli.output import conclude
    from farm.store import Store
    from farm.suite import Overrides, load, scopes
    from farm.workflows.run import nightly

    if bool(paths) == (result is not None):
        raise click.UsageError("Give a suite or models, or else --result.")
    request = nightly.Request(commit, labels, strict, resume, deadline, history, reports=output.out)
    if result is not None:
        if dry_run or overrides != Overrides(devices=overrides.devices):
            raise click.UsageError("--result repeats a case as it was; only --device can change.")
        with live() as progress:
            run_id = nightly.replay(db, result, overrides.devices, progress)
    else:
        suite = load(paths, overrides)
        request = replace(request, scopes=scopes.of(suite, paths, overrides))
        if dry_run:
            _show_plan(*nightly.dry_run(suite, db, request), deadline, output.as_json)
            return
        try:
            with live() as progress:
                run_id = nightly.run_suite(suite, db, request, progress)
        except KeyboardInterrupt:
            click.echo("What was measured is stored. Add --resume to finish the run.", err=True)
            raise
    with Store.open(db) as store:
        conclude(store, run_id, output)


def _show_plan(
    infos: "list[DeviceInfo]",
    estimates: "list[CaseDuration]",
    deadline: datetime | None,
    as_json: bool,
) -> None:
    from farm.cli import summary
    from farm.cli.output import print_json
    from farm.reports import units
    from farm.workflows.run.schedule import total_s

    serials = {info.id: info.serial for info in infos}
    if as_json:
        cases = [
            {
                **vars(one.key),
                "signature": one.key.signature or None,
                "device": serials[one.key.device],
                "estimate_s": one.duration_s,
                "from_history": one.from_history,
            }
            for one in estimates
        ]
        print_json({"cases": cases, "estimate_s": total_s(estimates)})
        return
    table = summary.table("Model", "Device", "Delegate", "Estimate", numeric=1)
    for one in estimates:
        estimate = f"{units.number(one.duration_s)} s"
        if not one.from_history:
            estimate += " (no history)"
        table.add_row(one.key.title, serials[one.key.device], one.key.delegate, estimate)
    console = summary.console()
    console.print(table)
    console.print(
        f"\n{units.count(len(estimates), 'case')} on {units.count(len(infos), 'device')}: about "
        f"{timedelta(seconds=round(total_s(estimates)))} (h:mm:ss), not counting pushes and waits."
    )
    if deadline and datetime.now(UTC) + timedelta(seconds=total_s(estimates)) > deadline:
        console.print("That is past the deadline, so the last cases would be left out.")
