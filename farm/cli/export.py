"""`farm export`."""

import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from farm.cli import changes, options

if TYPE_CHECKING:
    from farm.workflows.history.listing import Selection


@click.command("export")
@changes.selection
@changes.since
@click.option("--run", "run_id", type=click.IntRange(1, 2**31 - 1), metavar="ID", help="One run.")
@click.option("--samples", is_flag=True, help="One row for each timed iteration.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["csv", "json"], case_sensitive=False),
    help="Default: by the name of --out, or else csv.",
)
@click.option("--out", type=Path, metavar="PATH", help="A file or a folder. Default: print it.")
@options.db
@options.as_json
def command(
    selection: "Selection",
    since: datetime | None,
    run_id: int | None,
    samples: bool,
    form: str | None,
    out: Path | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Write results as CSV, which is safe to open in a spreadsheet, or as JSON."""
    from farm.records.errors import UsageError
    from farm.records.files import write_atomically
    from farm.store import Store
    from farm.workflows.data import exporting

    if as_json and form == "csv":
        raise click.UsageError("--json and --format csv contradict each other. Give one.")
    form = form or ("json" if as_json or (out and out.suffix.lower() == ".json") else "csv")
    with Store.open(db, create=False) as store:
        table = exporting.table(store, selection, run_id, since, samples)
        text = exporting.as_json(table) if form == "json" else exporting.as_csv(table)
        if out is None:
            if sys.stdout.isatty():
                sys.stdout.writelines(text)
            else:
                sys.stdout.buffer.writelines(map(str.encode, text))
            return
        if out.is_dir() or not out.suffix:
            out /= f"{table.name}.{form}"
        if out.resolve() == (store.path and store.path.resolve()):
            raise UsageError(f"{out} is the database itself. Name another file with --out.")
        try:
            write_atomically(out, map(str.encode, text))
        except OSError as error:
            raise UsageError(f"{out}: {error.strerror}. Name another place.") from error
    click.echo(f"Wrote {out}.", err=True)
