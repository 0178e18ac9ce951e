"""Reading history: whole series in bulk, and the recent results of one run's cases.

Only nightly and imported runs feed series. Imported history belongs to a device of its own, named
after a serial; it is read as part of a measured device's when exactly one has that serial.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields, replace
from datetime import datetime
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    CursorResult,
    FunctionElement,
    Select,
    Text,
    bindparam,
    case,
    cast,
    extract,
    func,
    select,
    type_coerce,
)

from farm.records.cases import MAIN_SIGNATURE, CaseKey
from farm.records.launches import DEFAULT_LAUNCH_S
from farm.records.results import Result
from farm.records.series import STATES, Point, Series
from farm.store import cases, tables
from farm.store.database import Store
from farm.store.incident_tables import reviews

IMPORTED = "imported:"  # followed by the serial, it is the id of imported history's device
KINDS = ("nightly", "import")
_PS_PER_MS = 1e9
_JULIAN_1970 = 2440587.5
_BATCH_ROWS = 200_000
_BATCH_IDS = 500
# A `_moment`, with the space after it.
_MOMENT = np.dtype([("seconds", f"S{len('1970-01-01 00:00:00')}"), ("rest", f"S{len('.000000 ')}")])
_RESULTS, _RUNS = tables.results.c, tables.runs.c
MEASURED = _RESULTS.measured_at.is_not(None) & (_RESULTS.status != "not-run")
IN_SERIES = _RUNS.kind.in_(KINDS) & MEASURED

# An index into STATES.
STATE = case(
    (_RESULTS.accuracy == "mismatch", STATES.index("mismatch")),
    else_=case({name: code for code, name in enumerate(STATES)}, value=_RESULTS.status),
)
_EXTRAS = (
    _RESULTS.load_ms,
    _RESULTS.peak_memory_bytes,
    _RESULTS.error_ratio,
    _RESULTS.delegated_share,
)
_POINT = select(
    *(_RESULTS[name] for name in ("id", "run_id", "case_id", "measured_at", "status", "excuse")),
    *(_RESULTS[name] for name in ("latency_ms", "accuracy", "speed", "delegated_share", "recipe")),
    *(_RESULTS[name] for name in ("model_sha256", "runtime_sha256", "runner_sha256")),
    _RESULTS.non_finite,
    _RESULTS.inputs_sha256,
    _RESULTS.runtime_name,
    _RESULTS.build,
    _RUNS.commit,
    _RUNS.suite,
    reviews.c.concluded,
).select_from(tables.results.join(tables.runs).outerjoin(reviews))


def keys(store: Store) -> list[CaseKey]:
    """Of every series, and of cases that were only ever checked or planned."""
    with store.reading() as connection:
        return list(members(connection))


def read(
    store: Store,
    wanted: Collection[CaseKey] | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> dict[CaseKey, Series]:
    """Every series, or those `wanted`, that has a result from `since` up to `until`."""
    condition = IN_SERIES
    if since:
        condition &= _RESULTS.measured_at >= since
    if until:
        condition &= _RESULTS.measured_at <= until
    with store.reading() as connection:
        parts = members(connection)
        names = list(parts) if wanted is None else [key for key in wanted if key in parts]
        owners = {case_id: at for at, key in enumerate(names) for case_id in parts[key]}
        if len(owners) <= _BATCH_IDS:
            condition &= _RESULTS.case_id.in_(owners)
        table = _table(connection, condition, owners)
    order = np.lexsort((table[1], table[2], table[0]))
    if (np.diff(order) < 0).any():  # an import stores its series in order
        for column in table:
            column[:] = column[order]
    edges = np.searchsorted(table[0], np.arange(len(names) + 1))
    return {
        key: Series(*table[1:, start:end])
        for key, (start, end) in zip(names, pairwise(edges), strict=True)
        if end > start
    }


def time_s(connection: Connection) -> ColumnElement[int]:
    """When a result was measured, in whole seconds since 1970."""
    if connection.dialect.name != "sqlite":
        return cast(func.floor(extract("epoch", _RESULTS.measured_at)), BigInteger)
    days = func.julianday(func.substr(_RESULTS.measured_at, 1, len("1970-01-01 00:00:00")))
    return cast((days - _JULIAN_1970) * 86_400 + 0.5, BigInteger)


def _moment(connection: Connection) -> ColumnElement[Any]:
    """When a result was measured, as SQLite keeps it: numpy reads that faster than SQLite does."""
    if connection.dialect.name == "sqlite":
        return type_coerce(_RESULTS.measured_at, Text)
    return func.to_char(_RESULTS.measured_at, "YYYY-MM-DD HH24:MI:SS.US")


def _table(
    connection: Connection, condition: ColumnElement[bool], owners: dict[int, int]
) -> NDArray[np.float64]:
    """A row with each result's series (-1 if it is not wanted), then those of a Series.

    The database joins each column into one text, which is far cheaper than fetching rows.
    """
    # Integers are the quickest to write and read, and most results of a large history are
    # imported ones, which have nothing but a latency.
    latency_ps = cast(func.coalesce(_RESULTS.latency_ms, 0) * _PS_PER_MS, BigInteger)
    extras: list[ColumnElement[str]] = [
        func.coalesce(cast(one, Text), "nan") for one in (_RESULTS.id, STATE, *_EXTRAS)
    ]
    has_extras = (
        (_RESULTS.status != "ok")
        | _RESULTS.accuracy.is_not(None)
        | func.coalesce(*_EXTRAS).is_not(None)
    )
    query = select(
        *(joined(connection, one) for one in (_RESULTS.case_id, _RESULTS.id, latency_ps)),
        joined(connection, _moment(connection)),
        joined(connection, reduce(lambda one, more: one + " " + more, extras)).filter(has_extras),
    )
    query = query.join_from(tables.results, tables.runs).where(condition)
    last_id = connection.scalar(select(func.max(_RESULTS.id))) or 0
    batches = (
        query.where(_RESULTS.id.between(start, min(start + _BATCH_ROWS - 1, last_id)))
        for start in range(1, last_id + 1, _BATCH_ROWS)
    )
    table = np.empty((1 + len(fields(Series)), last_id))  # what is not filled takes no memory
    filled = 0
    for batch in batches:
        part = _part(connection.execute(batch))
        for column, values in zip(table, part, strict=True):
            column[filled : filled + len(values)] = values
        filled += len(part[0])
    table = table[:, :filled]
    case_ids = table[0].astype(np.int64)
    lookup = np.full(max(case_ids.max(initial=0), *owners, 0) + 1, -1)
    lookup[list(owners)] = list(owners.values())
    table[0] = lookup[case_ids]
    return table


def joined(connection: Connection, column: ColumnElement[Any]) -> FunctionElement[str]:
    """A column's numbers as one text. A null is left out, so give it none."""
    # SQLite needs no cast, and takes a quarter longer with one.
    text = column if connection.dialect.name == "sqlite" else cast(column, Text)
    return func.aggregate_strings(text, " ")


