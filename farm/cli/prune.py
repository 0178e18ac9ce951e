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
@click.option(
    "--thin-days",
    type=click.IntRange(0, 36_500),
    metavar="N",
    help="Replace the launches and samples of results older than N days with their summaries.",
)
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@options.db
@options.as_json
def command(
    keep_days: int, thin_days: int | None, dry_run: bool, db: str | None, as_json: bool
) -> None:
    """Drop old tensors, models and runtimes from the database and this machine's cache.

    Every result stays, and so does whatever a baseline or an incident needs. Samples go only with
    --thin-days.
    """
    import json

    from farm.reports import units
    from farm.store import Store
    from farm.store.migrations import NoRoomForBackup
    from farm.workflows.data.prune import prune

    try:
        store = Store.open(db, create=False)
    except NoRoomForBackup:
        if dry_run:
            raise
        click.echo("The disk has no room for a backup. Migrating without one.", err=True)
        store = Store.open(db, create=False, backup=False)
    with store:
        freed = prune(store, keep_days, dry_run, thin_days)
    if as_json:
        print(json.dumps({**vars(freed), "dry_run": dry_run}))
        return
    click.echo(
        f"{'Would drop' if dry_run else 'Dropped'} {units.count(freed.tensors, 'tensor')} and "
        f"{units.count(freed.files, 'stored file')}: {units.size(freed.database_bytes)} from the "
        f"database, and {units.size(freed.cache_bytes)} from the cache."
    )
    if thin_days is not None:
        verb = "Would thin" if dry_run else "Thinned"
        click.echo(f"{verb} the launches of {units.count(freed.thinned, 'result')} to summaries.")
