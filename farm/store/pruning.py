"""Dropping old tensors and files, and thinning old launches. Results always stay."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select, true

from farm.records.cases import Case
from farm.records.files import files_in
from farm.records.results import RAN
from farm.store import disk_space, incidents, tables, thinning
from farm.store.database import Store
from farm.store.encoding import decode
from farm.store.incident_tables import reviews
from farm.store.tensors import OWNER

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
class PrunePlan:
    """What a prune drops."""

    before: datetime
    tensors: dict[int, int]  # the number of tensors that each result loses, by its id
    files: dict[str, int]  # sizes by hash; the contents of those tensors are among them
    thinned: dict[int, list[int]]  # the ids of the results that lose their launches, by run
    needed: frozenset[str]  # the hashes of the files that stay because a result needs them


def plan(store: Store, before: datetime, thin_before: datetime | None) -> PrunePlan:
    """Find what no result from `before` on, no baseline and no incident needs. Writes nothing."""
    # This is read first, so that a result which is stored meanwhile loses nothing.
    with store.reading() as connection:
        query = select(_TENSORS.result_id, func.count()).group_by(_TENSORS.result_id)
        counts = {row[0]: row[1] for row in connection.execute(query)}
    kept = _kept(store, before)
    unthinned = _kept(store, thin_before) if thin_before else set()
    with store.reading() as connection:
        owners = _selected(connection, OWNER, _RESULTS.id, kept)
        needed = _files_of(connection, kept)
        staying = needed | _selected(connection, _TENSORS.sha256, _TENSORS.result_id, owners)
        old = connection.execute(select(_FILES.sha256, _FILES.size).where(_FILES.used_at < before))
        return PrunePlan(
            before,
            tensors={result_id: counts[result_id] for result_id in counts.keys() - owners},
            files={sha256: size for sha256, size in old if sha256 not in staying},
            thinned=thinning.old_results(connection, thin_before, unthinned) if thin_before else {},
            needed=frozenset(needed),
        )


def carry_out(store: Store, planned: PrunePlan) -> None:
    """Drop all that in small transactions, which need little room and keep no run waiting."""
    for ids in disk_space.batches(store, planned.tensors):
        with store.writing() as connection:
            connection.execute(delete(tables.tensors).where(_TENSORS.result_id.in_(ids)))
    # This is asked again, since a run may have used a file meanwhile.
    unused = (_FILES.used_at < planned.before) & ~exists().where(_TENSORS.sha256 == _FILES.sha256)
    for hashes in disk_space.batches(store, planned.files):
        with store.writing() as connection:
            connection.execute(delete(tables.files).where(_FILES.sha256.in_(hashes), unused))
    decisions = tables.decisions.c
    stale = decisions.used_at < planned.before
    with store.reading() as connection:
        keys = set(connection.scalars(select(decisions.key).where(stale)))
    for batch in disk_space.batches(store, keys):
        with store.writing() as connection:
            connection.execute(delete(tables.decisions).where(decisions.key.in_(batch), stale))
    compressed = [thinning.thin(store, run_id, ids) for run_id, ids in planned.thinned.items()]
    disk_space.give_back(store, fragmented=any(compressed))


def _kept(store: Store, before: datetime) -> set[int]:
    """The ids of the results that stay whole.

    A live result can become a baseline, and a baseline the end of an incident, so they are read in
    that order.
    """
    with store.reading() as connection:
        kept = set(connection.scalars(_live(before))) | _baselines(connection)
    ends = (point for one in incidents.tracked(store) for point in (one.good, one.bad) if point)
    return kept | {point.result_id for point in ends}


def _selected(
    connection: Connection, wanted: ColumnElement[T], key: ColumnElement[int], ids: Collection[int]
) -> set[T]:
    """The values of `wanted` in the rows whose `key` is among `ids`."""
    queries = (select(wanted).where(key.in_(batch)) for batch in _batches(ids))
    return {value for query in queries for value in connection.scalars(query)}


def _live(before: datetime) -> Any:
    """The results that are recent, or whose run may be going on or be resumed."""
    young = _RUNS.started_at > datetime.now(UTC) - _RESUMABLE
    unfinished = young & (_RUNS.finished_at.is_(None) | _RESULTS.measured_at.is_(None))
    recent = func.coalesce(_RESULTS.measured_at, _RUNS.started_at) >= before
    query = select(_RESULTS.id).join(tables.runs)
    return query.where(_RUNS.kind != "import", recent | unfinished)


def _baselines(connection: Connection) -> set[int]:
    """The latest result of each series, and the one with which a new result would be compared.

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


def _batches(items: Collection[T]) -> Iterator[list[T]]:
    listed = list(items)
    return (listed[start : start + _BATCH_IDS] for start in range(0, len(listed), _BATCH_IDS))
