"""`farm compare`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from farm.cli import options
from farm.cli.check import gate

if TYPE_CHECKING:
    from farm.cli.output import Output
    from farm.suite import Overrides


@click.command("compare")
@click.argument("paths", nargs=-1, required=True, metavar="MODEL MODEL... | SUITE", type=Path)
@options.suite
@gate("budget_s", "max_launches", "max_latency_ms", "max_load_ms", "max_memory_mb")
@click.option(
    "--max-loss",
    type=click.FloatRange(0, 100),
    metavar="POINTS",
    help="The loss of quality that rules a candidate out. Default: 1, or 5% of a perplexity.",
)
@options.commit
@options.labels
@options.db
@options.output
def command(
    paths: tuple[Path, ...],
    overrides: "Overrides",
    max_loss: float | None,
    commit: str | None,
    labels: dict[str, str],
    db: str | None,
    output: "Output",
) -> None:
    """Find which model to ship: the fastest that keeps the budgets and the first one's quality.

    The models are timed in turn and scored on --dataset, on each device and delegate. The exit
    code is 0 if one can be recommended on every device. The results join no series.
    """
    from farm.cli.live import live
    from farm.cli.output import conclude
    from farm.store import Store
    from farm.workflows.compare import candidates, run_comparison
    from farm.workflows.run.nightly import Request

    suite = candidates.load(paths, overrides)
    with live() as progress:
        run_id = run_comparison(suite, db, Request(commit, labels), max_loss, progress)
    with Store.open(db) as store:
        conclude(store, run_id, output)
