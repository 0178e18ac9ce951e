"""What follows a nightly run's measurements: confirming suspicions, explaining mismatches."""

from farm.records.suites import Suite
from farm.store import Store, runs
from farm.workflows import explain, history
from farm.workflows.bench import Bench


def on_device(store: Store, run_id: int, bench: Bench) -> None:
    """The part that needs a device, once all of its cases are judged. Harmless to repeat."""
    history.confirm_device(store, run_id, bench)
    if bench.suite.explain:
        explain.explain_new_mismatches(store, run_id, bench)


def conclude(store: Store, run_id: int, suite: Suite) -> None:
    """The part that needs all devices' results, and ends the run. Harmless to repeat."""
    runs.finish(store, run_id, history.conclude(store, run_id, suite))
