"""The recent history of each case of a run, for the reports, which show thousands at once."""

import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import date
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Select,
    bindparam,
    case,
    cast,
    func,
    select,
)

from farm.records.cases import CaseKey
from farm.records.results import Result
from farm.records.runs import Run
from farm.records.series import STATES
from farm.store import series, tables
from farm.store.database import Store

_BATCH_CASES = 600
_HASH_DIGITS = 8
# Each is read as an integer, so many times its value: those are far quicker to write than floats.
_FIGURES = {"latency_ms": 1e7, "load_ms": 1e4, "peak_memory_bytes": 1}
_LARGEST = 1e18
# Between texts that the database joins. Users' text can hold any fixed separator.
_BETWEEN_FIELDS, _BETWEEN_ROWS = (f"\n{secrets.token_hex(4)}" for _ in range(2))
_results = tables.results.c


class Setup(NamedTuple):
    """What a result was measured with. An imported one has none of it."""

    model: str  # the start of its hash
    runtime: str  # likewise
    runtime_name: str
    build: str


@dataclass(slots=True)
class History:
    """A case's results by column, oldest first. The dictionaries go by a result's index."""

    results: NDArray[np.int64]
    runs: NDArray[np.int64]
    late_s: NDArray[np.int64]  # an imported result's time after its run's start; else 0
    figures: NDArray[np.float64]  # rows of latency_ms, load_ms and peak_memory_bytes; NaN for none
    trouble: dict[int, str] = field(default_factory=dict)  # `mismatch`, or a status but `ok`
    setups: dict[int, Setup] = field(default_factory=dict)  # wherever one begins


class Histories:
    """The nightly and imported results of each of `heads`, up to their run, `own`.

    Each has at most `length`, from the last `length` nights.
    They are read ahead, in that order, by a thread that the database frees from Python's lock.
    """

    def __init__(
        self, store: Store, own: Run, heads: Sequence[Result], runs: Mapping[int, Run], length: int
    ) -> None:
        """`runs` has every run so far, by id, and `window` gets those that are read."""
        self._store, self._length = store, length
        self._starts_s = np.zeros(max(runs) + 1)
        self._starts_s[list(runs)] = [run.started_at.timestamp() for run in runs.values()]
        self.window = _window(own, runs.values(), length)
        with store.reading() as connection:
            self._query = _query(connection, self.window)
            self._heirs = series.heirs(connection)
            members = series.members(connection)
        keys = dict.fromkeys(series.inherited(head.key, self._heirs) for head in heads)
        self._places = {key: divmod(at, _BATCH_CASES) for at, key in enumerate(keys)}
        kin = [members[key] for key in keys]
        self._pool = ThreadPoolExecutor(1)
        self._batches = [
            self._pool.submit(self._read, kin[at : at + _BATCH_CASES])
            for at in range(0, len(kin), _BATCH_CASES)
        ]

    def of(self, key: CaseKey) -> History:
        batch, at = self._places[series.inherited(key, self._heirs)]
        return self._batches[batch].result()[at]

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _read(self, kin: Sequence[Sequence[int]]) -> list[History]:
        """One for each group of case ids."""
        query = self._query.where(_among(_results.case_id, list(chain(*kin))))
        with self._store.reading() as connection:
            *numbers, texts = (text or "" for text in connection.execute(query).one())
        table = np.array([np.fromstring(text, np.int64, sep=" ") for text in numbers])
        setups = np.array(texts.split(_BETWEEN_ROWS) if texts else [], object)

        case_ids, ids, runs, imported_s = table[:4]
        starts_s = self._starts_s[runs]
        times_s = np.where(imported_s != 0, imported_s, starts_s)
        table[3] = times_s - starts_s
        order, edges = _arranged(kin, case_ids, np.lexsort((ids, times_s)), self._length)
        return _split(table[1:].take(order, axis=1), setups[order], edges)


