"""What a worker does for each kind of job. Jobs may run twice, so each is harmless to repeat."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from typing import Any

from farm.fleet.queues import Job, Queues
from farm.measuring import judging, planning
from farm.measuring.held_device import HeldDevice
from farm.records.results import NotRun, Result
from farm.store import Store, files, latest, results
from farm.workflows.check import pairing, pairs
from farm.workflows.run import follow_up, measure_cases


def is_done(store: Store, job: Job) -> bool:
    return job.kind != "follow-up" and results.get(store, job.result).measured_at is not None


def perform(
    store: Store, queues: Queues, job: Job, details: dict[str, Any], held: HeldDevice
) -> None:
    if job.kind == "check":
        pairs.measure(store, held, pairing.PairJob(**details))
    elif job.kind == "case":
        _measure(store, results.get(store, job.result), held)
    else:
        _follow_up(store, queues, job, details.get("spent_s", 0), held)


def give_up(store: Store, job: Job, reason: NotRun) -> None:
    """Leave the job's case `not-run`, with the reason."""
    if job.kind != "follow-up":
        results.give_up(store, job.result, reason)


def _measure(store: Store, planned: Result, held: HeldDevice) -> None:
    with ThreadPoolExecutor(1) as reference_workers:
        if not held.info.is_host:
            # Only a head start: if it fails, the trial meets the same fault and reports it.
            reference_workers.submit(_prepare, store, planned)
        trial = measure_cases.measure(held, store, planned)
    measure_cases.finish(trial)
    # What an earlier night had no time to confirm must not wait for the end of the run again.
    if latest.was_unconfirmed(store, planned.id):
        follow_up.confirm_case(store, planned.run, held, planned.id)


def _follow_up(store: Store, queues: Queues, job: Job, spent_s: float, held: HeldDevice) -> None:
    """When a check is waiting, what is left becomes a job that comes after it."""
    began = time.monotonic() - spent_s
    with closing(follow_up.steps(store, job.run, held, spent_s)) as steps:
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
