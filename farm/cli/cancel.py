"""`farm cancel`."""

import click

from farm.cli import options


@click.command("cancel")
@click.argument("run_id", metavar="RUN", type=click.IntRange(1, 2**31 - 1))
@options.db
def command(run_id: int, db: str | None) -> None:
    """Cancel a submitted run. What it has measured is kept; the rest is listed as not run."""
    from farm.fleet import submit
    from farm.fleet.queues import Queues
    from farm.store import Store

    with Store.open(db, create=False) as store, Queues(store) as queues:
        submit.cancel(store, queues, run_id)
    click.echo(f"Run {run_id} is cancelled.")
