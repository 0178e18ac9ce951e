"""`farm run`: plan a suite, measure it on all its devices at once, and compare with history."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from farm.measuring import device_pool, expectations, planning
from farm.measuring.device_selection import choose_again, choose_devices
from farm.measuring.held_device import HeldDevice
from farm.measuring.progress import Progress
from farm.records.cases import Case
from farm.records.devices import DeviceInfo
from farm.records.runs import Run, RunKind
from farm.records.suites import Suite
from farm.store import Store, devices, latest, results, runs
from farm.workflows.run import follow_up, measure_cases, schedule


@dataclass(frozen=True)
class Request:
    """What is asked of a run, besides its suite."""

    commit: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    strict: bool = False
    resume: bool = False
    deadline: datetime | None = None  # no case starts after it

    def run(self, kind: RunKind, suite: Suite, notes: Iterable[str] = ()) -> Run:
        """The run that starts now, not yet stored."""
        run = Run(kind, suite.name, datetime.now(UTC), notes=tuple(notes))
        return replace(run, commit=self.commit, labels=self.labels, strict=self.strict)


def run_suite(
    suite: Suite, db: str | None, request: Request = Request(), progress: Progress | None = None
) -> int:
    """Returns the run's id. Bad input raises UsageError before anything is stored."""
    progress = progress or Progress()
    with Store.existing(db) as known:
        chosen = choose_devices(suite, known)
    cases = planning.plan(suite, chosen.infos)
    with Store.open(db) as store:
        devices.seen(store, [device.info for device in chosen.devices.values()])
        if request.resume and (run := _resumable(store, suite, cases, request)):
            unmeasured = results.unmeasured(store, run.id)
            results.save(store, *(replace(result, message="") for result in unmeasured))
            progress.note(f"Resuming run {run.id} of {run.started_at:%Y-%m-%d %H:%M} UTC.")
        else:
            if request.resume:
                progress.note("No interrupted run has this suite and these files: starting anew.")
            run = start(store, suite, cases, request, chosen.notes)
        with_host = any(info.is_host for info in chosen.infos)
        with ThreadPoolExecutor(
            1 if with_host else os.cpu_count(), "reference"
        ) as reference_workers:
            work = measure_cases.CaseMeasurer(
                store, run.id, reference_workers, request.deadline
            ).work
            device_pool.on_each_device(store, run.id, suite, chosen.devices, progress, work)
        follow_up.conclude(store, run.id, suite)
    return run.id


def _resumable(store: Store, suite: Suite, cases: list[Case], request: Request) -> Run | None:
    """A suite names its runtimes only by path, so what is there must not have changed."""
    run = runs.interrupted(store, suite, request.commit)
    if run is None or run.strict != request.strict:
        return None
    today = {case.key: case.runtime for case in cases}
    before = results.cases_of_run(store, run.id)
    return (
        run if all(today.get(case.key, case.runtime) == case.runtime for case in before) else None
    )


def start(
    store: Store, suite: Suite, cases: list[Case], request: Request, notes: Iterable[str]
) -> Run:
    """Store a nightly run with its cases, in the order in which they are to be measured."""
    if request.deadline:
        cases = schedule.stalest_first(cases, latest.of_cases(store))
    run = request.run("nightly", suite, [*notes, *expectations.idle(suite)])
    return runs.start(store, run, [(case, "head") for case in cases], suite)[0]


def dry_run(
    suite: Suite, db: str | None, request: Request
) -> tuple[list[DeviceInfo], list[schedule.Estimate]]:
    """The devices, and the cases in the order in which they would run. Stores nothing."""
    with Store.existing(db) as store:
        infos = choose_devices(suite, store).infos
        last = latest.of_cases(store) if store else {}
    cases = planning.plan(suite, infos)
    if request.deadline:
        cases = schedule.stalest_first(cases, last)
    return infos, schedule.estimates(cases, last, suite.measure)


def replay(db: str | None, result_id: int, names: Sequence[str], progress: Progress) -> int:
    """Measure a stored result's case again, with the very same files. It joins no series.

    `names` are the devices to use in place of the result's own. Returns the new run's id.
    """
    with Store.open(db, create=False) as store:
        suite, chosen, cases = choose_again(store, results.get(store, result_id), names)
        devices.add(store, chosen.infos)
        run = Request().run("replay", suite, [f"A replay of result {result_id}."])
        run, _ = runs.start(store, run, [(one, "head") for one in cases], suite)

        def work(held: HeldDevice) -> None:
            for planned in results.unmeasured(store, run.id, held.info.id):
                progress.done(held.info, measure_cases.measure(held, store, planned).finish())

        device_pool.on_each_device(store, run.id, suite, chosen.devices, progress, work)
        runs.finish(store, run.id)
        return run.id
