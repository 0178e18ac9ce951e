"""`farm upgrade`."""

import click

from farm.cli import options


@click.command("upgrade")
@options.db
def command(db: str | None) -> None:
    """Migrate the database's tables to this release.

    SQLite migrates by itself, after a backup. For PostgreSQL, install this release on every host
    and back the database up first: older releases refuse it afterwards.
    """
    from farm.store import Store

    with Store.open(db, create=False, upgrade=True) as store:
        click.echo(f"{store.name} is up to date.")
