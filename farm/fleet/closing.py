"""Ending submitted runs, and handing back dead workers' jobs. Workers and waiters all do both."""

import time
from datetime import timedelta

from farm.fleet.queues import Queues
from farm.measuring import device_pool
from farm.records.devices import Service
from farm.records.results import NotRun
from farm.reports import wording
from farm.store import Store, devices, fleet, results, runs
from farm.workflows.check import local
from farm.workflows.run import follow_up

SILENT_S = 10  # a worker that has not been heard for so long is dead
# A case that was running at the deadline has so long to end.
_GRACE = timedelta(minutes=10)


def alive(store: Store) -> list[fleet.Heartbeat]:
    return [worker for worker in fleet.workers(store) if worker.silent_s < SILENT_S]


def served(store: Store) -> set[str]:
    """The ids of the devices that a live worker has."""
    return {device for worker in alive(store) for device in worker.lanes}


def dismiss(store: Store, queues: Queues, name: str, lanes: dict[str, str]) -> None:
    """Return a worker's jobs to their devices' queues, for whoever finds those devices next."""
    for device, lane in lanes.items():
        queues.close_lane(device, lane)
    fleet.forget(store, name)


def close(store: Store, queues: Queues, run_id: int, reason: NotRun | None = None) -> None:
    """End a run now. A reason says why it ends early."""
    if not fleet.claim(store, run_id):
        return
    left = queues.jobs(run_id)
    queues.cancel(left)
    if reason:
        results.leave_out(store, run_id, None, reason)
    for device_id in {job.device for job in left}:
        barred = device_pool.barred(devices.service(store, device_id))
        results.leave_out(store, run_id, device_id, barred or NotRun("unserved"))
    if runs.get(store, run_id).kind == "check":
        local.conclude(store, run_id)
    elif suite := runs.suite(store, run_id):
        follow_up.conclude(store, run_id, suite)
    runs.finish(store, run_id, [wording.not_run(reason)] if reason else [])


class RunCloser:
    def __init__(self, store: Store, queues: Queues) -> None:
        self._store, self._queues = store, queues
        self._last_sweep = self._in_touch_since = time.monotonic()

    def sweep(self) -> None:
        """Hand back dead workers' jobs, and end the runs that are over. Call it every second."""
        workers = fleet.workers(self._store)
        # After the database was away, everybody looks dead until they have had time to speak.
        if time.monotonic() - self._last_sweep > SILENT_S / 2:
            self._in_touch_since = time.monotonic()
        if time.monotonic() - self._in_touch_since > SILENT_S / 2:
            for worker in workers:
                if worker.silent_s >= SILENT_S:
                    dismiss(self._store, self._queues, worker.name, worker.lanes)
        for submission in fleet.unfinished(self._store):
            self._close_if_over(submission)
        self._last_sweep = time.monotonic()

    def _close_if_over(self, submission: fleet.Submission) -> None:
        store, queues, run_id = self._store, self._queues, submission.run
        overdue = fleet.now(store) - submission.deadline
        if overdue >= timedelta(0):
            running = queues.jobs(run_id, running=True)
            if not running or overdue > _GRACE:
                cut_short = results.unmeasured_devices(store, run_id)
                close(store, queues, run_id, NotRun("deadline") if cut_short else None)
        elif not fleet.is_open(store, run_id):
            close(store, queues, run_id)  # in case whoever began to close it has died
        elif submission.queued and (not queues.has_jobs(run_id) or self._stranded(run_id)):
            close(store, queues, run_id)

    def _stranded(self, run_id: int) -> bool:
        """Whether all that is left waits for devices that have been away for too long."""
        present = served(self._store)
        if present & {job.device for job in self._queues.jobs(run_id, running=True)}:
            return False  # the usual case, which needs no list of all the jobs
        waiting_for = {job.device for job in self._queues.jobs(run_id)}
        suite = runs.suite(self._store, run_id)
        if waiting_for & present or suite is None:
            return False
        services, started_at = (
            devices.services(self._store),
            runs.get(self._store, run_id).started_at,
        )
        contacts = (services.get(device, Service()).last_contact for device in waiting_for)
        last = max(filter(None, (started_at, *contacts)))
        return (fleet.now(self._store) - last).total_seconds() >= suite.faults.absent_s
