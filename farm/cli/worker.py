"""`farm worker`."""

import click

from farm.cli import interrupts, options


@click.command("worker")
@click.option(
    "--device",
    "names",
    multiple=True,
    metavar="SERIAL",
    help="Serve only this phone, or `host`. Repeats. Default: every phone, and the host.",
)
@options.db
def command(names: tuple[str, ...], db: str | None) -> None:
    """Measure submitted runs on this host's phones, following them as they come and go.

    It runs until Ctrl-C or SIGTERM, and then hands its unfinished jobs back.
    """
    from farm.cli.live import live
    from farm.fleet.queues import Queues
    from farm.fleet.worker import Worker
    from farm.store import Store

    try:
        with Store.open(db) as store, Queues(store) as queues, live(bars_wanted=False) as progress:
            Worker(store, queues, names, progress).serve()
    except KeyboardInterrupt:
        interrupts.ended(0)
