"""The recent results of a run's cases, as the nightly review needs them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, Select, bindparam, select

from farm.records.cases import MAIN_SIGNATURE, CaseKey
from farm.records.launches import Sizing
from farm.records.metrics import LATENCY
from farm.records.results import Result
from farm.records.series import Point
from farm.store import cases, recipes, series, tables
from farm.store.database import Store
from farm.store.encoding import decode
from farm.store.incident_tables import reviews

_BATCH_IDS = 500
_RESULTS, _RUNS = tables.results.c, tables.runs.c
_POINT = select(tables.results, _RUNS.commit, _RUNS.suite, reviews.c.concluded).select_from(
    tables.results.join(tables.runs).outerjoin(reviews)
)
_EARLIER: Select[Any] = (
    _POINT.where(series.IN_SERIES, _RESULTS.case_id == bindparam("case"))
    .where(_RESULTS.measured_at < bindparam("before"), _RESULTS.run_id != bindparam("run"))
    .order_by(_RESULTS.measured_at.desc())
    .limit(bindparam("count"))
)
_EARLIER_CLEARED = _EARLIER.where(_RESULTS.suspect.is_not(True), reviews.c.concluded)


def by_id(store: Store, result_ids: Iterable[int]) -> dict[int, Point]:
    ids, rows = sorted(set(result_ids)), list[Any]()
    with store.reading() as connection:
        for start in range(0, len(ids), _BATCH_IDS):
            rows += connection.execute(
                _POINT.where(_RESULTS.id.in_(ids[start : start + _BATCH_IDS]))
            )
        return _points(connection, rows)


def recent(
    store: Store, run_id: int, device_id: str, count: int
) -> dict[CaseKey, tuple[Point, ...]]:
    """For each case that a run measured on a device: `count` earlier results, then its own.

    Those of a main signature include the ones from when it was its model's only one, or was not.
    """
    own = _POINT.join(tables.cases).where(
        series.MEASURED, _RESULTS.run_id == run_id, tables.cases.c.device == device_id
    )
    found = {}
    with store.reading() as connection:
        parts = series.members(connection, device_id)
        for last in connection.execute(own.add_columns(*cases.KEY_COLUMNS)).all():
            key = cases.key_of(last)
            case_ids = [one for name in _aliases(key) for one in parts.get(name, ())]
            rows = _before(connection, _EARLIER, case_ids, last, count)
            # However long a suspicion stays unconfirmed, its baseline must not drop out of sight.
            if len(rows) == count and any(row.suspect or not row.concluded for row in rows):
                cleared = sum(row.concluded is True and not row.suspect for row in rows)
                rows[:0] = _before(connection, _EARLIER_CLEARED, case_ids, rows[0], count - cleared)
            found[key] = [*rows, last]
        points = _points(connection, [row for rows in found.values() for row in rows])
    return {key: tuple(points[row.id] for row in rows) for key, rows in found.items()}


def of_result(result: Result) -> Point:
    """How a result fared, without its provenance."""
    assert result.measured_at
    return Point(
        result.id,
        result.measured_at,
        result.status,
        result.values,
        accuracy=result.accuracy.verdict if result.accuracy else None,
        non_finite=result.non_finite,
        constant=result.constant,
    )


def _before(
    connection: Connection, query: Select[Any], case_ids: Sequence[int], later: Any, count: int
) -> list[Any]:
    """The last rows before a later one, oldest first."""
    values = {"before": later.measured_at, "run": later.run_id, "count": count}
    rows = [row for one in case_ids for row in connection.execute(query, {**values, "case": one})]
    return sorted(rows, key=lambda row: row.measured_at)[-count:]


def _aliases(key: CaseKey) -> list[CaseKey]:
    names = ("", MAIN_SIGNATURE)
    return [replace(key, signature=name) for name in names] if key.signature in names else [key]


def _points(connection: Connection, rows: Sequence[Any]) -> dict[int, Point]:
    fingerprints = recipes.fingerprints(connection, {row.recipe for row in rows if row.recipe})
    sizes = _launch_sizes(connection, {row.run_id for row in rows if row.recipe})
    return {
        row.id: Point(
            result_id=row.id,
            measured_at=row.measured_at,
            status=row.status,
            metrics=_metrics(row),
            accuracy=row.accuracy,
            verdicts=json.loads(row.verdicts) if row.verdicts else {},
            excused=bool(row.excuse),
            fingerprint=fingerprints.get(row.recipe, ""),
            method=f"{row.runner_sha256} {sizes.get(row.run_id)} {row.device_state or ''} "
            f"{row.method or ''}",
            device_state=row.device_state or "",
            model_sha256=row.model_sha256,
            inputs_sha256=row.inputs_sha256,
            runtime_sha256=row.runtime_sha256,
            runtime_name=row.runtime_name,
            build=row.build,
            commit=row.commit,
            run=row.run_id,
            suite=row.suite,
            non_finite=row.non_finite,
            constant=row.constant,
            reviewed=bool(row.concluded),
        )
        for row in rows
    }


def _metrics(row: Any) -> dict[str, float]:
    latency = {LATENCY: row.latency_ms} if row.latency_ms else {}
    return latency | json.loads(row.metrics) if row.metrics else latency


def _launch_sizes(connection: Connection, run_ids: set[int]) -> dict[int, object]:
    """By run id, those of its settings that decide how long a launch is."""
    sizes: dict[int, object] = {}
    query = select(_RUNS.id, _RUNS.settings).where(series.among(_RUNS.id, list(run_ids)))
    for run_id, settings in connection.execute(query.where(_RUNS.settings.is_not(None))):
        sizing = decode(Sizing, json.dumps(json.loads(settings)["measure"]))
        sizes[run_id] = sizing.iterations, sizing.duration_s, sizing.warmup_s
    return sizes
