"""`farm bisect`."""

import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from farm.cli import options
from farm.cli.check import gate

if TYPE_CHECKING:
    from farm.suite import Overrides
    from farm.workflows.bisect import Bisection


@click.command("bisect")
@click.argument("names", nargs=-1, required=True, metavar="BUILD...")
@click.option(
    "--model",
    type=click.Path(exists=True, path_type=Path),
    help="The builds are runtimes, and run this model, folder or suite.",
)
@click.option("--git", "span", metavar="GOOD..BAD", help="The builds are those of these commits.")
@click.option("--build", "recipe", metavar="COMMAND", help="With --git: makes BUILD in a clone.")
@click.option(
    "--build-timeout",
    "timeout_s",
    type=click.IntRange(min=1, max=10**6),
    default=7200,
    metavar="SECONDS",
    help="After which a commit is skipped. Default: 7200.",
)
@options.suite
@gate("threshold_percent", "budget_s", "max_launches", "max_output_change_percent")
@options.db
@options.out
@options.as_json
def command(
    names: tuple[str, ...],
    model: Path | None,
    span: str | None,
    recipe: str | None,
    timeout_s: int,
    overrides: "Overrides",
    db: str | None,
    out: Path,
    as_json: bool,
) -> None:
    """Find the first build that is slower than the first, mismatches or crashes.

    List the builds oldest first; the first must be good. With --git, BUILD is the one path that
    each commit has, or that --build makes.
    """
    from farm.cli.live import live
    from farm.cli.output import Output
    from farm.reports import html
    from farm.store import Store
    from farm.workflows import bisect
    from farm.workflows.bisect import builds as bisect_builds

    if span and len(names) > 1:
        raise click.UsageError("With --git, name one path: what each commit has or builds.")
    if recipe and not span:
        raise click.UsageError("--build needs the commits to build: --git GOOD..BAD.")
    if not span and len(names) < 2:
        raise click.UsageError("Name at least two builds, the good one first, or use --git.")
    output = Output(out, as_json)
    subject = bisect_builds.Subject(overrides, model)
    with tempfile.TemporaryDirectory(prefix="farm-bisect-") as scratch, live() as progress:
        if span:
            builder = bisect_builds.Builder(recipe, timeout_s, Path(scratch))
            builds = bisect_builds.of_commits(span, names[0], subject, builder)
        else:
            builds = bisect_builds.of_names(names, subject)
        found = bisect.bisect(builds, db, progress)
    report = None
    if shown := found.run:
        with Store.open(db) as store:
            report = html.write_run(store, shown, output.out).absolute()
    (_print_json if as_json else _show)(found, report)
    sys.exit(found.verdict[0])


def _print_json(found: "Bisection", report: Path | None) -> None:
    from farm.cli.output import print_json

    exit_code, verdict = found.verdict
    probes = [{**vars(probe), "build": probe.build.name} for probe in found.probes]
    print_json(
        {
            "first_bad": found.first_bad and found.first_bad.name,
            "last_good": found.last_good.name,
            "suspects": [build.name for build in found.suspects],
            "probes": probes,
            "exit_code": exit_code,
            "verdict": verdict,
            "report": report,
        }
    )


def _show(found: "Bisection", report: Path | None) -> None:
    from farm.cli import summary
    from farm.reports import units

    table = summary.table("Build", "Verdict", "Against the first", numeric=1)
    for probe in found.probes:
        table.add_row(probe.build.title, probe.verdict, units.change(probe.change_percent))
    console = summary.console()
    console.print(table)
    if report:
        console.print(f"\nReport: {report}", soft_wrap=True)
    console.print(f"\n{found.verdict[1]}", soft_wrap=True)
