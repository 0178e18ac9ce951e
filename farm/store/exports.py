"""Results and raw samples as flat rows, streamed so that any amount fits in memory."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from sqlalchemy import Select, select

from farm.records.cases import CaseKey
from farm.store import series, tables
from farm.store.database import Store

_BATCH_ROWS = 2_000
_RESULTS, _RUNS, _CASES = tables.results.c, tables.runs.c, tables.cases.c
_NAMES = (
    _CASES.model,
    tables.devices.c.serial.label("device"),
    *(_CASES[name] for name in ("delegate", "signature", "inputs", "runtime", "runner")),
    _CASES.conditions,
    _RESULTS.id.label("result"),
    _RUNS.id.label("run"),
    _RUNS.kind.label("run_kind"),
    _RESULTS.side,
)
# The columns that `farm import` needs come first.
_RESULT = (
    _RESULTS.measured_at.label("date"),
    *_NAMES[:3],
    _RESULTS.latency_ms,
    _RUNS.commit,
    *_NAMES[3:],
    *(_RESULTS[name] for name in ("status", "accuracy", "speed", "launches", "load_ms")),
    *(_RESULTS[name] for name in ("peak_memory_bytes", "error_ratio", "delegated_share")),
    *(_RESULTS[name] for name in ("model_sha256", "runtime_sha256", "runtime_name", "build")),
    _CASES.device.label("device_id"),
)
_LAUNCH = (
    *_NAMES,
    tables.launches.c.number.label("launch"),
    *(tables.launches.c[name] for name in ("valid", "temperature_c")),
)
RESULT_COLUMNS = tuple(column.name for column in _RESULT)
SAMPLE_COLUMNS = (*(column.name for column in _LAUNCH), "iteration", "latency_ms")


@dataclass(frozen=True)
class Scope:
    keys: Collection[CaseKey]  # as `series.keys` has them
    run_id: int | None = None  # without it, all runs but the confirmations
    since: datetime | None = None


def results(store: Store, scope: Scope) -> Iterator[tuple[Any, ...]]:
    """Rows of RESULT_COLUMNS, by run."""
    yield from _rows(store, scope, select(*_RESULT).select_from(tables.results))


def samples(store: Store, scope: Scope) -> Iterator[tuple[Any, ...]]:
    """Rows of SAMPLE_COLUMNS: every timed iteration, also of launches that were left out."""
    launches = tables.launches.c
    query = select(*_LAUNCH, launches.samples_ns).join_from(tables.results, tables.launches)
    query = query.where(launches.kind == "timed")
    for *launch, content in _rows(store, scope, query, launches.number):
        for iteration, latency_ms in enumerate((np.frombuffer(content, "<i8") / 1e6).tolist()):
            yield (*launch, iteration, latency_ms)


def _rows(store: Store, scope: Scope, query: Select[Any], *order: Any) -> Iterator[tuple[Any, ...]]:
    query = (
        query.add_columns(_RESULTS.case_id)
        .join(tables.runs, _RUNS.id == _RESULTS.run_id)
        .join(tables.cases, _CASES.id == _RESULTS.case_id)
        .join(tables.devices, tables.devices.c.id == _CASES.device)
        .where(_RUNS.kind != "confirm" if scope.run_id is None else _RUNS.id == scope.run_id)
        .order_by(_RESULTS.run_id, _RESULTS.id, *order)
    )
    if scope.since:
        query = query.where(_RESULTS.measured_at >= scope.since)
    with store.reading() as connection:
        members = series.members(connection)
        wanted = {case_id for key in scope.keys for case_id in members[key]}
        for row in connection.execute(query.execution_options(yield_per=_BATCH_ROWS)):
            if row[-1] in wanted:
                yield row[:-1]
