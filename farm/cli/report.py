"""`farm report`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from farm.cli import options
from farm.records.errors import UsageError

if TYPE_CHECKING:
    from farm.store import Store

_LARGEST_ID = 2**31 - 1


@click.command()
@click.argument(
    "run_ids", nargs=-1, metavar="[RUN | BASE HEAD]", type=click.IntRange(1, _LARGEST_ID)
)
@click.option("--site", is_flag=True, help="Write every run's report, and an index of them.")
@click.option(
    "--last", type=click.IntRange(min=1), metavar="N", help="With --site: only the last N runs."
)
@click.option(
    "--pictures",
    type=click.IntRange(min=0),
    metavar="N",
    help="How many mismatches to draw. Default: 24.",
)
@options.db
@options.out
@options.as_json
def command(
    run_ids: tuple[int, ...],
    site: bool,
    last: int | None,
    pictures: int | None,
    db: str | None,
    out: Path,
    as_json: bool,
) -> None:
    """Write the report of the latest run, of RUN, or of run HEAD against run BASE.

    It exits with 0 whatever the run's verdict was.
    """
    if len(run_ids) > 2 or (site and run_ids):
        raise click.UsageError("Give one run, two runs to compare, or --site.")
    if last and not site:
        raise click.UsageError("--last limits a site. Add --site.")

    from farm.reports import html
    from farm.store import Store

    most = html.PICTURES if pictures is None else pictures
    with Store.open(db, create=False) as store:
        if site:
            path = html.write_site(store, out, most, last)
        elif len(run_ids) == 2:
            path = html.write_comparison(store, (run_ids[0], run_ids[1]), out, most)
        else:
            run_ids = run_ids or (_latest(store),)
            path = html.write_run(store, run_ids[0], out, most)
    if as_json:
        click.echo(
            json.dumps({"run": run_ids[-1] if run_ids else None, "report": str(path.absolute())})
        )
    else:
        click.echo(path.absolute())


def _latest(store: "Store") -> int:
    """A confirmation is a part of the nightly run before it, which is the one to show."""
    from farm.store import runs

    for run in runs.newest_first(store):
        if run.kind != "confirm":
            return run.id
    raise UsageError(f"{store.name} has no runs yet. Measure something with `farm run` first.")
