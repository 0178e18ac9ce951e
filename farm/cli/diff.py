"""`farm diff`: judge the outputs that an app produced."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from farm.cli import options
from farm.records.accuracy import Task

if TYPE_CHECKING:
    from farm.cli.output import Output


def _tolerance(context: click.Context, option: click.Parameter, value: float | None) -> Any:
    if value is not None and not 0 <= value < math.inf:
        raise click.BadParameter("should be a number, 0 or more.")
    return value


def _files(flag: str, text: str, required: bool) -> Callable[..., Any]:
    kind = click.Path(path_type=Path)
    return click.option(flag, type=kind, multiple=True, required=required, metavar="F", help=text)


@click.command("diff")
@click.argument("model", type=click.Path(path_type=Path))
@_files("--inputs", "What the app fed: .npz, .npy, raw bytes or a folder. Repeats.", False)
@_files("--outputs", "What it got for them, in the same forms. Repeats.", True)
@click.option("--signature", metavar="NAME", help="Default: the first that the inputs fit.")
@options.shapes
@click.option(
    "--delegate",
    metavar="NAME",
    help="What the app ran on: cpu, xnnpack, xnnpack-fp16, gpu, gpu-fp16, nnapi or npu. "
    "Default: cpu or xnnpack.",
)
@click.option("--device", default="app", metavar="NAME", help="A name for the app's phone.")
@click.option(
    "--task",
    type=click.Choice(get_args(Task), case_sensitive=False),
    help="Default: recognised from the outputs.",
)
@click.option("--atol", type=float, callback=_tolerance, help="Replaces the calibrated tolerance.")
@click.option("--rtol", type=float, callback=_tolerance, help="The same, relative to each value.")
@options.strict
@options.commit
@options.labels
@options.db
@options.output
def command(
    strict: bool,
    commit: str | None,
    labels: dict[str, str],
    db: str | None,
    output: "Output",
    **dumped: Any,
) -> None:
    """Judge the outputs that an app produced, against the desktop's for the same inputs.

    Repeat the pair of --inputs and --outputs for more inferences: two or more can show a stale
    output. An .npz is keyed by tensor name, or arr_0... in the main subgraph's order.
    `farm inspect MODEL --code` prints Kotlin that dumps the tensors.
    """
    from farm.cli.output import conclude
    from farm.records.runs import Run
    from farm.store import Store
    from farm.workflows import diff

    started_at = datetime.now(UTC)
    judged = diff.judge(diff.Dump(**dumped))
    run = Run(
        "diff", judged.case.key.model, started_at, commit=commit, labels=labels, strict=strict
    )
    store = Store.open(db)
    conclude(store, diff.save(store, judged, run), output)
