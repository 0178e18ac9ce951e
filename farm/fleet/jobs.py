"""What a worker does for each kind of job. Jobs may run twice, so each is harmless to repeat."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from farm.fleet.queues import Job
from farm.records.results import Result
from farm.store import Store, files, results
from farm.workflows import check, check_plan, follow_up, judging, planning, shift
from farm.workflows.bench import Bench


def is_done(store: Store, job: Job) -> bool:
    return job.kind != "follow-up" and results.get(store, job.result).measured_at is not None


def perform(store: Store, job: Job, details: dict[str, Any], bench: Bench) -> None:
    if job.kind == "check":
        check.measure(store, bench, check_plan.Job(**details))
    elif job.kind == "case":
        _measure(store, results.get(store, job.result), bench)
    else:
        follow_up.on_device(store, job.run, bench)


def give_up(store: Store, job: Job, reason: str) -> None:
    """Leave the job's case `not-run`, with the reason."""
    if job.kind != "follow-up" and not is_done(store, job):
        results.save(store, replace(results.get(store, job.result), message=reason))


def _measure(store: Store, planned: Result, bench: Bench) -> None:
    with ThreadPoolExecutor(1) as desk:
        if not bench.info.is_host:
            # Only a head start: if it fails, the trial meets the same fault and reports it.
            desk.submit(_prepare, store, planned)
        trial = shift.measure(bench, store, planned)
    bench.progress.done(bench.info, trial.finish())


def _prepare(store: Store, planned: Result) -> None:
    case = results.case(store, planned.id)
    if case and not case.problem:
        files.restore(store, case)
        judging.prepare(case, planning.workload(case))
