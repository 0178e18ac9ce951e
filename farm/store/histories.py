"""The recent history of each case of a run, for the reports, which show thousands at once."""

import gc
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import chain, count, groupby, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Select, case, literal, select

from farm.records import children
from farm.records.cases import CaseKey
from farm.records.errors import StoreError
from farm.records.metrics import LATENCY, METRICS
from farm.records.runs import Run
from farm.records.series import STATES
from farm.store import runs, series, tables
from farm.store.database import Store

_BATCH_CASES = 600
_BATCH_ROWS = 1000
_BATCH_TIMEOUT_S = 600
_HASH_DIGITS = 8
_CLOCK_SKEW = timedelta(days=1)  # between a worker and the machine that started the run
_results = tables.results.c
_SETUP = ("model_sha256", "runtime_sha256", "runtime_name", "build")


class Setup(NamedTuple):
    """What a result was measured with. An imported one has none of it."""

    model: str  # the start of its hash
    runtime: str  # likewise
    runtime_name: str
    build: str


@dataclass(slots=True)
class History:
    """A case's results by column, oldest first. The last two go by a result's index."""

    results: NDArray[np.int64]
    runs: NDArray[np.int64]
    late_s: NDArray[np.int64]  # an imported result's time after its run's start; else 0
    metrics: dict[str, NDArray[np.float64]]  # NaN where a result has no value
    trouble: dict[int, str]  # `mismatch`, or a status but `ok`
    setups: dict[int, Setup]  # wherever one begins

    @property
    def measured(self) -> list[str]:
        """The metrics that any of its results has."""
        return [name for name, values in self.metrics.items() if not np.isnan(values).all()]


class _Request(NamedTuple):
    groups: Sequence[Sequence[int]]  # the ids of the cases that make up each history
    window: Sequence[Run]


class _Rows(NamedTuple):
    """The results of some histories, one history after another."""

    edges: list[int]  # where each begins, and where the last one ends
    table: NDArray[np.int64]  # ids, runs, `late_s`, indices of STATES and indices of `setups`
    metrics: dict[str, NDArray[np.float64]]
    setups: list[Setup]


class Histories:
    """The nightly and imported results of each of `keys`, up to the run `own`.

    Each has at most `length`, from the last `length` nights, whose runs `window` has by id. A
    thread reads them ahead, in order.
    """

    def __init__(self, store: Store, own: Run, keys: Iterable[CaseKey], length: int) -> None:
        self._store, self._length = store, length
        self.window = {run.id: run for run in window(store, own, length)}
        with store.reading() as connection:
            self.heirs = series.heirs(connection)
            members = series.members(connection)
        wanted = dict.fromkeys(series.inherited(key, self.heirs) for key in keys)
        self._places = {key: divmod(at, _BATCH_CASES) for at, key in enumerate(wanted)}
        groups = [members[key] for key in wanted]
        self._pool = ThreadPoolExecutor(1)
        self._batches = [
            self._pool.submit(self._read, groups[at : at + _BATCH_CASES])
            for at in range(0, len(groups), _BATCH_CASES)
        ]

    def of(self, key: CaseKey) -> History:
        batch, at = self._places[series.inherited(key, self.heirs)]
        return self._batches[batch].result()[at]

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _read(self, groups: Sequence[Sequence[int]]) -> list[History]:
        request, file = _Request(groups, list(self.window.values())), self._store.file
        if file and len(self._places) > _BATCH_CASES:
            # SQLite's driver needs the interpreter's lock for every row, so only another process
            # can read while this one draws the pages.
            try:
                rows = children.call(__name__, "_read_file", (file, request), _BATCH_TIMEOUT_S)
            except children.ChildFailed as error:
                raise StoreError(f"The histories could not be read: {error}") from None
        else:
            rows = _read_rows(self._store, request)
        spans = (slice(max(start, end - self._length), end) for start, end in pairwise(rows.edges))
        return [_history(rows, span) for span in spans]


def _read_file(argument: tuple[Path, _Request]) -> _Rows:
    file, request = argument
    gc.disable()  # This process ends too soon to need it.
    with Store(str(file)) as store:
        return _read_rows(store, request)


