"""What follows a nightly run's measurements: confirming suspicions, explaining mismatches."""

from collections.abc import Generator
from pathlib import Path

from farm.measuring.held_device import HeldDevice
from farm.notify import owners, webhook
from farm.records.suites import Suite
from farm.store import Store, runs
from farm.workflows.history import review
from farm.workflows.run import delegate_scores


def on_device(store: Store, run_id: int, held: HeldDevice, spent_s: float = 0) -> None:
    """The part that needs a device, once all of its cases are judged. Harmless to repeat."""
    for _ in steps(store, run_id, held, spent_s):
        pass


def confirm_case(
    store: Store, run_id: int, held: HeldDevice, result_id: int, spent_s: float = 0
) -> None:
    """Confirm the suspicions of one result now, ahead of the rest of its run."""
    if runs.get(store, run_id).kind == "nightly":
        for _ in review.confirm_device(store, run_id, held, spent_s, only=result_id):
            pass


def steps(
    store: Store, run_id: int, held: HeldDevice, spent_s: float = 0
) -> Generator[None, None, None]:
    """`on_device`, which yields before each case. It can be closed there, and begun again.

    `spent_s` is the part of the budget for confirming that has been used.
    """
    if runs.get(store, run_id).kind == "nightly":
        yield from review.confirm_device(store, run_id, held, spent_s)
    if held.suite.explain:
        from farm.workflows import explain

        yield from explain.explain_new_mismatches(store, run_id, held)


def conclude(store: Store, run_id: int, suite: Suite, reports: Path | None = None) -> None:
    """The part that needs all devices' results, and ends the run. Harmless to repeat.

    `reports` is the folder into which the run's report will be written, for links in messages.
    """
    notes = delegate_scores.compare(store, run_id, suite)
    if (run := runs.get(store, run_id)).kind == "nightly":
        notes += review.conclude(store, run_id, suite)
        notes += webhook.announce(store, run, suite.history)
        notes += owners.announce(store, run_id, suite, reports)
    runs.finish(store, run_id, notes)
