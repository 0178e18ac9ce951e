"""`farm run`: plan a suite, measure it on all its devices at once, and compare with history."""

import os
import threading
from collections import defaultdict, deque
from collections.abc import Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from farm.devices import Device
from farm.records.cases import Case
from farm.records.devices import DeviceInfo
from farm.records.results import Result
from farm.records.runs import Run
from farm.records.suites import Suite
from farm.store import Store, devices, latest, results, runs
from farm.workflows import follow_up, planning, schedule, shift
from farm.workflows.choosing import choose_devices
from farm.workflows.progress import Progress

_RETRY_DEVICE_S = 10


@dataclass(frozen=True)
class Request:
    """What is asked of a run, besides its suite."""

    commit: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    strict: bool = False
    resume: bool = False
    deadline: datetime | None = None  # no case starts after it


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
        run = runs.interrupted(store, suite, request.commit) if request.resume else None
        if run:
            progress.note(f"Resuming run {run.id} of {run.started_at:%Y-%m-%d %H:%M} UTC.")
        else:
            if request.resume:
                progress.note("No interrupted run has this suite and these files: starting anew.")
            run = start(store, suite, cases, request, chosen.notes)
        _measure(store, run, suite, chosen.devices, request.deadline, progress)
        follow_up.conclude(store, run.id, suite)
    return run.id


def start(
    store: Store, suite: Suite, cases: list[Case], request: Request, notes: Iterable[str]
) -> Run:
    """Store a nightly run with its cases, in the order in which they are to be measured."""
    if request.deadline:
        cases = schedule.stalest_first(cases, latest.of_cases(store))
    run = Run(
        "nightly",
        suite.name,
        datetime.now(UTC),
        commit=request.commit,
        labels=request.labels,
        strict=request.strict,
        notes=tuple(notes),
    )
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


def _measure(
    store: Store,
    run: Run,
    suite: Suite,
    attached: dict[str, Device],
    deadline: datetime | None,
    progress: Progress,
) -> None:
    queues: defaultdict[str, deque[Result]] = defaultdict(deque)
    for result in results.of_run(store, run.id, profiles=False):
        if result.measured_at is None:
            queues[result.key.device].append(result)
    for device_id in queues.keys() - attached.keys():
        shift.leave_out(store, queues[device_id], "The device is not attached. Check its cable.")
    with_host = any(device.info.is_host for device in attached.values())
    with ThreadPoolExecutor(1 if with_host else os.cpu_count(), "desk") as desk:
        after = partial(follow_up.on_device, store, run.id)
        shifts = [
            shift.Shift(store, suite, device, queues[device_id], desk, progress, deadline, after)
            for device_id, device in attached.items()
        ]
        for one in shifts:
            progress.planned(one.device.info, len(one.queue))
        _work(shifts)


def _work(shifts: list[shift.Shift]) -> None:
    """A thread for each. One that gave up tries again for as long as others are on their first go."""
    first_goes, lock, over = len(shifts), threading.Lock(), threading.Event()

    def serve(one: shift.Shift) -> None:
        nonlocal first_goes
        again = one.work()
        with lock:
            first_goes -= 1
            if not first_goes:
                over.set()
        while again and not over.wait(_RETRY_DEVICE_S):
            again = not one.device.recover(0) or one.work()
        one.give_up()

    with ThreadPoolExecutor(len(shifts), "device") as pool:
        try:
            serving = [pool.submit(serve, one) for one in shifts]
            for ended in wait(serving, return_when=FIRST_EXCEPTION).done:
                ended.result()
        except BaseException:
            over.set()
            for one in shifts:
                one.device.cancel()
            raise