def _window(own: Run, runs: Iterable[Run], nights: int) -> list[Run]:
    """The runs that feed series, of the last `nights` days that have one, up to `own`.

    Only its suite's days are counted if those reach back further, as a weekly suite's do.
    """
    fed = [one for one in runs if one.kind in series.KINDS and one.started_at <= own.started_at]
    alike = [one for one in fed if one.suite == own.suite or one.kind == "import"]
    days = (sorted({one.started_at.date() for one in some})[-nights:] for some in (fed, alike))
    first_day = min(chain(*days), default=date.max)
    return [one for one in fed if one.started_at.date() >= first_day]


def _query(connection: Connection, window: Sequence[Run]) -> Select[*tuple[Any, ...]]:
    """One row, in which each column of many cases' results is one text: far cheaper than rows."""
    imported = _among(_results.run_id, [run.id for run in window if run.kind == "import"])
    numbers = (
        *(_results.case_id, _results.id, _results.run_id),
        case((imported, series.time_s(connection)), else_=0),
        series.STATE,
        *(_whole(_results[name], scale) for name, scale in _FIGURES.items()),
    )
    setup = (
        func.substr(_results.model_sha256, 1, _HASH_DIGITS)
        .concat(_BETWEEN_FIELDS)
        .concat(func.substr(_results.runtime_sha256, 1, _HASH_DIGITS))
        .concat(_BETWEEN_FIELDS)
        .concat(_results.runtime_name)
        .concat(_BETWEEN_FIELDS)
        .concat(_results.build)
    )
    texts = (series.joined(connection, column) for column in numbers)
    query = select(*texts, func.aggregate_strings(setup, _BETWEEN_ROWS))
    return query.where(series.MEASURED, _among(_results.run_id, [run.id for run in window]))


def _among(column: ColumnElement[int], ids: Sequence[int]) -> ColumnElement[bool]:
    """There can be more ids than a statement may have parameters."""
    return column.in_(bindparam(None, ids, expanding=True, literal_execute=True))


def _whole(column: ColumnElement[Any], scale: float) -> ColumnElement[int]:
    """0 for a null, and for what an integer cannot hold."""
    return case((column < _LARGEST / scale, cast(column * scale, BigInteger)), else_=0)


def _arranged(
    kin: Sequence[Sequence[int]], case_ids: NDArray[np.int64], by_time: NDArray[np.intp], most: int
) -> tuple[NDArray[np.intp], list[int]]:
    """The indices of each group's last rows, group after group, and where each group begins."""
    owner_of = np.zeros(max(map(max, kin)) + 1, int)
    for owner, members in enumerate(kin):
        owner_of[members] = owner
    order = by_time[owner_of[case_ids[by_time]].argsort(kind="stable")]
    owners = owner_of[case_ids[order]]
    kept = owners.searchsorted(owners, "right") - np.arange(len(order)) <= most
    return order[kept], owners[kept].searchsorted(np.arange(len(kin) + 1)).tolist()


def _split(table: NDArray[np.int64], setups: NDArray[Any], edges: list[int]) -> list[History]:
    ids, runs, late_s, states = table[:4]
    figures = np.where(table[4:] > 0, table[4:], np.nan) / [[one] for one in _FIGURES.values()]
    found = [
        History(ids[start:end], runs[start:end], late_s[start:end], figures[:, start:end])
        for start, end in pairwise(edges)
    ]
    owners = np.repeat(np.arange(len(found)), np.diff(edges))
    indices = np.arange(len(ids)) - np.array(edges)[owners]

    def marked(where: NDArray[np.bool_], values: NDArray[Any]) -> Iterator[tuple[int, int, Any]]:
        return zip(*(one[where].tolist() for one in (owners, indices, values)), strict=True)

    for owner, index, state in marked(states != STATES.index("ok"), states):
        found[owner].trouble[index] = STATES[state]
    for owner, index, text in marked((indices == 0) | (setups != np.roll(setups, 1)), setups):
        found[owner].setups[index] = Setup(*text.split(_BETWEEN_FIELDS))
    return found
