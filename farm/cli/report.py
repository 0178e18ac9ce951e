"""`farm report`."""

import json
from pathlib import Path

import click

from farm.cli import options


@click.command()
@click.argument("names", nargs=-1, metavar="[RUN | BASE HEAD]")
@click.option(
    "--site",
    is_flag=True,
    help="Write a site of all models and runs, which later runs keep up to date.",
)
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
    names: tuple[str, ...],
    site: bool,
    last: int | None,
    pictures: int | None,
    db: str | None,
    out: Path,
    as_json: bool,
) -> None:
    """Write the report of the latest run, of RUN, or of run HEAD against run BASE.

    A run goes by its number, its commit, its date, `latest` or `previous`.
    It exits with 0 whatever the run's verdict was.
    """
    if len(names) > 2 or (site and names):
        raise click.UsageError("Give one run, two runs to compare, or --site.")
    if last and not site:
        raise click.UsageError("--last limits a site. Add --site.")

    from farm.reports import html, run_names
    from farm.store import Store

    most = html.PICTURES if pictures is None else pictures
    with Store.open(db, create=False) as store:
        run_ids = [] if site else [run.id for run in run_names.resolve(store, names)]
        if site:
            path = html.write_site(store, out, most, last)
        elif len(run_ids) == 2:
            path = html.write_comparison(store, (run_ids[0], run_ids[1]), out, most)
        else:
            path = html.write_run(store, run_ids[0], out, most)
    if as_json:
        click.echo(
            json.dumps({"run": run_ids[-1] if run_ids else None, "report": str(path.absolute())})
        )
    else:
        click.echo(path.absolute())
