"""`farm check` on this machine's devices, from two suites to a finished run."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from farm.measuring import device_pool
from farm.measuring.device_selection import Chosen, choose_devices
from farm.measuring.held_device import HeldDevice
from farm.measuring.progress import Progress
from farm.policy.rules import is_advisory
from farm.records.findings import Assessment
from farm.records.runs import Outcome, RunKind
from farm.records.suites import Suite
from farm.store import Store, devices, results, runs
from farm.workflows.check import pairing, pairs
from farm.workflows.check.pairing import Plan
from farm.workflows.run.nightly import Request


def run_check(
    base: Suite | None,
    head: Suite,
    db: str | None,
    request: Request,
    progress: Progress,
    split: bool = False,
) -> int:
    """Without a base, the head against itself, for the devices' noise. Returns the run's id.

    Bad input raises UsageError before anything is stored.
    """
    with Store.existing(db) as known:
        chosen = choose_devices(head, known)
    if base is None:
        planned = pairing.plan_noise(head, chosen.infos)
    else:
        # A phone that is away would take its share of the pairs with it.
        away = [info.id for info in chosen.infos if info.id not in chosen.devices]
        planned = pairing.plan(base, head, chosen.infos, split, away)
    with Store.open(db) as store:
        return carry_out(store, planned, chosen, "check" if base else "noise", request, progress)


def carry_out(
    store: Store, planned: Plan, chosen: Chosen, kind: RunKind, request: Request, progress: Progress
) -> int:
    """Store the plan as a run, measure it on all devices at once, and return the run's id."""
    devices.seen(store, [device.info for device in chosen.devices.values()])
    run, jobs = pairing.start(store, planned, request.run(kind, planned.suite, chosen.notes))
    by_device = defaultdict(list)
    for job in jobs:
        by_device[job.device].append(job)
    busy = {name: device for name, device in chosen.devices.items() if name in by_device}
    for name, device in busy.items():
        progress.planned(device.info, len(by_device[name]))

    def work(held: HeldDevice) -> None:
        pairs.measure_all(store, held, by_device[held.info.id])

    device_pool.on_each_device(store, run.id, planned.suite, busy, progress, work)
    conclude(store, run.id)
    return run.id


def conclude(store: Store, run_id: int) -> None:
    """End a check's run, once none of its pairs will be measured any more. Harmless to repeat."""
    suite, outcome = runs.suite(store, run_id), runs.outcome(store, run_id, profiles=False)
    assert suite
    advisory = [
        replace(result, assessment=Assessment(advisory=True))
        for result in outcome.heads
        if result.measured_at is None
        and is_advisory(outcome.devices[result.key.device], suite.gate)
    ]
    results.save_assessments(store, advisory)
    notes = _sensitivities(outcome, suite) if outcome.run.kind == "noise" else ()
    runs.finish(store, run_id, notes)


def _sensitivities(outcome: Outcome, suite: Suite) -> Iterator[str]:
    """A device is as sensitive as its noisiest case."""
    threshold = suite.gate.threshold_percent
    for device in outcome.devices.values():
        timed = [r.assessment for r in outcome.heads if r.speed and r.key.device == device.id]
        known = [s.detectable_percent for s in timed if s.detectable_percent is not None]
        if not known or len(known) < len(timed):
            yield f"{device.serial}: too few launches to tell the smallest change it can detect."
            continue
        enough = "enough" if max(known) <= threshold else "too noisy"
        yield (
            f"{device.serial}: the smallest change it can detect in every case is "
            f"{max(known):.1f}%, which is {enough} for the threshold of {threshold:g}%."
        )
