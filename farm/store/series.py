"""Reading whole series in bulk.

Only nightly and imported runs feed series. Imported history belongs to a device of its own, named
after a serial; it is read as part of a measured device's when exactly one has that serial.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import chain, pairwise, repeat, starmap

import numpy as np
import orjson
from numpy.typing import NDArray
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    bindparam,
    case,
    cast,
    extract,
    func,
    select,
)

from farm.records.cases import CaseKey
from farm.records.metrics import LATENCY, METRICS
from farm.records.series import STATES, Series
from farm.store import cases, tables
from farm.store.database import Store

IMPORTED = "imported:"  # followed by the serial, it is the id of imported history's device
KINDS = ("nightly", "import")
_JULIAN_1970 = 2440587.5
_BATCH_SERIES = 100
_RESULTS, _RUNS = tables.results.c, tables.runs.c
MEASURED = _RESULTS.measured_at.is_not(None) & (_RESULTS.status != "not-run")
IN_SERIES = _RUNS.kind.in_(KINDS) & MEASURED

# An index into STATES.
STATE = case(
    (_RESULTS.accuracy == "mismatch", STATES.index("mismatch")),
    else_=case({name: code for code, name in enumerate(STATES)}, value=_RESULTS.status),
)


def keys(store: Store) -> list[CaseKey]:
    """The key of every series, and of cases that were only ever checked or planned."""
    with store.reading() as connection:
        return list(members(connection))


def read(
    store: Store,
    wanted: Collection[CaseKey] | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> dict[CaseKey, Series]:
    """Every series, or those `wanted`, that has a result from `since` up to `until`."""
    condition = MEASURED & _RESULTS.run_id.in_(select(_RUNS.id).where(_RUNS.kind.in_(KINDS)))
    if since:
        condition &= _RESULTS.measured_at >= since
    if until:
        condition &= _RESULTS.measured_at <= until
    found: dict[CaseKey, Series] = {}
    with store.reading() as connection:
        parts = members(connection)
        names = list(parts) if wanted is None else [key for key in wanted if key in parts]
        for start in range(0, len(names), _BATCH_SERIES):
            batch = names[start : start + _BATCH_SERIES]
            read = of_cases(connection, [parts[key] for key in batch], condition)
            found |= {key: one for key, one in zip(batch, read, strict=True) if len(one.state)}
    return found


def of_cases(
    connection: Connection,
    groups: Sequence[Sequence[int]],
    condition: ColumnElement[bool],
) -> list[Series]:
    """For each group of case ids, the series of their results that meet the condition."""
    query = select(
        *(_RESULTS.case_id, _RESULTS.id, _RESULTS.run_id, time_s(connection), STATE),
        *(_RESULTS.error_ratio, _RESULTS[LATENCY], _RESULTS.metrics),
    ).where(among(_RESULTS.case_id, list(chain(*groups))), condition)
    # The driver's own rows need no converting, and take half the time of SQLAlchemy's.
    answer = connection.execute(query)
    rows = answer.cursor.fetchall() if answer.cursor else []
    answer.close()
    columns = list(zip(*rows, strict=True)) or [()] * len(query.selected_columns)
    case_ids, ids, run_ids, times_s, states = (np.array(one, np.int64) for one in columns[:5])
    owner_of = np.zeros(max(chain(*groups)) + 1, np.int64)
    for owner, group in enumerate(groups):
        owner_of[list(group)] = owner
    order = np.lexsort((ids, times_s, owner_of[case_ids]))
    ids, run_ids, times_s, codes = (
        ids[order],
        run_ids[order],
        times_s[order],
        states[order].astype(np.int8),
    )
    error_ratios = np.array(columns[5], np.float64)[order]
    metrics = {name: one[order] for name, one in metric_columns(*columns[6:8]).items()}
    edges = owner_of[case_ids[order]].searchsorted(np.arange(len(groups) + 1)).tolist()
    return [
        Series(
            ids[span],
            run_ids[span],
            times_s[span],
            codes[span],
            error_ratios[span],
            {name: column[span] for name, column in metrics.items()},
        )
        for span in starmap(slice, pairwise(edges))
    ]


def metric_columns(
    latencies: Sequence[float | None], texts: Sequence[str | None]
) -> dict[str, NDArray[np.float64]]:
    """A column for latency, and for each other metric that some of these results have."""
    found = {LATENCY: np.array(latencies, np.float64)}
    if any(texts):
        text = f"[{','.join([one or '{}' for one in texts])}]"
        try:
            values = orjson.loads(text)
        except orjson.JSONDecodeError:  # It is the faster parser, but refuses Infinity and NaN.
            values = json.loads(text)
        present = set().union(*values)
        for name in (name for name in METRICS if name in present):
            column = map(dict.get, values, repeat(name), repeat(np.nan))
            found[name] = np.fromiter(column, np.float64, len(values))
    return found


def among(column: ColumnElement[int], ids: Sequence[int]) -> ColumnElement[bool]:
    """The same as `in_`, for more ids than a statement may have parameters."""
    return column.in_(bindparam(None, ids, expanding=True, literal_execute=True))


def time_s(connection: Connection) -> ColumnElement[int]:
    """When a result was measured, in whole seconds since 1970."""
    if connection.dialect.name != "sqlite":
        return cast(func.floor(extract("epoch", _RESULTS.measured_at)), BigInteger)
    days = func.julianday(func.substr(_RESULTS.measured_at, 1, len("1970-01-01 00:00:00")))
    return cast((days - _JULIAN_1970) * 86_400 + 0.5, BigInteger)


def last_starts(store: Store) -> dict[str, datetime]:
    """When each suite's latest finished run began, among those that feed series."""
    query = (
        select(_RUNS.suite, func.max(_RUNS.started_at))
        .where(_RUNS.kind.in_(KINDS), _RUNS.finished_at.is_not(None))
        .group_by(_RUNS.suite)
    )
    with store.reading() as connection:
        return {row[0]: row[1] for row in connection.execute(query)}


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
