"""Dropping old tensors and files. Results, launches and their samples always stay."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select, true

from farm.records.cases import Case
from farm.records.files import files_in
from farm.records.results import RAN
from farm.store import incidents, tables
from farm.store.database import Store
from farm.store.encoding import decode
from farm.store.incident_tables import reviews

T = TypeVar("T")

_RESULTS, _RUNS, _FILES, _TENSORS = (
    tables.results.c,
    tables.runs.c,
    tables.files.c,
    tables.tensors.c,
)
_RESUMABLE = timedelta(days=7)
_BATCH_IDS = 500


@dataclass(frozen=True)
class Pruned:
    tensors: int
    files: int  # the contents of those tensors included
    size_bytes: int
    needed: frozenset[str]  # the hashes of the files that stay because a result needs them


def prune(store: Store, before: datetime, dry_run: bool) -> Pruned:
    """Drop what no result from `before` on, no baseline and no incident needs."""
    ends = [point for one in incidents.tracked(store) for point in (one.good, one.bad) if point]
    with store.writing() as connection:
        kept = {point.result_id for point in ends} | _baselines(connection)
        kept |= set(connection.scalars(_live(before)))
        having = set(connection.scalars(select(_TENSORS.result_id).distinct()))
        tensors = sum(
            connection.execute(delete(tables.tensors).where(_TENSORS.result_id.in_(ids))).rowcount
            for ids in _batches(having - kept)
        )
        needed = _files_of(connection, kept)
        unused = (_FILES.used_at < before) & ~exists().where(_TENSORS.sha256 == _FILES.sha256)
        rows = connection.execute(select(_FILES.sha256, _FILES.size).where(unused))
        sizes = {sha256: size for sha256, size in rows if sha256 not in needed}
        if dry_run:
            connection.rollback()
        else:
            stale = tables.decisions.c.used_at < before
            connection.execute(delete(tables.decisions).where(stale))
            # Asked again, since another host may have used one meanwhile.
            for hashes in _batches(sizes):
                connection.execute(delete(tables.files).where(_FILES.sha256.in_(hashes), unused))
    if sizes and store.path and not dry_run:
        _shrink(store)
    return Pruned(tensors, len(sizes), sum(sizes.values()), frozenset(needed))


def _live(before: datetime) -> Any:
    """The results that are recent, or whose run may be going on or be resumed."""
    young = _RUNS.started_at > datetime.now(UTC) - _RESUMABLE
    unfinished = young & (_RUNS.finished_at.is_(None) | _RESULTS.measured_at.is_(None))
    recent = func.coalesce(_RESULTS.measured_at, _RUNS.started_at) >= before
    query = select(_RESULTS.id).join(tables.runs)
    return query.where(_RUNS.kind != "import", recent | unfinished)


def _baselines(connection: Connection) -> set[int]:
    """Of each series: its latest result, and the one with which a new one would be compared.

    A result that was never reviewed, or is under suspicion, is no baseline. If a series has no
    other, its first is.
    """
    timed = _RESULTS.status.in_(RAN) & (func.coalesce(_RESULTS.accuracy, "") != "mismatch")
    reviewed = exists().where(reviews.c.result_id == _RESULTS.id, reviews.c.concluded)
    cleared = timed & _RESULTS.suspect.is_not(True)
    good = cleared & reviewed & _RESULTS.non_finite.is_not(True) & _RESULTS.constant.is_not(True)
    baselines = _by_series(connection, func.max, cleared & reviewed)
    return {
        *_by_series(connection, func.max, true()).values(),
        *(_by_series(connection, func.min, cleared) | baselines).values(),
        *_by_series(connection, func.max, good & (_RESULTS.status == "ok")).values(),
    }


def _by_series(connection: Connection, pick: Any, condition: ColumnElement[bool]) -> dict[int, int]:
    """By case id, the id of the first or the last nightly result that meets the condition."""
    measured = (_RUNS.kind == "nightly") & _RESULTS.measured_at.is_not(None)
    query = select(_RESULTS.case_id, pick(_RESULTS.id)).join_from(tables.results, tables.runs)
    rows = connection.execute(query.where(measured, condition).group_by(_RESULTS.case_id))
    return {row[0]: row[1] for row in rows}


def _files_of(connection: Connection, result_ids: Collection[int]) -> set[str]:
    query = select(_RESULTS.recipe, _RESULTS.runner_sha256).distinct()
    rows = {
        tuple(row)
        for ids in _batches(result_ids)
        for row in connection.execute(query.where(_RESULTS.id.in_(ids)))
    }
    needed = {runner for _, runner in rows}
    recipes = tables.recipes.c
    for hashes in _batches({recipe for recipe, _ in rows if recipe}):
        for content in connection.scalars(
            select(recipes.content).where(recipes.sha256.in_(hashes))
        ):
            needed.update(file.sha256 for file in files_in(decode(Case, content)))
    return needed


def _shrink(store: Store) -> None:
    """SQLite keeps the room of deleted rows until it is told otherwise."""
    with store.reading() as connection:
        connection.exec_driver_sql("VACUUM")
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def _batches(items: Collection[T]) -> Iterator[list[T]]:
    listed = list(items)
    return (listed[start : start + _BATCH_IDS] for start in range(0, len(listed), _BATCH_IDS))
