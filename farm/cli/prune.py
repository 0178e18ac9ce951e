"""`farm prune`."""

import click

from farm.cli import options


@click.command("prune")
@click.option(
    "--keep-days",
    type=click.IntRange(0, 36_500),
    default=30,
    metavar="N",
    help="Keep all that the last N days used. Default: 30.",
)
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@options.db
@options.as_json
def command(keep_days: int, dry_run: bool, db: str | None, as_json: bool) -> None:
    """Drop old tensors, models and runtimes from the database and this machine's cache.

    Every measurement stays, and so does whatever a baseline or an incident needs.
    """
    import json

    from farm.reports import units
    from farm.store import Store
    from farm.workflows.data.prune import prune

    with Store.open(db, create=False) as store:
        freed = prune(store, keep_days, dry_run)
    if as_json:
        print(json.dumps({**vars(freed), "dry_run": dry_run}))
        return
    click.echo(
        f"{'Would drop' if dry_run else 'Dropped'} {units.count(freed.tensors, 'tensor')} and "
        f"{units.count(freed.files, 'stored file')}: {units.size(freed.database_bytes)} from the "
        f"database, and {units.size(freed.cache_bytes)} from the cache."
    )
