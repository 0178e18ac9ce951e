"""What follows a nightly run's measurements: confirming suspicions, explaining mismatches."""

from collections.abc import Generator

from farm.records.suites import Suite
from farm.store import Store, runs
from farm.workflows import explain, history
from farm.workflows.bench import Bench


def on_device(store: Store, run_id: int, bench: Bench) -> None:
    """The part that needs a device, once all of its cases are judged. Harmless to repeat."""
    for _ in steps(store, run_id, bench):
        pass


def steps(
    store: Store, run_id: int, bench: Bench, spent_s: float = 0
) -> Generator[None, None, None]:
    """`on_device`, which yields before each case. It can be closed there, and begun again.

    `spent_s` is the part of the budget for confirming that has been used.
    """
    yield from history.confirm_device(store, run_id, bench, spent_s)
    if bench.suite.explain:
        yield from explain.explain_new_mismatches(store, run_id, bench)


def conclude(store: Store, run_id: int, suite: Suite) -> None:
    """The part that needs all devices' results, and ends the run. Harmless to repeat."""
    runs.finish(store, run_id, history.conclude(store, run_id, suite))