def _part(answer: CursorResult[Any]) -> list[NDArray[Any]]:
    *plain, moments, rest = (text or "" for text in answer.one())
    case_ids, ids, latency_ps = (np.fromstring(text, np.int64, sep=" ") for text in plain)
    seconds = np.frombuffer(f"{moments} ".encode(), _MOMENT, len(ids))["seconds"]
    times_s = seconds.astype("datetime64[s]").astype(np.int64)
    own_ids, *given = np.fromstring(rest, sep=" ").reshape(-1, 2 + len(_EXTRAS)).T
    extras = np.full((len(given), len(ids)), np.nan)
    extras[0] = STATES.index("ok")
    order = ids.argsort(kind="stable")
    extras[:, order[ids.searchsorted(own_ids, sorter=order)]] = given
    latency_ms = np.where(latency_ps > 0, latency_ps / _PS_PER_MS, np.nan)
    return [case_ids, ids, times_s, extras[0], latency_ms, *extras[1:]]


def last_starts(store: Store) -> dict[str, datetime]:
    """By the name of a suite, when its latest finished run that feeds series began."""
    query = (
        select(_RUNS.suite, func.max(_RUNS.started_at))
        .where(_RUNS.kind.in_(KINDS), _RUNS.finished_at.is_not(None))
        .group_by(_RUNS.suite)
    )
    with store.reading() as connection:
        return {row[0]: row[1] for row in connection.execute(query)}


def points(store: Store, result_ids: Iterable[int]) -> dict[int, Point]:
    """By result id. They have no `method`."""
    ids = sorted(set(result_ids))
    with store.reading() as connection:
        return {
            row.id: _point(row, "")
            for start in range(0, len(ids), _BATCH_IDS)
            for row in connection.execute(
                _POINT.where(_RESULTS.id.in_(ids[start : start + _BATCH_IDS]))
            )
        }


