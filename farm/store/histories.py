"""The recent history of each case of a run, for the reports, which show thousands at once."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import func

from farm.records.cases import CaseKey
from farm.records.results import Result
from farm.records.runs import Run
from farm.records.series import STATES, Series
from farm.store import series, tables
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


class Histories:
    """The nightly and imported results of each of `heads`, up to their run, `own`.

    Each has at most `length`, from the last `length` nights. A thread reads them ahead, in order.
    """

    def __init__(
        self, store: Store, own: Run, heads: Sequence[Result], runs: Mapping[int, Run], length: int
    ) -> None:
        """`runs` has every run so far, by id, and `window` gets those that are read."""
        self._store, self._length = store, length
        self.window = _window(own, runs.values(), length)
        self._imports_began_s = np.zeros(max(runs) + 1, np.int64)
        for run in self.window:
            self._imports_began_s[run.id] = (
                run.started_at.timestamp() if run.kind == "import" else 0
            )
        with store.reading() as connection:
            self._heirs = series.heirs(connection)
            members = series.members(connection)
        keys = dict.fromkeys(series.inherited(head.key, self._heirs) for head in heads)
        self._places = {key: divmod(at, _BATCH_CASES) for at, key in enumerate(keys)}
        groups = [members[key] for key in keys]
        self._pool = ThreadPoolExecutor(1)
        self._batches = [
            self._pool.submit(self._read, groups[at : at + _BATCH_CASES])
            for at in range(0, len(groups), _BATCH_CASES)
        ]

    def of(self, key: CaseKey) -> History:
        batch, at = self._places[series.inherited(key, self._heirs)]
        return self._batches[batch].result()[at]

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _read(self, groups: Sequence[Sequence[int]]) -> list[History]:
        """One history for each group of case ids."""
        shown = series.MEASURED & series.among(_results.run_id, [run.id for run in self.window])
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


def _window(own: Run, runs: Iterable[Run], nights: int) -> list[Run]:
    """The runs that feed series, of the last `nights` days that have one, up to `own`.

    Only its suite's days are counted if those reach back further, as a weekly suite's do.
    """
    fed = [one for one in runs if one.kind in series.KINDS and one.started_at <= own.started_at]
    alike = [one for one in fed if one.suite == own.suite or one.kind == "import"]
    days = (sorted({one.started_at.date() for one in some})[-nights:] for some in (fed, alike))
    first_day = min(chain(*days), default=date.max)
    return [one for one in fed if one.started_at.date() >= first_day]
