"""`farm import`: earlier history from CSV files, saved benchmark logs and in-app benchmarks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from farm.records.cases import CaseKey
from farm.records.errors import UsageError
from farm.records.results import Result
from farm.records.suites import Suite
from farm.reports import units
from farm.store import Store, devices, imports, series
from farm.store.imports import Import
from farm.workflows.data.importing import (
    app_results,
    cells,
    csv_files,
    headers,
    logs,
    microbenchmarks,
)
from farm.workflows.data.importing.app_results import AppVerdict
from farm.workflows.data.importing.cells import BadCell
from farm.workflows.data.importing.csv_files import Sheet
from farm.workflows.data.importing.headers import ImportOptions
from farm.workflows.data.importing.microbenchmarks import AppResult
from farm.workflows.data.importing.names import Spellings

MAX_BYTES = 1 << 30
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # all that spreadsheets and consoles save as
_IDENTITY = ["case", "time_s", "commit"]
_UNKNOWN_DEVICE = "unknown"


@dataclass(frozen=True)
class Imported:
    added: int
    present: int  # in the database already, or twice in the files
    series: int
    logged: Sequence[Result]  # those of logs and of in-app benchmarks, which are shown one by one
    notes: Sequence[str] = ()
    in_app: AppVerdict | None = None


@dataclass
class _Details:
    """What the files hold beyond their rows. A row's `detail` is an index into `results`."""

    results: list[Result] = field(default_factory=list)
    in_app: dict[int, AppResult] = field(default_factory=dict)  # by that index
    notes: list[str] = field(default_factory=list)
    has_csv: bool = False


def import_files(
    db: str | None, paths: Sequence[Path], options: ImportOptions, suite: Suite | None = None
) -> Imported:
    """Imports all the files or none, and holds in-app results to the budgets of `suite`.

    Raises UsageError, which names the file and the line.
    """
    details = _Details()
    sheets = [_read(path, options, details) for path in paths]
    if suite and not details.in_app:
        raise UsageError(
            "--suite applies to a benchmarkData.json, and none is given. Leave it out."
        )
    if (options.columns or options.statuses) and not details.has_csv:
        raise UsageError("--column and --status apply to CSV, and none is given. Leave them out.")
    # A first pass finds the faults of the files themselves before a database is made.
    _without_repeats(_joined(sheets, Spellings())[1], paths)
    with Store.open(db) as store:
        serials = [info.serial for info in devices.known(store).values()]
        keys, given = _joined(sheets, Spellings(series.keys(store), serials))
        app_results.add_devices(store, list(details.in_app.values()))
        with imports.importing(store, keys) as target:
            given = given if "date" in options.given else _dated_as_before(given, details, target)
            rows = _without_repeats(given, paths)
            if len(rows):
                rows = _new(rows, target.present(rows.time_s.min(), rows.time_s.max()), paths)
            if len(rows):
                target.add(rows, details.results)
            stored = _stored_in_app(given, details, target)
        verdict = app_results.conclude(store, list(stored.values()), suite) if stored else None
    judged = dict(zip(stored, verdict.results if verdict else (), strict=True))
    shown = [judged.get(index, result) for index, result in enumerate(details.results)]
    notes = [*details.notes, *_notes(keys, sum(sheet.left_out for sheet in sheets))]
    return Imported(len(rows), len(given) - len(rows), given.case.nunique(), shown, notes, verdict)


def _dated_as_before(rows: pd.DataFrame, details: _Details, target: Import) -> pd.DataFrame:
    """In-app results are dated by their files, so a copy gets the date of its earlier import."""
    for row in rows[rows.detail.isin(details.in_app)].to_dict("records"):
        if found := target.find(row["case"], row["latency_ms"], row["commit"], None):
            rows.loc[rows.detail == row["detail"], "time_s"] = found[2]
    return rows


def _stored_in_app(rows: pd.DataFrame, details: _Details, target: Import) -> dict[int, AppResult]:
    """The in-app results with the ids that they have in the store, by their `detail`."""
    stored = {}
    for row in rows[rows.detail.isin(details.in_app)].to_dict("records"):
        if found := target.find(row["case"], row["latency_ms"], row["commit"], row["time_s"]):
            one, moment = details.in_app[row["detail"]], datetime.fromtimestamp(found[2], UTC)
            result = replace(one.result, id=found[0], run=found[1], measured_at=moment)
            stored[row["detail"]] = AppResult(
                result, replace(one.launch, started_at=moment), one.device
            )
    return stored


def _notes(keys: Sequence[CaseKey], left_out: int) -> Iterator[str]:
    if left_out:
        yield f"Left out: {units.count(left_out, 'row')} of checks, or of cases that did not run."
    for noun in ("model", "device", "delegate"):
        spellings = defaultdict(set)
        for key in keys:
            spellings[getattr(key, noun).casefold()].add(getattr(key, noun))
        for first, second, *_ in (sorted(names) for names in spellings.values() if len(names) > 1):
            yield f"The {noun}s {first!r} and {second!r} differ only in letter case, and are two."


def _read(path: Path, options: ImportOptions, details: _Details) -> Sheet:
    text = _text(path)
    try:
        if microbenchmarks.is_json(text):
            return _in_app(text, path, options, details)
        header = headers.find(text, options, least_known=2)
        if header is None and logs.is_log(text[: logs.MAX_BYTES]):
            return _log(text, path, options, details)
        if (header := header or headers.find(text, options, least_known=0)) is None:
            raise UsageError(
                f"{path} is neither a benchmark_model log, a benchmarkData.json nor a CSV file "
                f"whose header has {', '.join(headers.REQUIRED)}. Save it as such a CSV file."
            )
        sheet = csv_files.read(text, header, options)
    except BadCell as error:
        raise UsageError(f"{path}, {error} Nothing was imported.") from None
    if sheet.rows.empty and not sheet.left_out:
        raise UsageError(f"{path} has a header, but no result below it.")
    details.has_csv = True
    return replace(sheet, rows=sheet.rows.assign(detail=-1))


