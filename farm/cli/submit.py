"""`farm submit`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from farm.cli import check, options

if TYPE_CHECKING:
    from farm.cli.output import Output
    from farm.suite import Overrides
    from farm.workflows.check.sides import Sides


@click.command("submit")
@click.argument("paths", nargs=-1, required=True, metavar="SUITE | MODEL...", type=Path)
@click.option(
    "--base",
    type=click.Path(exists=True, path_type=Path),
    help="Queue `farm check BASE SUITE` instead of a nightly run.",
)
@click.option("--pr", metavar="NAME", help="Replace the unfinished check with this name and suite.")
@click.option(
    "--wait", is_flag=True, help="End as the local command would. Ctrl-C cancels the run."
)
@options.suite
@check.gate()
@check.sides
@options.commit
@options.labels
@options.strict
@options.deadline
@options.history
@options.db
@options.output
def command(
    paths: tuple[Path, ...],
    base: Path | None,
    pr: str | None,
    wait: bool,
    overrides: "Overrides",
    sides: "Sides",
    commit: str | None,
    labels: dict[str, str],
    strict: bool,
    deadline: datetime | None,
    history: bool,
    db: str | None,
    output: "Output",
) -> None:
    """Queue a nightly run, or a check, for the phones that the workers serve.

    The files travel through the database, so this machine needs no phone. Without --deadline,
    whatever is not measured within 12 hours is listed as not run.
    """
    from farm.cli.live import live
    from farm.cli.output import conclude, print_json
    from farm.fleet import submit
    from farm.fleet.queues import Queues
    from farm.store import Store
    from farm.suite import load, scopes
    from farm.workflows.check import sides as check_sides
    from farm.workflows.run.nightly import Request

    is_check = base is not None or sides.differ
    if is_check and len(paths) > 1:
        raise click.UsageError("A check's head is one suite, folder or model.")
    if not is_check and (pr or sides.split):
        raise click.UsageError("--pr and --split are for a check. Name its --base.")
    before, suite = (
        check_sides.load(base or paths[0], paths[0], overrides, sides)
        if is_check
        else (None, load(paths, overrides))
    )
    origins = {} if is_check else scopes.of(suite, paths, overrides)
    request = Request(commit, labels, strict, deadline=deadline, history=history, scopes=origins)
    with Store.open(db) as store, Queues(store) as queues:
        with live() as progress:
            if before:
                run_id = submit.check(store, queues, before, suite, request, sides.split, pr)
            else:
                run_id = submit.nightly(store, queues, suite, request)
            progress.note(f"Run {run_id} is queued.")
            if wait:
                submit.wait(store, queues, run_id, progress)
        if wait:
            conclude(store, run_id, output)
    if output.as_json:
        print_json({"run": run_id})
    else:
        click.echo(f"`farm queue` shows how far run {run_id} is, and `farm report` its report.")