def _read_rows(store: Store, request: _Request) -> _Rows:
    groups, window = request
    starts_s = np.zeros(max((run.id for run in window), default=0) + 1, np.int64)
    for run in window:
        starts_s[run.id] = run.started_at.timestamp()
    setups: defaultdict[tuple[str, ...], int] = defaultdict(count().__next__)
    numbers, figures = [np.zeros((6, 0), np.int64)], []
    with store.reading() as connection:
        answer = connection.execute(_query(connection, list(chain(*groups)), window))
        # The driver's own rows take half the time of SQLAlchemy's, and a few at a time less.
        while answer.cursor and (rows := answer.cursor.fetchmany(_BATCH_ROWS)):
            columns = list(zip(*rows, strict=True))
            setup_codes = [*map(setups.__getitem__, zip(*columns[7:], strict=True))]
            numbers.append(np.array([*columns[:5], setup_codes], np.int64))
            figures.append(series.metric_columns(*columns[5:7]))
        answer.close()
    case_ids, ids, run_ids, imported_s, states, codes = np.concatenate(numbers, axis=1)
    owners = np.zeros(max(chain(*groups)) + 1, np.int64)
    for owner, group in enumerate(groups):
        owners[list(group)] = owner
    late_s = np.where(imported_s, imported_s - starts_s[run_ids], 0)
    order = np.lexsort((ids, starts_s[run_ids] + late_s, owners[case_ids]))
    return _Rows(
        owners[case_ids[order]].searchsorted(np.arange(len(groups) + 1)).tolist(),
        np.array([ids, run_ids, late_s, states, codes]).take(order, axis=1),
        {name: column[order] for name, column in _joined(figures).items()},
        [Setup(a[:_HASH_DIGITS], b[:_HASH_DIGITS], c, d) for a, b, c, d in setups],
    )


def _query(
    connection: Connection, case_ids: Sequence[int], window: Sequence[Run]
) -> Select[*tuple[Any, ...]]:
    imports = [run.id for run in window if run.kind == "import"]
    imported = series.among(_results.run_id, imports)
    first = min((run.started_at for run in window), default=datetime.now(UTC))
    return select(
        *(_results.case_id, _results.id, _results.run_id),
        case((imported, series.time_s(connection)), else_=0) if imports else literal(0),
        *(series.STATE, _results[LATENCY], _results.metrics),
        *(_results[name] for name in _SETUP),
    ).where(
        series.among(_results.case_id, case_ids),
        series.among(_results.run_id, [run.id for run in window]),
        series.MEASURED,
        _results.measured_at >= first - _CLOCK_SKEW,  # This lets the index skip older results.
    )


def _joined(parts: Sequence[dict[str, NDArray[np.float64]]]) -> dict[str, NDArray[np.float64]]:
    """Each metric's values from all parts, with NaN for a part that lacks it."""
    names = [name for name in METRICS if any(name in part for part in parts)]
    return {
        name: np.concatenate([part.get(name, np.nan * part[LATENCY]) for part in parts])
        for name in names
    } or {LATENCY: np.zeros(0)}


def _history(rows: _Rows, span: slice) -> History:
    ids, run_ids, late_s, states, codes = rows.table[:, span]
    begins = (codes[1:] != codes[:-1]).nonzero()[0] + 1
    return History(
        ids,
        run_ids,
        late_s,
        {name: column[span] for name, column in rows.metrics.items()},
        {at: STATES[states[at]] for at in states.nonzero()[0].tolist()},
        {at: rows.setups[codes.item(at)] for at in ([0, *begins.tolist()] if len(codes) else ())},
    )


def window(store: Store, own: Run, nights: int) -> list[Run]:
    """The runs that feed series, of the last `nights` days that have one, up to `own`.

    Only its suite's days are counted if those reach back further, as a weekly suite's do.
    """
    columns = tables.runs.c
    fed = columns.kind.in_(series.KINDS) & (columns.started_at <= own.started_at)
    alike = fed & ((columns.suite == own.suite) | (columns.kind == "import"))
    query = select(columns.started_at).order_by(columns.started_at.desc())
    days: list[date] = []
    with store.reading() as connection:
        for condition in (fed, alike):
            with connection.scalars(query.where(condition)) as starts:
                days += (day for day, _ in islice(groupby(starts, datetime.date), nights))
    if not days:
        return []
    first = datetime.combine(min(days), time(), UTC)
    return runs.where(store, fed & (columns.started_at >= first))
