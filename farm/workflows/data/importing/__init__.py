"""`farm import`: earlier history from CSV files and saved benchmark logs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from farm.records.cases import CaseKey
from farm.records.errors import UsageError
from farm.records.results import Result
from farm.reports import units
from farm.store import Store, imports
from farm.workflows.data.importing import cells, csv_files, logs
from farm.workflows.data.importing.cells import BadCell
from farm.workflows.data.importing.csv_files import Sheet, Spelling

MAX_BYTES = 1 << 30
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # all that spreadsheets and consoles save as
_IDENTITY = ["case", "time_s", "commit"]
_UNKNOWN_DEVICE = "unknown"


@dataclass(frozen=True)
class Imported:
    added: int
    present: int  # before, or twice in the files
    series: int
    logged: Sequence[Result]  # what the logs among the files said
    notes: Sequence[str] = ()


def import_files(db: str | None, paths: Sequence[Path], spelling: Spelling) -> Imported:
    """All files or none. Raises UsageError, with the file and line, before anything is stored."""
    details: list[Result] = []
    sheets = [_read(path, spelling, details) for path in paths]
    keys, given = _joined(sheets)
    rows = _without_repeats(given, paths)
    with Store.open(db) as store, imports.importing(store, keys) as target:
        rows = _new(rows, target.present(rows.time_s.min(), rows.time_s.max()), paths)
        if len(rows):
            target.add(rows, details)
    notes = list(_notes(keys, sum(sheet.left_out for sheet in sheets)))
    return Imported(len(rows), len(given) - len(rows), given.case.nunique(), details, notes)


def _notes(keys: Sequence[CaseKey], left_out: int) -> Iterator[str]:
    if left_out:
        yield f"Left out: {units.count(left_out, 'row')} of checks, or of cases that did not run."
    for noun in ("model", "device", "delegate"):
        spellings = defaultdict(set)
        for key in keys:
            spellings[getattr(key, noun).casefold()].add(getattr(key, noun))
        for first, second, *_ in (sorted(names) for names in spellings.values() if len(names) > 1):
            yield f"The {noun}s {first!r} and {second!r} differ only in letter case, and are two."


def _read(path: Path, spelling: Spelling, details: list[Result]) -> Sheet:
    text = _text(path)
    try:
        head = csv_files.header(text)
        if head is None and logs.is_log(text[: logs.MAX_BYTES]):
            return _log(text, path, spelling, details)
        if head is None:
            raise UsageError(
                f"{path} is neither a benchmark_model log nor a CSV file whose header has "
                f"{', '.join(csv_files.REQUIRED)}. Save it as CSV with those columns."
            )
        sheet = csv_files.read(text, head, spelling)
    except BadCell as error:
        raise UsageError(f"{path}, {error} Nothing was imported.") from None
    if sheet.rows.empty:
        raise UsageError(f"{path} has a header, but no result of a series below it.")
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


def _log(text: str, path: Path, spelling: Spelling, details: list[Result]) -> Sheet:
    given = spelling.given
    found = logs.results(
        text,
        path,
        model=given.get("model"),
        device=given.get("device", _UNKNOWN_DEVICE),
        delegate=given.get("delegate"),
    )
    time_s = int(path.stat().st_mtime)
    if "date" in given:
        time_s = int(cells.dates([(given["date"], 1)], spelling.date_order)[0].timestamp())
    rows = {
        "line": 0,
        "case": range(len(found)),
        "time_s": time_s,
        "commit": pd.Series([given.get("commit", "")] * len(found), dtype=object),
        "status": [result.status for result in found],
        "latency_ms": np.array([result.latency_ms for result in found], float),
        "detail": range(len(details), len(details) + len(found)),
    }
    details += found
    return Sheet([result.key for result in found], pd.DataFrame(rows))


def _joined(sheets: Sequence[Sheet]) -> tuple[list[CaseKey], pd.DataFrame]:
    """With one index for each key, and the index of each row's file."""
    places: dict[CaseKey, int] = {}
    parts = []
    for number, sheet in enumerate(sheets):
        own = np.array([places.setdefault(key, len(places)) for key in sheet.keys])
        parts.append(sheet.rows.assign(case=own[sheet.rows.case], file=number))
    return list(places), pd.concat(parts, ignore_index=True)


def _without_repeats(rows: pd.DataFrame, paths: Sequence[Path]) -> pd.DataFrame:
    rows = rows.drop_duplicates([*_IDENTITY, "status", "latency_ms"])
    # Logs are dated by their files, so two may well share a moment.
    tabled = rows[rows.detail < 0]
    for _, second in tabled[tabled.duplicated(_IDENTITY)].head(1).iterrows():
        first = tabled[(tabled[_IDENTITY] == second[_IDENTITY]).all(axis=1)].iloc[0]
        raise _ambiguous(second, paths, f"{paths[first.file]}, line {first.line}", first.latency_ms)
    return rows


def _new(rows: pd.DataFrame, present: pd.DataFrame, paths: Sequence[Path]) -> pd.DataFrame:
    if present.empty:
        return rows
    both = rows.reset_index().merge(present, on=_IDENTITY, suffixes=("", "_stored"))
    same = np.isclose(both.latency_ms, both.latency_ms_stored, rtol=1e-6, atol=0, equal_nan=True)
    known = both["index"][same]
    for _, row in both[~both["index"].isin(known) & (both.detail < 0)].head(1).iterrows():
        raise _ambiguous(row, paths, "the database", row.latency_ms_stored)
    return rows[~rows.index.isin(known)]


def _ambiguous(row: "pd.Series[Any]", paths: Sequence[Path], other: str, ms: float) -> UsageError:
    return UsageError(
        f"{paths[row.file]}, line {row.line}: it has {row.latency_ms:g} ms where {other} has "
        f"{ms:g} ms for the same date, model, device and delegate. Delete one, or tell them apart "
        "by a time of day or a commit. Nothing was imported."
    )
