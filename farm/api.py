"""The Python API: run a suite, and read what is stored as pandas DataFrames.

`db` is an SQLite file or a postgresql:// URL; the default is FARM_DB, or else .farm/farm.db.
Bad input raises `farm.UsageError`, and any other failure of the farm `farm.FarmError`.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from farm.records.cases import CaseKey
from farm.records.errors import FarmError, UsageError
from farm.records.incidents import Change, Incident
from farm.reports.candidates import in_json
from farm.store import Store, runs
from farm.store import devices as stored_devices
from farm.suite import Overrides, load, scopes
from farm.workflows.compare import candidates, run_comparison
from farm.workflows.data import exporting
from farm.workflows.history import listing
from farm.workflows.history.listing import Selection
from farm.workflows.run.nightly import Request, run_suite

__all__ = [
    "FarmError",
    "FinishedRun",
    "UsageError",
    "changes",
    "compare",
    "devices",
    "results",
    "run",
    "samples",
]

Location = str | os.PathLike[str]
Names = str | Iterable[str]

_DEVICE_COLUMNS = [
    *("device", "device_id", "phone", "chip", "android", "tags", "platform", "build", "host"),
    *("simulated", "service", "reason", "last_contact"),
]
_CHANGE_COLUMNS = [
    *(one.name for one in fields(CaseKey)),
    "device_id",
    *(one.name for one in fields(Change) if one.name != "key"),
    "time",
    "metric",
]


@dataclass(frozen=True)
class FinishedRun:
    id: int
    exit_code: int  # as `farm run` would end
    verdict: str
    incidents: tuple[Incident, ...]
    _db: str = field(repr=False)  # its URL may hold a password
    recommendations: tuple[dict[str, Any], ...] = ()  # as in the JSON of `farm compare`

    @cached_property
    def results(self) -> pd.DataFrame:
        return results(self._db, run=self.id)

    @cached_property
    def samples(self) -> pd.DataFrame:
        return samples(self._db, run=self.id)


def run(
    *paths: Location | Iterable[Location],
    devices: Names = (),
    delegates: Names = (),
    runtimes: Names = (),
    launches: int | None = None,
    iterations: int | None = None,
    dataset: Location | None = None,
    settings: Names = (),
    commit: str | None = None,
    labels: Mapping[str, str] | None = None,
    strict: bool = False,
    history: bool = True,
    sustain: str | float | None = None,
    rate: float | None = None,
    db: Location | None = None,
) -> FinishedRun:
    """`farm run` on a suite, or on models and folders. A finding raises nothing."""
    overrides = Overrides(
        devices=_tuple(devices),
        delegates=_tuple(delegates),
        runtimes=_tuple(runtimes),
        launches=launches,
        iterations=iterations,
        settings=_tuple(settings),
        dataset=os.fspath(dataset) if dataset else None,
        sustain=sustain,
        rate=rate,
    )
    given = _paths(paths)
    suite = load(given, overrides)
    origins = scopes.of(suite, given, overrides)
    request = Request(commit, dict(labels or {}), strict, history=history, scopes=origins)
    return _finished(run_suite(suite, _url(db), request), db)


def compare(
    *paths: Location | Iterable[Location],
    dataset: Location | None = None,
    max_loss: float | None = None,
    devices: Names = (),
    delegates: Names = (),
    runtimes: Names = (),
    launches: int | None = None,
    iterations: int | None = None,
    settings: Names = (),
    db: Location | None = None,
) -> FinishedRun:
    """`farm compare` on models, or on a suite. The first model is the baseline."""
    if not (given := _paths(paths)):
        raise UsageError("There is nothing to compare. Name the models, or a suite.")
    if max_loss is not None and not 0 <= max_loss <= 100:
        raise UsageError(f"`max_loss` is {max_loss}. Give points from 0 to 100.")
    overrides = Overrides(
        devices=_tuple(devices),
        delegates=_tuple(delegates),
        runtimes=_tuple(runtimes),
        launches=launches,
        iterations=iterations,
        settings=_tuple(settings),
        dataset=os.fspath(dataset) if dataset else None,
    )
    suite = candidates.load(given, overrides)
    return _finished(run_comparison(suite, _url(db), max_loss=max_loss), db)


def _paths(paths: Iterable[Location | Iterable[Location]]) -> list[Path]:
    groups = ([one] if isinstance(one, str | os.PathLike) else one for one in paths)
    return [Path(path) for group in groups for path in group]


def _finished(run_id: int, db: Location | None) -> FinishedRun:
    with Store.open(_url(db)) as store:
        outcome = runs.outcome(store, run_id, profiles=False)
        place = str(store.path or _url(db))
    return FinishedRun(
        run_id, *outcome.verdict, outcome.incidents, place, tuple(in_json(outcome)[1])
    )


def results(
    db: Location | None = None,
    *,
    run: int | None = None,
    models: Names = (),
    devices: Names = (),
    delegates: Names = (),
) -> pd.DataFrame:
    """One row for each result, with the columns of `farm export`."""
    return _frame(db, _selection(models, devices, delegates), run, samples=False)


def samples(
    db: Location | None = None,
    *,
    run: int | None = None,
    models: Names = (),
    devices: Names = (),
    delegates: Names = (),
) -> pd.DataFrame:
    """One row for each timed iteration. Those of a launch that was left out are not `valid`."""
    return _frame(db, _selection(models, devices, delegates), run, samples=True)


def changes(
    db: Location | None = None, *, models: Names = (), devices: Names = (), delegates: Names = ()
) -> pd.DataFrame:
    """One row for each of the `changes` of `farm changes --json`."""
    with Store.open(_url(db), create=False) as store:
        found = listing.list_changes(store, _selection(models, devices, delegates))
    rows = [found.row(change) for change in found.changes]
    return pd.DataFrame(rows, columns=_CHANGE_COLUMNS)


def devices(db: Location | None = None) -> pd.DataFrame:
    """One row for each device that the database knows. It has the export's names for its traits."""
    with Store.open(_url(db), create=False) as store:
        infos, services = stored_devices.known(store), stored_devices.services(store)
    rows = [
        (
            *(info.serial, info.id, info.model, info.chip, info.android, ",".join(info.tags)),
            *(info.platform, info.build, info.host, info.simulated),
            *(services[info.id].state, services[info.id].reason, services[info.id].last_contact),
        )
        for info in infos.values()
    ]
    return pd.DataFrame(rows, columns=_DEVICE_COLUMNS)


def _frame(
    db: Location | None, selection: Selection, run: int | None, samples: bool
) -> pd.DataFrame:
    if run is not None and not isinstance(run, Integral):
        raise UsageError(f"`run` is {run!r}. Give one run's number, or leave it out for all.")
    with Store.open(_url(db), create=False) as store:
        table = exporting.table(store, selection, run and int(run), samples=samples)
        return pd.DataFrame.from_records(list(table.rows), columns=list(table.columns))


def _selection(*names: Names) -> Selection:
    return Selection(*map(_tuple, names))


def _tuple(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def _url(db: Location | None) -> str | None:
    return os.fspath(db) if db else os.environ.get("FARM_DB")
