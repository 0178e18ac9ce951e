"""The queue and the workers, as `farm queue` shows them."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from farm.fleet import closing
from farm.fleet.queues import Job, Queues
from farm.store import Store, devices, fleet, results, runs


@dataclass(frozen=True)
class QueuedRun:
    run: int
    kind: str
    suite: str
    pr: str | None
    submitted_at: datetime
    deadline: datetime
    running: int  # jobs
    waiting: int
    unserved: list[str]  # the serials of the devices that it waits for in vain


@dataclass(frozen=True)
class ServedDevice:
    device: str
    waiting: int
    running: str  # the case, or nothing


@dataclass(frozen=True)
class WorkerStatus:
    name: str
    alive: bool
    silent_s: float
    devices: list[ServedDevice]


@dataclass(frozen=True)
class Status:
    runs: list[QueuedRun]
    workers: list[WorkerStatus]


def read(store: Store, queues: Queues) -> Status:
    waiting, running = queues.jobs(running=False), queues.jobs(running=True)
    serials = {name: info.serial for name, info in devices.known(store).items()}
    served = closing.served(store)
    queued = []
    for submission in fleet.unfinished(store):
        run = runs.get(store, submission.run)
        own = [job for job in waiting if job.run == run.id]
        queued.append(
            QueuedRun(
                run.id,
                run.kind,
                run.suite,
                submission.pr,
                run.started_at,
                submission.deadline,
                running=sum(job.run == run.id for job in running),
                waiting=len(own),
                unserved=sorted({serials[job.device] for job in own if job.device not in served}),
            )
        )
    doing = {job.device: f"run {job.run}: {_title(store, job)}" for job in running}
    per_device = Counter(job.device for job in waiting)
    workers = [
        WorkerStatus(
            worker.name,
            worker.silent_s < closing.SILENT_S,
            worker.silent_s,
            [
                ServedDevice(serials[one], per_device[one], doing.get(one, ""))
                for one in worker.lanes
            ],
        )
        for worker in fleet.workers(store)
    ]
    return Status(queued, workers)


def _title(store: Store, job: Job) -> str:
    if job.kind == "follow-up":
        return "comparing with history"
    key = results.get(store, job.result).key
    return f"{key.title} on {key.delegate}"
