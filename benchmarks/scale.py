"""What a year of nights costs on disk, and what many phones cost in memory.

python -m benchmarks.scale room USUAL_MODEL FAST_MODEL
python -m benchmarks.scale memory
"""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import click

from farm.records.launches import DEFAULT_MAX_ITERATIONS
from farm.store import Store, devices, launches, results, runs, tensors
from farm.workflows.data.prune import prune
from farm.workflows.run import follow_up
from tests import builders, libraries
from tests.lab import Lab

DELEGATES, COPIED_PHONES, NIGHTS = ("cpu", "xnnpack"), 20, 6
THINNED_KB = 2
SIDE = 5000  # so the output has 100 MB of float32
MANY_PHONES = 12
MOST_GROWTH = 1.5


def farm_run(lab: Lab, folder: Path, phones: list, *arguments: object) -> float:
    """Run `farm run` in `folder`, and give the controller's peak memory in MB."""
    command = [*lab.prefix, sys.executable, "-m", "farm", "run", *map(str, arguments)]
    command += [f"--runtime={libraries.litert_host()}", "--db=farm.db"]
    command += [f"--device={phone.serial}" for phone in phones]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, (folder / "log").read_text()
    return usage.ru_maxrss * 1024 / 1e6


def repeat_night(store: Store) -> None:
    """Store the first run's measurements as another night on many phones, as `farm run` does."""
    suite, measured = runs.suite(store, 1), results.of_run(store, 1)
    phone = devices.known(store)[measured[0].key.device]
    phones = [replace(phone, id=f"{phone.id}{at}", serial=str(at)) for at in range(COPIED_PHONES)]
    devices.seen(store, phones)
    run = replace(runs.get(store, 1), started_at=datetime.now(UTC), finished_at=None)
    run, _ = runs.start(store, run, suite=suite)
    for old in measured:
        case, made = results.case(store, old.id), launches.of_result(store, old.id)
        kept = {one: tensors.get(store, old.id, one) for one in ("input", "device", "reference")}
        copies = [replace(case, key=replace(case.key, device=one.id)) for one in phones]
        for new in runs.plan(store, run.id, [(one, "head") for one in copies]):
            for number, launch in enumerate(made):
                launches.add(store, new.id, number, launch)
            tensors.save(store, new.id, kept)
            own = {"key": new.key, "id": new.id, "run": run.id, "measured_at": run.started_at}
            results.save(store, replace(old, **own))
    follow_up.conclude(store, run.id, suite)


def size_kb(path: Path, nights: int = 0, thin: bool = False) -> float:
    """The size of the database after so many further nights, and perhaps thinning."""
    with Store.open(str(path)) as store:
        for _ in range(nights):
            repeat_night(store)
        if thin:
            prune(store, keep_days=365, thin_days=0)
    return path.stat().st_size / 1000


def case_night_kb(lab: Lab, model: Path, iterations: int) -> tuple[float, float]:
    """What one more case and night adds to the file, whole and thinned."""
    options = [f"--iterations={iterations}", *(f"--delegate={one}" for one in DELEGATES)]
    with tempfile.TemporaryDirectory() as name:
        path = Path(name, "farm.db")
        farm_run(lab, path.parent, lab.phones, model.absolute(), *options)
        first_kb = size_kb(path, nights=1)
        sizes_kb = size_kb(path, NIGHTS), size_kb(path, thin=True)
    count = NIGHTS * COPIED_PHONES * len(DELEGATES)
    whole_kb, thinned_kb = ((size - first_kb) / count for size in sizes_kb)
    return whole_kb, thinned_kb


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("usual", type=click.Path(exists=True, path_type=Path))
@click.argument("fast", type=click.Path(exists=True, path_type=Path))
def room(usual: Path, fast: Path) -> None:
    """Measure each model on a lab phone, and store that night again and again."""
    missed = False
    # These are the iterations of a default launch, at 5 ms an inference and at its limit.
    subjects = ((usual, 60, 6), (fast, DEFAULT_MAX_ITERATIONS, 18))
    with Lab() as lab:
        lab.add()
        for model, iterations, most_kb in subjects:
            whole_kb, thinned_kb = case_night_kb(lab, model, iterations)
            print(
                f"{model.stem}, {iterations} iterations a launch: {whole_kb:.1f} KB a case and "
                f"night (target {most_kb}), and {thinned_kb:.2f} KB thinned (target {THINNED_KB})."
            )
            missed |= whole_kb > most_kb or thinned_kb > THINNED_KB
    sys.exit(missed)


@main.command()
def memory() -> None:
    """Judge an output of 100 MB from one phone, and from many at once."""
    graph = builders.Graph()
    operands = [graph.input("column", (SIDE, 1)), graph.input("row", (1, SIDE))]
    graph.output("table", graph.op("MUL", operands, (SIDE, SIDE), options="Mul"))
    options = ("--delegate=cpu", "--launches=1", "--iterations=1", "--no-history")
    options += ("--set=measure.warmup_s=0.001", "--set=measure.profile=false")
    with Lab() as lab, tempfile.TemporaryDirectory() as name:
        folder, phones = Path(name), [lab.add() for _ in range(MANY_PHONES)]
        builders.save(folder / "table.tflite", builders.build(graph))
        suite = '[[models]]\npath = "table.tflite"\ninputs = [{ samples = 1 }]\n'
        (folder / "farm.toml").write_text(suite)
        # The first run fills the cache, so that neither of the others has to calibrate.
        _, one_mb, many_mb = (
            farm_run(lab, folder, phones[:count], "farm.toml", *options)
            for count in (1, 1, MANY_PHONES)
        )
        with Store.open(str(folder / "farm.db")) as store:
            verdicts = [result.accuracy.verdict for result in results.of_run(store, 3)]
        assert verdicts == ["match"] * MANY_PHONES, verdicts
    print(
        f"One phone: {one_mb:.0f} MB. {MANY_PHONES} phones: {many_mb:.0f} MB, which is "
        f"{many_mb / one_mb:.2f} times that (target {MOST_GROWTH})."
    )
    sys.exit(many_mb > MOST_GROWTH * one_mb)


if __name__ == "__main__":
    main()
