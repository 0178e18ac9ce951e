"""`farm submit`: plan a run on the workers' devices, queue it, and wait for it."""

import time
from collections import Counter
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from typing import Any

from farm.fleet import closing
from farm.fleet.choosing import choose_devices
from farm.fleet.queues import Job, Queues
from farm.measuring import planning
from farm.measuring.progress import Progress
from farm.models.datasets.samples import Samples
from farm.records.errors import StoreError, UsageError
from farm.records.results import NotRun
from farm.records.suites import Suite
from farm.store import Store, devices, files, fleet, results, runs
from farm.workflows.check import pairing
from farm.workflows.run.nightly import Request, start

DEFAULT_DEADLINE = timedelta(hours=12)
_POLL_S = 0.5


def nightly(store: Store, queues: Queues, suite: Suite, request: Request) -> int:
    """Queue a nightly run, and return its id."""
    infos, notes = choose_devices(store, queues, suite)
    cases = planning.plan(suite, infos)
    _keep_samples(store, suite)
    devices.add(store, infos)
    deadline = request.deadline or fleet.now(store) + DEFAULT_DEADLINE
    run = start(store, suite, cases, replace(request, deadline=deadline), notes)
    jobs = [
        Job(run.id, "case", one.id, one.key.device) for one in results.unmeasured(store, run.id)
    ]
    jobs += [Job(run.id, "follow-up", 0, info.id) for info in infos]
    _queue(store, queues, fleet.Submission(run.id, deadline), dict.fromkeys(jobs))
    return run.id


def check(
    store: Store,
    queues: Queues,
    base: Suite,
    head: Suite,
    request: Request,
    split: bool = False,
    pr: str | None = None,
) -> int:
    """Queue a check, and return its id. It replaces unfinished checks of the same PR and suite."""
    infos, notes = choose_devices(store, queues, head)
    away = {info.id for info in infos} - closing.served(store)
    plan = pairing.plan(base, head, infos, split, sorted(away))
    _keep_samples(store, head)
    run, pairs = pairing.start(store, plan, request.run("check", head, notes))
    for older in fleet.unfinished(store):
        if pr and older.pr == pr and runs.get(store, older.run).suite == run.suite:
            closing.close(store, queues, older.run, NotRun("replaced", str(run.id)))
    jobs = {Job(run.id, "check", pair.head, pair.device): asdict(pair) for pair in pairs}
    deadline = request.deadline or fleet.now(store) + DEFAULT_DEADLINE
    _queue(store, queues, fleet.Submission(run.id, deadline, pr), jobs)
    return run.id


def _keep_samples(store: Store, suite: Suite) -> None:
    """A local run stores only a data set's index. A worker on another host needs its files too."""
    datasets = {model.dataset.path: model.dataset for model in suite.models if model.dataset}
    for dataset in datasets.values():
        files.keep(store, list(Samples(dataset).files()))


def _queue(
    store: Store, queues: Queues, submission: fleet.Submission, jobs: dict[Job, Any]
) -> None:
    fleet.submit(store, submission)
    try:
        for job, details in jobs.items():
            queues.add(job, details)
    except KeyboardInterrupt:
        cancel(store, queues, submission.run)
        raise
    fleet.submit(store, replace(submission, queued=True))


def cancel(store: Store, queues: Queues, run_id: int) -> None:
    if run_id not in (submission.run for submission in fleet.unfinished(store)):
        ended = runs.get(store, run_id).finished_at
        state = "has already ended" if ended else "was not submitted to the workers"
        raise UsageError(f"Run {run_id} {state}. `farm queue` lists what can be cancelled.")
    closing.close(store, queues, run_id, NotRun("cancelled"))


def wait(store: Store, queues: Queues, run_id: int, progress: Progress) -> None:
    """Wait until the run ends, at its deadline at the latest. KeyboardInterrupt cancels it."""
    try:
        _watch(store, queues, run_id, progress)
    except KeyboardInterrupt:
        closing.close(store, queues, run_id, NotRun("cancelled"))
        raise


def _watch(store: Store, queues: Queues, run_id: int, progress: Progress) -> None:
    infos = devices.known(store)
    left = {
        result.id: result.key.device
        for result in results.unmeasured(store, run_id)
        if result.side == "head"
    }
    for device_id, count in Counter(left.values()).items():
        progress.planned(infos[device_id], count)
    if left and not closing.alive(store):
        progress.note("No worker is running, so the run waits. Start one with `farm worker`.")
    deadline = next((one.deadline for one in fleet.unfinished(store) if one.run == run_id), None)
    closer, ended = closing.RunCloser(store, queues), False
    while not ended:
        time.sleep(_POLL_S)
        try:
            closer.sweep()
            ended = runs.get(store, run_id).finished_at is not None
            for result_id in results.measured_ids(store, run_id) & left.keys():
                progress.done(infos[left.pop(result_id)], results.get(store, result_id))
        except StoreError:
            if deadline is None or datetime.now().astimezone() > deadline:
                raise
