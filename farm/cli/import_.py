"""`farm import`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from farm.cli import options
from farm.records.errors import FarmError

if TYPE_CHECKING:
    from farm.records.results import Result
    from farm.workflows.data.importing import Imported


def _pairs(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> list[tuple[str, str]]:
    if wrong := next((text for text in texts if "=" not in text), None):
        raise click.BadParameter(f"{wrong!r} has no =. Write it as {option.metavar}.")
    return [(left.strip(), right.strip()) for left, _, right in (t.partition("=") for t in texts)]


@click.command("import")
@click.argument("paths", nargs=-1, required=True, metavar="FILE...", type=Path)
@click.option(
    "--date-order",
    type=click.Choice(["dmy", "mdy", "ymd"], case_sensitive=False),
    help="How to read a date such as 01/02/26, where the file cannot tell.",
)
@click.option(
    "--decimal",
    type=click.Choice(["point", "comma"], case_sensitive=False),
    help="The decimal mark of a number such as 1,234, where the file cannot tell.",
)
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="OURS=THEIRS",
    callback=_pairs,
    help="Which of a CSV file's columns is which, as in date=timestamp or latency_us=p50_us.",
)
@click.option(
    "--status",
    "statuses",
    multiple=True,
    metavar="THEIRS=OURS",
    callback=_pairs,
    help="What a status in a CSV file means, as in err=crashed.",
)
@click.option("--model", metavar="NAME", help="The model's name, where a file gives none.")
@click.option(
    "--device", metavar="SERIAL", help="The phone, where a file names none or only its model."
)
@click.option("--delegate", metavar="NAME", help="The delegate, where a file names none.")
@click.option("--commit", metavar="SHA", help="The commit, where a file names none.")
@click.option(
    "--date", metavar="DATE", help="The date, where a file has none. Default: the file's."
)
@click.option(
    "--suite", type=Path, metavar="FILE", help="Hold in-app results to this suite's budgets."
)
@options.db
@options.out
@options.as_json
def command(
    paths: tuple[Path, ...],
    date_order: str | None,
    decimal: str | None,
    columns: list[tuple[str, str]],
    statuses: list[tuple[str, str]],
    suite: Path | None,
    db: str | None,
    out: Path,
    as_json: bool,
    **given: str | None,
) -> None:
    """Read CSV files, benchmark_model logs or Jetpack Microbenchmark's benchmarkData.json.

    A CSV file has the columns date, model, device, delegate, latency_ms and, optionally, commit.
    Importing twice adds nothing, and after an error nothing is imported.
    """
    from farm.cli.output import print_json
    from farm.reports import html
    from farm.store import Store
    from farm.suite import load
    from farm.workflows.data.importing import csv_files, headers, import_files

    if suite and suite.suffix.lower() != ".toml":
        raise click.BadParameter(f"{suite} is not a .toml file.", param_hint="--suite")
    chosen = headers.ImportOptions(
        date_order,
        decimal and {"point": ".", "comma": ","}[decimal],
        {name: text for name, text in given.items() if text},
        headers.checked_columns(columns),
        csv_files.checked_statuses(statuses),
    )
    done = import_files(db, paths, chosen, load([suite], allow_empty=True) if suite else None)
    notes, exit_code, report = list(done.notes), 0, None
    if done.in_app:
        notes += done.in_app.notes
        exit_code = done.in_app.exit_code
        try:
            with Store.open(db) as store:
                report = html.write_run(store, done.in_app.run, out).absolute()
        except OSError as error:  # A full disk must not hide a finding.
            notes.append(f"The report could not be written to {out}: {error.strerror}.")
            exit_code = exit_code or FarmError.exit_code
    if as_json:
        counts = {name: getattr(done, name) for name in ("added", "present", "series")}
        rows = [_row(result) for result in done.logged]
        verdict = {"run": done.in_app and done.in_app.run, "report": report, "exit_code": exit_code}
        print_json({**counts, "notes": notes, "results": rows, **verdict})
    else:
        _show(done, notes, report)
    sys.exit(exit_code)


def _show(done: "Imported", notes: list[str], report: Path | None) -> None:
    from farm.reports import units

    for result in done.logged:
        key, latency = result.key, units.duration(result.latency_ms)
        line = f"{key.title} on {key.device}, {key.delegate}: {result.status}, {latency}."
        click.echo(f"{line} {_message(result)}".strip())
    click.echo(
        f"Imported {units.count(done.added, 'result')} of "
        f"{units.count(done.series, 'series', 'series')}; {done.present:,} already there. "
        "`farm changes` lists the steps."
    )
    for note in notes:
        click.echo(note)
    if report:
        click.echo(f"Report: {report}")


def _message(result: "Result") -> str:
    from farm.reports import wording

    found = result.assessment
    findings = (wording.finding(one, result) for one in found.findings)
    doubts = (wording.doubt(one, result) for one in found.doubts)
    return " ".join(filter(None, (result.message, *findings, *doubts)))


def _row(result: "Result") -> dict[str, object]:
    from farm.reports import document

    return {
        **vars(result.key),
        "signature": result.key.signature or None,
        "status": result.status,
        **document.figures(result),
        "notes": result.notes,
        "message": _message(result),
        "metrics": document.metrics(result),
        "fails": result.fails,
    }
