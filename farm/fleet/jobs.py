"""What a worker does for each kind of job. Jobs may run twice, so each is harmless to repeat."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from typing import Any

from farm.fleet.queues import Job, Queues
from farm.records.results import Result
from farm.store import Store, files, results
from farm.workflows import check, check_plan, follow_up, judging, planning, shift
from farm.workflows.bench import Bench


def is_done(store: Store, job: Job) -> bool:
    return job.kind != "follow-up" and results.get(store, job.result).measured_at is not None


def perform(store: Store, queues: Queues, job: Job, details: dict[str, Any], bench: Bench) -> None:
    if job.kind == "check":
        check.measure(store, bench, check_plan.Job(**details))
    elif job.kind == "case":
        _measure(store, results.get(store, job.result), bench)
    else:
        _follow_up(store, queues, job, details.get("spent_s", 0), bench)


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


def _follow_up(store: Store, queues: Queues, job: Job, spent_s: float, bench: Bench) -> None:
    """When a check is waiting, what is left becomes a job that comes after it."""
    began = time.monotonic() - spent_s
    with closing(follow_up.steps(store, job.run, bench, spent_s)) as steps:
        for _ in steps:
            waiting = queues.jobs(running=False)
            if any(other.kind == "check" and other.device == job.device for other in waiting):
                rest = replace(job, result=job.result + 1)
                queues.add(rest, {"spent_s": time.monotonic() - began})
                return


def _prepare(store: Store, planned: Result) -> None:
    case = results.case(store, planned.id)
    if case and not case.problem:
        files.restore(store, case)
        judging.prepare(case, planning.workload(case))
