"""What comes after a nightly run's measurements: confirming suspicions and explaining mismatches."""

from farm.records.suites import Suite
from farm.store import Store, runs
from farm.workflows.bench import Bench


def on_device(store: Store, run_id: int, bench: Bench) -> None:
    """The part that needs a device, once all of its cases are judged. Harmless to repeat."""


def conclude(store: Store, run_id: int, suite: Suite) -> None:
    """The part that needs all devices' results, and ends the run. Harmless to repeat."""
    runs.finish(store, run_id)
