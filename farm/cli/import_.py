"""`farm import`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from farm.cli import options

if TYPE_CHECKING:
    from farm.records.results import Result

_FIGURES = ("status", "notes", "message")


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
@click.option("--model", metavar="NAME", help="For a log, or a CSV file without that column.")
@click.option("--device", metavar="SERIAL", help="Likewise. A log's default: unknown.")
@click.option("--delegate", metavar="NAME", help="Likewise.")
@click.option("--commit", metavar="SHA", help="Likewise.")
@click.option("--date", metavar="DATE", help="Likewise. A log's default: when it was written.")
@options.db
@options.as_json
def command(
    paths: tuple[Path, ...],
    date_order: str | None,
    decimal: str | None,
    columns: list[tuple[str, str]],
    statuses: list[tuple[str, str]],
    db: str | None,
    as_json: bool,
    **given: str | None,
) -> None:
    """Read earlier history from CSV files or saved benchmark_model logs.

    A CSV file has the columns date, model, device, delegate, latency_ms and, optionally, commit.
    Importing twice adds nothing, and after an error nothing is imported.
    """
    import json

    from farm.reports import units
    from farm.workflows.data.importing import csv_files, headers, import_files

    chosen = headers.ImportOptions(
        date_order,
        decimal and {"point": ".", "comma": ","}[decimal],
        {name: text for name, text in given.items() if text},
        headers.checked_columns(columns),
        csv_files.checked_statuses(statuses),
    )
    done = import_files(db, paths, chosen)
    if as_json:
        counts = {name: getattr(done, name) for name in ("added", "present", "series", "notes")}
        print(json.dumps({**counts, "results": [_row(result) for result in done.logged]}, indent=2))
    else:
        for result in done.logged:
            key, latency = result.key, units.duration(result.latency_ms)
            line = f"{key.title} on {key.device}, {key.delegate}: {result.status}, {latency}."
            click.echo(f"{line} {result.message}".strip())
        for note in done.notes:
            click.echo(note)
        click.echo(
            f"Imported {units.count(done.added, 'result')} of "
            f"{units.count(done.series, 'series', 'series')}; {done.present:,} already there. "
            "`farm changes` lists the steps."
        )


def _row(result: "Result") -> dict[str, object]:
    from farm.reports.document import figures

    names = {**vars(result.key), "signature": result.key.signature or None}
    return {**names, **{name: getattr(result, name) for name in _FIGURES}, **figures(result)}