def recent(
    store: Store, run_id: int, device_id: str, count: int
) -> dict[CaseKey, tuple[Point, ...]]:
    """For each case that a run measured on a device: `count` earlier results, then its own.

    Those of a main signature include the ones from when it was its model's only one, or was not.
    """
    own = _POINT.join(tables.cases).where(
        MEASURED, _RESULTS.run_id == run_id, tables.cases.c.device == device_id
    )
    earlier: Select[Any] = (
        _POINT.where(IN_SERIES, _RESULTS.case_id == bindparam("case"))
        .where(_RESULTS.measured_at < bindparam("before"), _RESULTS.run_id != run_id)
        .order_by(_RESULTS.measured_at.desc())
        .limit(count)
    )
    found = {}
    with store.reading() as connection:
        parts = members(connection, device_id)
        for last in connection.execute(own.add_columns(*cases.KEY_COLUMNS)).all():
            key = cases.key_of(last)
            rows = [
                row
                for case_id in (one for name in _aliases(key) for one in parts.get(name, ()))
                for row in connection.execute(
                    earlier, {"case": case_id, "before": last.measured_at}
                )
            ]
            found[key] = [*sorted(rows, key=lambda row: row.measured_at)[-count:], last]
        sizes = _launch_sizes(connection, {row.run_id for rows in found.values() for row in rows})
    return {
        key: tuple(_point(row, f"{row.runner_sha256} {sizes.get(row.run_id)}") for row in rows)
        for key, rows in found.items()
    }


def _aliases(key: CaseKey) -> list[CaseKey]:
    names = ("", MAIN_SIGNATURE)
    return [replace(key, signature=name) for name in names] if key.signature in names else [key]


def _launch_sizes(connection: Connection, run_ids: set[int]) -> dict[int, str]:
    query = select(_RUNS.id, _RUNS.settings).where(_RUNS.id.in_(run_ids), _RUNS.kind == "nightly")
    sizes = {}
    for run_id, settings in connection.execute(query):
        sizing = json.loads(settings)["measure"] if settings else {}
        launch_s = sizing.get("launch_s") or DEFAULT_LAUNCH_S
        sizes[run_id] = str([sizing.get("iterations"), launch_s, sizing.get("warmup_s")])
    return sizes


def point_of(result: Result) -> Point:
    """How a result fared, without its provenance."""
    assert result.measured_at
    return Point(
        result.id,
        result.measured_at,
        result.status,
        result.latency_ms,
        accuracy=result.accuracy.verdict if result.accuracy else None,
        share=result.delegation.share if result.delegation else None,
        non_finite=result.non_finite,
    )


def _point(row: Any, method: str) -> Point:
    return Point(
        result_id=row.id,
        measured_at=row.measured_at,
        status=row.status,
        latency_ms=row.latency_ms,
        accuracy=row.accuracy,
        speed=row.speed,
        share=row.delegated_share,
        excused=bool(row.excuse),
        recipe=row.recipe or "",
        method=method,
        model_sha256=row.model_sha256,
        inputs_sha256=row.inputs_sha256,
        runtime_sha256=row.runtime_sha256,
        runtime_name=row.runtime_name,
        build=row.build,
        commit=row.commit,
        suite=row.suite,
        non_finite=row.non_finite,
        reviewed=bool(row.concluded),
    )


def members(connection: Connection, device_id: str | None = None) -> dict[CaseKey, list[int]]:
    """The ids of the cases that make up each series."""
    heir_of = heirs(connection)
    query = select(tables.cases.c.id, *cases.KEY_COLUMNS)
    if device_id is not None:
        former = [name for name, heir in heir_of.items() if heir == device_id]
        query = query.where(tables.cases.c.device.in_([device_id, *former]))
    found = defaultdict(list)
    for case_id, *names in connection.execute(query):
        found[inherited(CaseKey(*names), heir_of)].append(case_id)
    return found


def inherited(key: CaseKey, heir_of: Mapping[str, str]) -> CaseKey:
    """The key of the series that a case is part of."""
    return replace(key, device=heir_of[key.device]) if key.device in heir_of else key


def heirs(connection: Connection) -> dict[str, str]:
    """For an imported device's id, the one measured device that its name can mean."""
    claims = defaultdict(set)
    for device_id, serial in connection.execute(
        select(tables.devices.c.id, tables.devices.c.serial)
    ):
        if not device_id.startswith(IMPORTED):
            claims[IMPORTED + serial].add(device_id)
            claims[IMPORTED + device_id].add(device_id)
    return {name: min(ids) for name, ids in claims.items() if len(ids) == 1}
