"""Results and raw samples as flat rows, streamed so that any amount fits in memory."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import zip_longest
from typing import Any

from sqlalchemy import Select, select

from farm.records.cases import CaseKey
from farm.records.comparisons import Comparison, Speed
from farm.records.launches import TIMED_KINDS
from farm.records.metrics import LATENCY, METRICS, RELEASED_UNITS, in_released_unit
from farm.store import devices, series, tables
from farm.store.database import Store
from farm.store.samples import unpack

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
_RESULT = (
    _RESULTS.measured_at.label("date"),
    *_NAMES,
    *(_RUNS.commit, _RUNS.suite, _RUNS.labels),
    *(_RESULTS[name] for name in ("status", "accuracy", "launches", "error_ratio")),
    *(_RESULTS[name] for name in ("latency_ms", "metrics", "verdicts")),
    *(_RESULTS[name] for name in ("model_sha256", "runtime_sha256", "runtime_name", "build")),
    _CASES.device.label("device_id"),
    _CASES.scope,
)
# The columns that `farm import` needs come first. New ones go at the end.
_FIRST_COLUMNS = (
    *("date", "model", "device", "delegate", "latency_ms", "commit", "signature", "inputs"),
    *("runtime", "runner", "conditions", "result", "run", "run_kind", "side", "status"),
    *("accuracy", "speed", "launches", "load_ms", "peak_memory_bytes", "error_ratio"),
    *("delegated_share", "model_sha256", "runtime_sha256", "runtime_name", "build", "device_id"),
    *("suite", "scope", "labels", "phone", "chip", "android", "tags"),
)
_LAUNCH = (
    *_NAMES,
    tables.launches.c.number.label("launch"),
    *(tables.launches.c[name] for name in ("valid", "temperature_c")),
)
SAMPLE_COLUMNS = (*(column.name for column in _LAUNCH), "iteration", "latency_ms", "start_s")


@dataclass(frozen=True)
class RowFilter:
    keys: Collection[CaseKey]  # as `series.keys` has them
    run_id: int | None = None  # without it, all runs but the confirmations
    since: datetime | None = None


def result_columns(store: Store) -> tuple[str, ...]:
    """The fixed columns, then one for each metric, then `label_NAME` for each label of any run."""
    with store.reading() as connection:
        names = {name for labels in connection.scalars(select(_RUNS.labels)) for name in labels}
    labels = (f"label_{name}" for name in sorted(names))
    return tuple(dict.fromkeys((*_FIRST_COLUMNS, *METRICS, *labels)))


def results(store: Store, wanted: RowFilter, columns: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    """A row of these columns for each result, by run."""
    services, names = devices.services(store), [column.name for column in _RESULT]
    traits = {
        key: {
            **{"phone": info.model, "chip": info.chip, "android": info.android},
            "tags": ",".join(services[key].tags),
        }
        for key, info in devices.known(store).items()
    }
    for values in _rows(store, wanted, select(*_RESULT).select_from(tables.results)):
        row = dict(zip(names, values, strict=True))
        labels = row["labels"]
        row |= traits[row["device_id"]] | {f"label_{name}": labels[name] for name in labels}
        row["labels"] = ",".join(f"{name}={value}" for name, value in labels.items())
        row |= _figures(json.loads(row["metrics"] or "{}"), json.loads(row["verdicts"] or "{}"))
        yield tuple(map(row.get, columns))


def _figures(metrics: dict[str, float], verdicts: dict[str, Any]) -> dict[str, Any]:
    """The metrics, and the columns in which the first release gave some of them."""
    released = {
        column: in_released_unit(name, metrics.get(name))
        for name, (column, _) in RELEASED_UNITS.items()
    }
    latency = Comparison(verdicts[LATENCY]) if LATENCY in verdicts else None
    return {**metrics, **released, "speed": latency and Speed.of(latency).verdict}


def samples(store: Store, wanted: RowFilter) -> Iterator[tuple[Any, ...]]:
    """Rows of SAMPLE_COLUMNS: every timed iteration, also of launches that were left out."""
    launches = tables.launches.c
    query = select(*_LAUNCH, launches.samples_ns).join_from(tables.results, tables.launches)
    query = query.where(launches.kind.in_(TIMED_KINDS))
    for *launch, content in _rows(store, wanted, query, launches.number):
        for iteration, (time_ns, start_ns) in enumerate(zip_longest(*unpack(content))):
            yield (*launch, iteration, time_ns / 1e6, None if start_ns is None else start_ns / 1e9)


def _rows(
    store: Store, wanted: RowFilter, query: Select[Any], *order: Any
) -> Iterator[tuple[Any, ...]]:
    query = (
        query.add_columns(_RESULTS.case_id)
        .join(tables.runs, _RUNS.id == _RESULTS.run_id)
        .join(tables.cases, _CASES.id == _RESULTS.case_id)
        .join(tables.devices, tables.devices.c.id == _CASES.device)
        .where(_RUNS.kind != "confirm" if wanted.run_id is None else _RUNS.id == wanted.run_id)
        .order_by(_RESULTS.run_id, _RESULTS.id, *order)
    )
    if wanted.since:
        query = query.where(_RESULTS.measured_at >= wanted.since)
    with store.reading() as connection:
        members = series.members(connection)
        case_ids = {case_id for key in wanted.keys for case_id in members[key]}
        for row in connection.execute(query.execution_options(yield_per=_BATCH_ROWS)):
            if row[-1] in case_ids:
                yield row[:-1]
