"""`farm compare`: which of several models, on which delegate, should ship."""

from farm.measuring import device_pool, planning
from farm.measuring.device_selection import choose_devices
from farm.measuring.held_device import HeldDevice
from farm.measuring.progress import Progress
from farm.records.metrics import METRICS
from farm.records.results import Result
from farm.records.suites import Suite
from farm.store import Store, devices, results, runs
from farm.workflows import case_rules
from farm.workflows.compare import candidates
from farm.workflows.compare.alternatives import Alternatives
from farm.workflows.run.nightly import Request

_NO_QUALITY = (
    "Quality was not measured, so the recommendation goes by speed and budgets alone. Give "
    "--dataset, or at least real --inputs."
)


def run_comparison(
    suite: Suite,
    db: str | None,
    request: Request = Request(),
    max_loss: float | None = None,
    progress: Progress | None = None,
) -> int:
    """Returns the run's id. Bad input raises UsageError before anything is stored.

    `max_loss` is in points, and replaces the threshold of every score.
    """
    progress = progress or Progress()
    with Store.existing(db) as known:
        chosen = choose_devices(suite, known)
    groups = candidates.grouped(planning.plan(suite, chosen.infos))
    cases = [case for group in groups for case in group]
    with Store.open(db) as store:
        devices.seen(store, [device.info for device in chosen.devices.values()])
        devices.add(store, chosen.infos)
        notes = [*chosen.notes, *case_rules.unused(store, suite, (case.key for case in cases))]
        run = request.run("compare", suite, notes)
        run, stored = runs.start(store, run, [(case, "head") for case in cases], suite)
        planned = {result.key: result for result in stored}

        def work(held: HeldDevice) -> None:
            own = [(at, g) for at, g in enumerate(groups) if g[0].key.device == held.info.id]
            held.progress.planned(held.info, sum(len(group) for _, group in own))
            for choice, group in own:
                if results.get(store, planned[group[0].key].id).measured_at is None:
                    sides = [(planned[case.key], case) for case in group]
                    alternatives = Alternatives(store, held, sides, max_loss)
                    alternatives.measure(choice, suite.gate.budget_s / len(own))

        device_pool.on_each_device(store, run.id, suite, chosen.devices, progress, work)
        found = results.of_run(store, run.id, profiles=False)
        is_unscored = any(r.metrics for r in found) and not any(map(_has_quality, found))
        runs.finish(store, run.id, [_NO_QUALITY] if is_unscored else [])
    return run.id


def _has_quality(result: Result) -> bool:
    return any(METRICS[name].scored for name in result.metrics)
