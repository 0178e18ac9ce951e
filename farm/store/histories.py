"""The recent history of each case of a run, for the reports, which show thousands at once."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import func, select

from farm.records.cases import CaseKey
from farm.records.runs import Run
from farm.records.series import STATES, Series
from farm.store import runs, series, tables
from farm.store.database import Store

_BATCH_CASES = 600
_HASH_DIGITS = 8
_results = tables.results.c
_SETUP = (
    func.substr(_results.model_sha256, 1, _HASH_DIGITS),
    func.substr(_results.runtime_sha256, 1, _HASH_DIGITS),
    _results.runtime_name,
    _results.build,
)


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


class Histories:
    """The nightly and imported results of each of `keys`, up to the run `own`.

    Each has at most `length`, from the last `length` nights, whose runs `window` has by id. A
    thread reads them ahead, in order.
    """

    def __init__(self, store: Store, own: Run, keys: Iterable[CaseKey], length: int) -> None:
        self._store, self._length = store, length
        self.window = {run.id: run for run in window(store, own, length)}
        self._imports_began_s = np.zeros(max(self.window, default=0) + 1, np.int64)
        for run in self.window.values():
            self._imports_began_s[run.id] = (
                run.started_at.timestamp() if run.kind == "import" else 0
            )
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
        """One history for each group of case ids."""
        shown = series.MEASURED & series.among(_results.run_id, list(self.window))
        with self._store.reading() as connection:
            found = series.of_cases(connection, groups, shown, _SETUP, self._length)
        return [self._history(*one) for one in found]

    def _history(self, past: Series, setups: Sequence[NDArray[Any]]) -> History:
        began_s = self._imports_began_s[past.run_id]
        begins = np.ones(len(past.state), bool)
        begins[1:] = np.any([column[1:] != column[:-1] for column in setups], axis=0)
        return History(
            past.result_id,
            past.run_id,
            np.where(began_s, past.time_s - began_s, 0),
            past.metrics,
            {at: STATES[past.state[at]] for at in past.state.nonzero()[0].tolist()},
            {at: Setup(*(one[at] for one in setups)) for at in begins.nonzero()[0].tolist()},
        )


def window(store: Store, own: Run, nights: int) -> list[Run]:
    """The runs that feed series, of the last `nights` days that have one, up to `own`.

    Only its suite's days are counted if those reach back further, as a weekly suite's do.
    """
    columns = tables.runs.c
    fed = columns.kind.in_(series.KINDS) & (columns.started_at <= own.started_at)
    alike = fed & ((columns.suite == own.suite) | (columns.kind == "import"))
    day = func.date(columns.started_at).label("day")
    query = select(day).distinct().order_by(day.desc()).limit(nights)
    with store.reading() as connection:
        days = [*chain(*(connection.scalars(query.where(some)) for some in (fed, alike)))]
    if not days:
        return []
    first = datetime.fromisoformat(str(min(days))).replace(tzinfo=UTC)
    return runs.where(store, fed & (columns.started_at >= first))
