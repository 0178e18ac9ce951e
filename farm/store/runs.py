"""Runs and their plans."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import ColumnElement, Connection, Row, exists, func, select, true, update
from sqlalchemy.exc import DBAPIError

from farm.records.cases import Case
from farm.records.errors import UsageError
from farm.records.results import Result, Side
from farm.records.runs import Outcome, Run, RunKind
from farm.records.suites import Suite
from farm.store import cases, devices, files, incidents, recipes, results, tables
from farm.store.database import Store
from farm.store.encoding import decode, encode

_COLUMNS = [tables.runs.c[field.name] for field in fields(Run)]
_SEARCHED_RUNS = 100
_RUN_LOCKS = 0x72756E73  # PostgreSQL's advisory locks on runs have this and the run's id as keys
Plan = Sequence[tuple[Case, Side]]


def start(
    store: Store, run: Run, planned: Plan = (), suite: Suite | None = None
) -> tuple[Run, list[Result]]:
    """Store a run with its cases and their files, before anything is measured.

    Returns the run with its id, and one `not-run` result for each case, in order. The cases'
    devices must be in the store.
    """
    files.keep(store, [case for case, _ in planned])
    row = {**vars(run), "settings": encode(suite) if suite else None}
    del row["id"]
    with store.writing() as connection:
        run_id = connection.execute(tables.runs.insert().returning(tables.runs.c.id), row).one().id
        return replace(run, id=run_id), _plan(store, connection, run_id, planned)


def plan(store: Store, run_id: int, planned: Plan) -> list[Result]:
    """Add cases to a run. A run has each key at most once on each side."""
    files.keep(store, [case for case, _ in planned])
    with store.writing() as connection:
        return _plan(store, connection, run_id, planned)


def _plan(store: Store, connection: Connection, run_id: int, planned: Plan) -> list[Result]:
    if not planned:
        return []
    case_ids = cases.ids(store, connection, (case.key for case, _ in planned))
    hashes = recipes.add(store, connection, [case for case, _ in planned])
    ids = connection.scalars(
        tables.results.insert().returning(tables.results.c.id, sort_by_parameter_order=True),
        [
            {"run_id": run_id, "case_id": case_ids[case.key], "side": side, "recipe": recipe}
            for (case, side), recipe in zip(planned, hashes, strict=True)
        ],
    )
    return [
        Result(case.key, side=side, id=result_id, run=run_id)
        for (case, side), result_id in zip(planned, ids, strict=True)
    ]


def reopen(store: Store, run_id: int) -> None:
    """Prepare a run for being resumed: it is going on again, and its cases have no reason yet."""
    columns = tables.results.c
    unmeasured = update(tables.results).where(
        columns.run_id == run_id, columns.measured_at.is_(None)
    )
    with store.writing() as connection:
        connection.execute(unmeasured.values(not_run=None, not_run_detail=None))
        query = update(tables.runs).where(tables.runs.c.id == run_id)
        connection.execute(query.values(finished_at=None))


def finish(store: Store, run_id: int, notes: Iterable[str] = ()) -> None:
    """Mark the run as ended, and add those notes that it does not have."""
    merged = list(dict.fromkeys([*get(store, run_id).notes, *notes]))
    with store.writing() as connection:
        query = update(tables.runs).where(tables.runs.c.id == run_id)
        connection.execute(query.values(finished_at=datetime.now(UTC), notes=merged))


def get(store: Store, run_id: int) -> Run:
    known = run_id if abs(run_id) <= tables.LARGEST_ID else 0
    with store.reading() as connection:
        row = connection.execute(select(*_COLUMNS).where(tables.runs.c.id == known)).first()
    if row is None:
        raise UsageError(f"{store.name} has no run {run_id}. `farm report --site` lists the runs.")
    return _run(row)


def newest_first(
    store: Store, kinds: Sequence[RunKind] = (), limit: int | None = None
) -> list[Run]:
    """The runs of these kinds, or of all kinds, with the one that started last first."""
    return where(store, tables.runs.c.kind.in_(kinds) if kinds else true(), limit)


def where(store: Store, condition: ColumnElement[bool], limit: int | None = None) -> list[Run]:
    """The runs that meet a condition, newest first. This is for the store's other modules."""
    columns = tables.runs.c
    query = select(*_COLUMNS).order_by(columns.started_at.desc(), columns.id.desc()).limit(limit)
    with store.reading() as connection:
        return [_run(row) for row in connection.execute(query.where(condition))]


def interrupted(store: Store, kind: RunKind, wanted: Suite, commit: str | None) -> Run | None:
    """The last local run of exactly this suite and these files, if it has work left."""
    columns, planned = tables.runs.c, tables.results.c
    unmeasured = exists().where(planned.run_id == columns.id, planned.measured_at.is_(None))
    query = (
        select(*_COLUMNS, columns.settings, unmeasured.label("unmeasured"))
        .where(columns.kind == kind, columns.commit == commit, columns.suite == wanted.name)
        .where(columns.id.not_in(select(tables.submissions.c.run_id)))
        .order_by(columns.id.desc())
    )
    with store.reading() as connection:
        rows = connection.execute(query.limit(_SEARCHED_RUNS)).all()
    for row in rows:
        if row.settings and decode(Suite, row.settings) == wanted:
            return _run(row) if row.unmeasured or not row.finished_at else None
    return None


@contextmanager
def owning(store: Store, run_id: int) -> Iterator[None]:
    """Marks a run as going on in this process, for as long as that lives.

    Raises UsageError if another process has it.
    """
    refusal = UsageError(
        f"Run {run_id} is still going in another process, so it cannot be resumed. Wait for it to "
        "end, or stop it first."
    )
    if store.path:
        path = Path(f"{store.path}.run-{run_id}.lock")
        try:
            held = FileLock(path).acquire(blocking=False)
        except Timeout:
            raise refusal from None
        with held:
            yield
            path.unlink(missing_ok=True)
        return
    with store.reading() as connection:
        connection.execution_options(isolation_level="AUTOCOMMIT")
        if not connection.scalar(select(func.pg_try_advisory_lock(_RUN_LOCKS, run_id))):
            raise refusal
        try:
            yield
        finally:
            # Closing the connection frees the lock too, but the server does so some time later.
            with suppress(DBAPIError):  # A connection that was lost holds no lock.
                connection.execute(select(func.pg_advisory_unlock(_RUN_LOCKS, run_id)))
            connection.invalidate()


def suite(store: Store, run_id: int) -> Suite | None:
    """The settings that the run was started with; for a check, the head's."""
    with store.reading() as connection:
        content = connection.scalar(
            select(tables.runs.c.settings).where(tables.runs.c.id == run_id)
        )
    return decode(Suite, content) if content else None


def outcome(store: Store, run_id: int, profiles: bool = True) -> Outcome:
    run = get(store, run_id)
    found = results.of_run(store, run_id, profiles=profiles)
    used = {result.key.device for result in found}
    infos = {name: info for name, info in devices.known(store).items() if name in used}
    return Outcome(run, tuple(found), infos, incidents.of_run(store, run_id))


def _run(row: Row[*tuple[Any, ...]]) -> Run:
    values = {column.name: getattr(row, column.name) for column in _COLUMNS}
    return Run(**{**values, "notes": tuple(row.notes)})