def _text(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            content = b"" if (large := path.stat().st_size > MAX_BYTES) else stream.read(MAX_BYTES)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. Check the path.") from error
    if large:
        raise UsageError(f"{path} is over {MAX_BYTES >> 30} GiB, the limit for a file. Split it.")
    match = from_bytes(content, cp_isolation=_ENCODINGS, threshold=1).best()
    if match is None or "\0" in str(match):
        raise UsageError(f"{path} is not text. Save it as CSV in UTF-8; a workbook cannot be read.")
    return str(match)


def _in_app(text: str, path: Path, options: ImportOptions, details: _Details) -> Sheet:
    moment = _moment(path, options)
    found, notes = microbenchmarks.read(text, path, options, moment)
    details.notes += notes
    details.in_app |= dict(enumerate(found, len(details.results)))
    return _sheet([one.result for one in found], moment, options, details)


def _log(text: str, path: Path, options: ImportOptions, details: _Details) -> Sheet:
    given = options.given
    found = logs.results(
        text,
        path,
        model=given.get("model"),
        device=given.get("device", _UNKNOWN_DEVICE),
        delegate=given.get("delegate"),
    )
    return _sheet(found, _moment(path, options), options, details)


def _moment(path: Path, options: ImportOptions) -> datetime:
    """The date of a file that has none inside: the user's, or else when it was written."""
    if "date" in options.given:
        return cells.dates([(options.given["date"], 1)], options.date_order)[0]
    return datetime.fromtimestamp(int(path.stat().st_mtime), UTC)


def _sheet(
    found: Sequence[Result], moment: datetime, options: ImportOptions, details: _Details
) -> Sheet:
    first = len(details.results)
    rows = {
        "line": 0,
        "case": range(len(found)),
        "time_s": int(moment.timestamp()),
        "commit": pd.Series([options.given.get("commit", "")] * len(found), dtype=object),
        "status": [result.status for result in found],
        "latency_ms": np.array([result.latency_ms for result in found], float),
        "metrics": None,
        "source": range(len(found)),
        "detail": range(first, first + len(found)),
    }
    details.results += found
    return Sheet([result.key for result in found], pd.DataFrame(rows))


def _joined(sheets: Sequence[Sheet], spellings: Spellings) -> tuple[list[CaseKey], pd.DataFrame]:
    """The keys and the rows of all the sheets. A row gains the index of its file."""
    places: dict[CaseKey, int] = {}
    parts = []
    for number, sheet in enumerate(sheets):
        keys = map(spellings.usual, sheet.keys)
        own = np.array([places.setdefault(key, len(places)) for key in keys], int)
        parts.append(sheet.rows.assign(case=own[sheet.rows.case], file=number))
    return list(places), pd.concat(parts, ignore_index=True)


def _without_repeats(rows: pd.DataFrame, paths: Sequence[Path]) -> pd.DataFrame:
    """The rows that are distinct results. `twin` counts those before with the very same figures.

    Results in an export or a log are told apart by their `source`, and so may share a moment.
    """
    rows = rows.assign(twin=0)
    if len(alike := rows[rows.duplicated(_IDENTITY, keep=False)]) == 0:
        return rows
    figures = [*_IDENTITY, "status", "latency_ms"]
    distinct = alike.drop_duplicates([*figures, "file", "source"])
    twins = distinct.groupby([*_IDENTITY, "latency_ms", "file"], dropna=False).cumcount()
    distinct = distinct.assign(twin=twins).drop_duplicates([*figures, "twin"])
    unnumbered = distinct[distinct.source < 0]
    for _, second in unnumbered[unnumbered.duplicated(_IDENTITY)].head(1).iterrows():
        first = unnumbered[(unnumbered[_IDENTITY] == second[_IDENTITY]).all(axis=1)].iloc[0]
        raise _ambiguous(second, paths, f"{paths[first.file]}, line {first.line}", first.latency_ms)
    return pd.concat([rows.drop(alike.index), distinct]).sort_index()


def _new(rows: pd.DataFrame, present: pd.DataFrame, paths: Sequence[Path]) -> pd.DataFrame:
    """The rows that the database does not have yet."""
    if present.empty:
        return rows
    both = rows.reset_index().merge(present, on=_IDENTITY, suffixes=("", "_stored"))
    same = np.isclose(both.latency_ms, both.latency_ms_stored, rtol=1e-6, atol=0, equal_nan=True)
    stored = both["index"][same].value_counts().reindex(rows.index, fill_value=0)
    rows = rows[stored <= rows.twin]
    for _, row in both[both["index"].isin(rows.index) & (both.source < 0)].head(1).iterrows():
        raise _ambiguous(row, paths, "the database", row.latency_ms_stored)
    return rows


def _ambiguous(row: "pd.Series[Any]", paths: Sequence[Path], other: str, ms: float) -> UsageError:
    return UsageError(
        f"{paths[row.file]}, line {row.line}: it has {row.latency_ms:g} ms where {other} has "
        f"{ms:g} ms for the same date, model, device and delegate. Delete one, or tell them apart "
        "by a time of day or a commit. Nothing was imported."
    )
