"""The jobs of submitted runs, as DBOS holds them.

Each device has a queue to which its jobs are submitted, and to which they return when its worker
loses it. DBOS fixes at launch which queues a process listens to, so a worker listens to lanes of
its own, gives one to each phone that it finds, and moves the phone's jobs there. A lane runs one
job at a time. Moving a job takes it from whoever ran it, whose outcome DBOS then ignores.
"""

import sqlite3
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Literal, Self

from dbos import DBOS, DBOSClient, DBOSConfig, DBOSPortableJSONSerializer
from filelock import FileLock

from farm.store import Store

WORKFLOW = "job"
Kind = Literal["check", "case", "follow-up"]

_APPLICATION = "farm"
# DBOS gives a job only to the version that submitted it, so this changes only if jobs do.
_VERSION = "1"
_PRIORITY: dict[Kind, int] = {"check": 1, "case": 2, "follow-up": 3}
_UNFINISHED = ["ENQUEUED", "PENDING"]
_POLL_S = 0.1
_POOL_SIZE = 4


@dataclass(frozen=True)
class Job:
    """One piece of a submitted run. Its fields make its id, so queuing it twice is harmless."""

    run: int
    kind: Kind
    result: int  # the head's id; for a follow-up, how often it has made way for a check
    device: str

    @property
    def id(self) -> str:
        return f"{self.run}/{self.kind}/{self.result}/{self.device}"

    @classmethod
    def of(cls, workflow_id: str) -> Self:
        parts: list[Any] = workflow_id.split("/", 3)
        return cls(int(parts[0]), parts[1], int(parts[2]), parts[3])


class Queues:
    """A context manager. While the database is away, its calls wait for it to come back."""

    def __init__(self, store: Store) -> None:
        if store.path:
            path = f"{store.path}.queue"
            self._url = f"sqlite:///{path}"
            with FileLock(f"{path}.lock"), closing(sqlite3.connect(path)) as connection:
                connection.execute("PRAGMA journal_mode = WAL")
                DBOS.migrate(self._url)
        else:
            self._url = store.url.render_as_string(hide_password=False)
            DBOS.migrate(self._url)
        self._client = DBOSClient(
            system_database_url=self._url,
            system_database_pool_size=2,
            application_name=_APPLICATION,
            serializer=DBOSPortableJSONSerializer(),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._client.destroy()

    def worker_config(self, name: str) -> DBOSConfig:
        return {
            "name": _APPLICATION,
            "application_version": _VERSION,
            "executor_id": name,
            "system_database_url": self._url,
            "sys_db_pool_size": _POOL_SIZE,
            "serializer": DBOSPortableJSONSerializer(),
            "run_migrations": False,
            "log_level": "ERROR",
        }

    def add(self, job: Job, details: dict[str, Any] | None = None) -> None:
        self._client.enqueue(
            {
                "workflow_name": WORKFLOW,
                "workflow_id": job.id,
                "queue_name": _queue(job.device),
                "priority": _PRIORITY[job.kind],
                "app_version": _VERSION,
            },
            job.id,
            details or {},
        )

    def jobs(self, run_id: int | None = None, running: bool | None = None) -> list[Job]:
        """The unfinished ones: of one run or of all; running, waiting, or either."""
        status = _UNFINISHED if running is None else ["PENDING" if running else "ENQUEUED"]
        prefix = None if run_id is None else f"{run_id}/"
        return [Job.of(name) for name in self._ids(status=status, workflow_id_prefix=prefix)]

    def has_jobs(self, run_id: int) -> bool:
        return bool(self._ids(status=_UNFINISHED, workflow_id_prefix=f"{run_id}/", limit=1))

    def cancel(self, jobs: Iterable[Job]) -> None:
        if ids := [job.id for job in jobs]:
            self._client.cancel_workflows(ids)

    def open_lane(self, lane: str) -> None:
        self._client.register_queue(lane, global_concurrency=1, polling_interval_sec=_POLL_S)

    def adopt(self, lanes: dict[str, str]) -> None:
        """Move each device's waiting jobs to its lane."""
        if lanes:
            waiting = self._ids(status="ENQUEUED", queue_name=[_queue(device) for device in lanes])
            for device, lane in lanes.items():
                if ids := [name for name in waiting if Job.of(name).device == device]:
                    self._client.resume_workflows(ids, queue_name=lane)

    def close_lane(self, device: str, lane: str) -> None:
        """Give the lane's jobs back to their device's queue, the running one included."""
        self._client.delete_queue(lane)
        if ids := self._ids(status=_UNFINISHED, queue_name=lane):
            self._client.resume_workflows(ids, queue_name=_queue(device))

    def _ids(self, **filters: Any) -> list[str]:
        found = self._client.list_workflows(load_input=False, load_output=False, **filters)
        return [status.workflow_id for status in found]


def _queue(device: str) -> str:
    return f"device/{device}"
