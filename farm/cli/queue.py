"""`farm queue`."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from farm.cli import options

if TYPE_CHECKING:
    from farm.fleet.status import Status


@click.command("queue")
@options.db
@options.as_json
def command(db: str | None, as_json: bool) -> None:
    """Show the submitted runs that have not ended, and the workers with their devices."""
    from farm.cli.output import print_json
    from farm.fleet import status
    from farm.fleet.queues import Queues
    from farm.store import Store

    with Store.open(db, create=False) as store, Queues(store) as queues:
        found = status.read(store, queues)
    if as_json:
        print_json(asdict(found))
    else:
        _show(found)


def _show(status: "Status") -> None:
    from farm.cli import summary
    from farm.reports import units

    runs = summary.table("Run", "Kind", "Suite", "PR", "Deadline", "Running", "Waiting", numeric=2)
    for run in status.runs:
        cells = (run.run, run.kind, run.suite, run.pr or "", units.moment(run.deadline))
        runs.add_row(*map(str, (*cells, run.running, run.waiting)))
    workers = summary.table("Worker", "Device", "Running", "Waiting", numeric=1)
    for worker in status.workers:
        name = (
            worker.name if worker.alive else f"{worker.name} (silent for {worker.silent_s:.0f} s)"
        )
        for device in worker.devices:
            workers.add_row(name, device.device, device.running or "idle", str(device.waiting))
        if not worker.devices:
            workers.add_row(name, "none")
    console = summary.console()
    console.print(runs if status.runs else "The queue is empty. `farm submit` adds a run.")
    for run in status.runs:
        if run.unserved:
            console.print(f"Run {run.run} waits for a worker to serve {', '.join(run.unserved)}.")
    console.print()
    console.print(workers if status.workers else "No worker is running. `farm worker` starts one.")
