"""Workers, and the runs submitted to them. Times are the database's, as hosts' clocks differ."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import delete, func, select, update

from farm.store import tables
from farm.store.database import Store

# Whoever closes a run and dies is replaced after so long.
_CLOSING = timedelta(minutes=2)


@dataclass(frozen=True)
class Heartbeat:
    name: str
    silent_s: float
    lanes: dict[str, str]  # the queue that it listens to for each device id


@dataclass(frozen=True)
class Submission:
    run: int
    deadline: datetime
    pr: str | None = None
    queued: bool = False


def now(store: Store) -> datetime:
    if store.path:
        return datetime.now(UTC)
    with store.reading() as connection:
        return connection.execute(select(func.now())).scalar_one().astimezone(UTC)


def beat(store: Store, name: str, lanes: dict[str, str]) -> bool:
    """Say that a worker is alive. False if it was not listed: it is new, or was given up."""
    values = {"seen_at": now(store), "devices": lanes}
    with store.writing() as connection:
        query = update(tables.workers).where(tables.workers.c.name == name).values(**values)
        if connection.execute(query).rowcount:
            return True
        connection.execute(tables.workers.insert().values(name=name, **values))
    return False


def workers(store: Store) -> list[Heartbeat]:
    moment = now(store)
    with store.reading() as connection:
        rows = connection.execute(select(tables.workers).order_by(tables.workers.c.name))
        return [
            Heartbeat(row.name, (moment - row.seen_at).total_seconds(), row.devices) for row in rows
        ]


def forget(store: Store, name: str) -> None:
    with store.writing() as connection:
        connection.execute(delete(tables.workers).where(tables.workers.c.name == name))


def submit(store: Store, submission: Submission) -> None:
    """Add a submission, or mark it as queued."""
    insert = store.insert(tables.submissions).values(
        run_id=submission.run,
        deadline=submission.deadline,
        pr=submission.pr,
        queued=submission.queued,
    )
    with store.writing() as connection:
        changing = {"queued": submission.queued}
        connection.execute(insert.on_conflict_do_update(index_elements=["run_id"], set_=changing))


def unfinished(store: Store) -> list[Submission]:
    """The submitted runs that have not ended, oldest first."""
    columns = tables.submissions.c
    query = (
        select(columns.run_id, columns.deadline, columns.pr, columns.queued)
        .join(tables.runs)
        .where(tables.runs.c.finished_at.is_(None))
        .order_by(columns.run_id)
    )
    with store.reading() as connection:
        return [Submission(*row) for row in connection.execute(query)]


def claim(store: Store, run_id: int) -> bool:
    """Take the job of closing a run. Only one caller succeeds, so incidents are announced once."""
    columns, moment = tables.submissions.c, now(store)
    free = columns.closing_at.is_(None) | (columns.closing_at < moment - _CLOSING)
    query = update(tables.submissions).where(columns.run_id == run_id, free)
    with store.writing() as connection:
        return bool(connection.execute(query.values(closing_at=moment)).rowcount)


def is_open(store: Store, run_id: int) -> bool:
    """Whether a submitted run still takes results."""
    query = select(tables.submissions.c.closing_at).where(tables.submissions.c.run_id == run_id)
    with store.reading() as connection:
        return connection.scalar(query) is None


def takes_jobs(store: Store, run_id: int) -> bool:
    """Whether a submitted run is open and before its deadline."""
    query = select(tables.submissions.c.deadline).where(tables.submissions.c.run_id == run_id)
    with store.reading() as connection:
        deadline = connection.scalar(query)
    return deadline is not None and now(store) < deadline and is_open(store, run_id)
