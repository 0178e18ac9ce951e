"""A CSV file of earlier history, as a table of checked values."""

import csv
import json
import math
import re
import unicodedata
from array import array
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import islice
from operator import itemgetter
from typing import Any, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from farm.records.cases import CaseKey
from farm.records.delegates import BUILT_IN
from farm.records.errors import UsageError, nearest
from farm.records.metrics import LATENCY, METRICS, RELEASED_UNITS
from farm.records.runs import RunKind
from farm.records.series import STATES
from farm.store.series import KINDS
from farm.workflows.data.importing import cells as importing_cells
from farm.workflows.data.importing import headers
from farm.workflows.data.importing.cells import BadCell
from farm.workflows.data.importing.headers import Header, ImportOptions

_RUN_KINDS = {"": "nightly"} | {kind: kind for kind in get_args(RunKind)}
_OUR_STATUSES = (*STATES, "not-run")
_TIMED = ("ok", "fallback", "undisclosed", "mismatch")
_STATUSES = (
    {status: status for status in _OUR_STATUSES}
    | dict.fromkeys(("", "pass", "passed", "success", "succeeded", "done", "completed"), "ok")
    | dict.fromkeys(("crash", "error", "fail", "failed", "failure"), "crashed")
    | {"timed-out": "timeout", "skipped": "not-run"}
)
# `farm export` puts one more ' before text that a spreadsheet could take for a formula.
_GUARD = re.compile(r"^'(?='*\s*[=+@-])")


@dataclass(frozen=True)
class Sheet:
    """The rows of one file.

    `rows` has the columns line, case (an index into `keys`), time_s, commit, status, latency_ms,
    metrics (the others, as JSON) and source. The last tells apart the results in an export, and
    is -1 in other CSV files.
    """

    keys: list[CaseKey]
    rows: pd.DataFrame
    left_out: int = 0  # rows of cases that did not run, or of runs that feed no series


def checked_statuses(pairs: list[tuple[str, str]]) -> dict[str, str]:
    """The user's `--status THEIRS=OURS` options. Raises UsageError for an unknown status."""
    for theirs, ours in pairs:
        if not ours or _word(ours) not in _STATUSES:
            advice = nearest(ours, _OUR_STATUSES)
            raise UsageError(f"--status {theirs}={ours}: farm has no status {ours!r}. {advice}")
    return {_word(theirs): _STATUSES[_word(ours)] for theirs, ours in pairs}


def read(text: str, header: Header, options: ImportOptions) -> Sheet:
    """The rows below the header. Raises BadCell for the first thing that is wrong."""
    header = headers.mapped(header, options)
    is_export = {"result", "run", "run_kind"} <= {*header.names}
    # Another program's file may have one of these names by chance, unless the user mapped it.
    ours = {*header.names} if is_export else {*options.columns}
    naming = [n for n in headers.NAMING if n in header.names and (n != "scope" or n in ours)]
    names = _Column(header, naming)
    date, latency, commit = (_Column(header, [name]) for name in ("date", "latency_ms", "commit"))
    source = _Column(header, ["result"] if is_export else [])
    others = {metric: (_Column(header, [name]), scale) for metric, name, scale in _metrics(ours)}
    columns = [date, latency, commit, *(column for column, _ in others.values())]
    if is_export:
        columns.append(source)
    statuses = _STATUSES | dict(options.statuses)
    described: list[tuple[CaseKey, str]] = []
    lines, left_out = array("q"), 0
    for line, cells in _rows(text, header):
        if (code := names.code(cells, line)) == len(described):
            named = dict(zip(naming, names.cleaned(cells), strict=False))
            described.append(_described({**options.given, **named}, statuses, line))
        # A row that is left out need have neither a date nor a latency.
        if not described[code][1]:
            left_out += 1
            continue
        lines.append(line)
        names.codes.append(code)
        for column in columns:
            column.codes.append(column.code(cells, line))
    days = importing_cells.dates(
        [(text or options.given.get("date", ""), line) for text, line in date.texts()],
        options.date_order,
    )
    commits = [text or options.given.get("commit", "") for text, _ in commit.texts()]
    # Only the rows that should have a latency are read, since the others may hold "n/a" or 0.
    states = names.spread([status for _, status in described], object)
    timed = set(np.array(latency.codes, int)[np.isin(states, _TIMED)])
    texts = [(text if at in timed else "", line) for at, (text, line) in enumerate(latency.texts())]
    values = importing_cells.numbers(
        texts, header.separator, options.decimal, header.latency_unit_ms
    )
    rows = pd.DataFrame(
        {
            "line": np.array(lines, int),
            "case": np.array(names.codes, int),
            "time_s": date.spread([int(day.timestamp()) for day in days]),
            "commit": commit.spread(commits, object),
            "status": states,
            "latency_ms": latency.spread(values, float),
            "metrics": _as_json(others, header.separator, options.decimal) if others else None,
            "source": np.array(source.codes, int) if is_export else -1,
        }
    )
    rows.loc[~rows.status.isin(_TIMED), "latency_ms"] = np.nan
    for line in rows.line[rows.latency_ms.isna() & (rows.status == "ok")].head(1):
        raise BadCell(line, "latency_ms is empty. Fill it in, or delete the row.")
    return Sheet([key for key, _ in described], rows, left_out)


class _Column:
    """Cells as codes into their distinct values, so that each is parsed and kept only once."""

    def __init__(self, header: Header, names: Sequence[str]) -> None:
        # Each row has an empty last cell, which stands for a column that the file lacks.
        self._places = [header.names.index(one) if one in header.names else -1 for one in names]
        self._pick = itemgetter(*self._places or [-1])
        self._is_exact = header.is_untouched_export
        self._known: dict[Any, int] = {}
        self._first_lines: list[int] = []
        self.codes = array("q")

    def code(self, cells: list[str], line: int) -> int:
        code = self._known.setdefault(self._pick(cells), len(self._first_lines))
        if code == len(self._first_lines):
            self._first_lines.append(line)
        return code

    def cleaned(self, cells: list[str]) -> list[str]:
        return [self._clean(cells[place]) for place in self._places]

    def texts(self) -> list[tuple[str, int]]:
        """The distinct cells of a single column, each with the line on which it first stands."""
        return list(zip(map(self._clean, self._known), self._first_lines, strict=True))

    def spread(self, values: Sequence[object], dtype: type = int) -> NDArray[Any]:
        """One value for each row, given one for each distinct cell."""
        return np.take(np.array(values, dtype), np.array(self.codes, int))

    def _clean(self, cell: str) -> str:
        if self._is_exact:
            return _GUARD.sub("", cell)
        return unicodedata.normalize("NFC", _GUARD.sub("", cell.strip()).strip())


def _metrics(columns: Collection[str]) -> Iterator[tuple[str, str, float]]:
    """Each metric besides latency that has a column, with the column and its cells' scale."""
    for metric in METRICS:
        released, unit = RELEASED_UNITS.get(metric, ("", 1))
        if metric in columns and metric != LATENCY:
            yield metric, metric, 1
        elif released and released in columns:
            yield metric, released, 1 / unit


def _as_json(
    columns: Mapping[str, tuple[_Column, float]], separator: str, decimal: str | None
) -> list[str | None]:
    """For each row, the metrics in these columns as the store has them, or None without any."""
    values = [
        column.spread(
            importing_cells.numbers(column.texts(), separator, decimal, scale, name), float
        )
        for name, (column, scale) in columns.items()
    ]
    rows = (
        {name: value for name, value in zip(columns, row, strict=True) if not math.isnan(value)}
        for row in map(np.ndarray.tolist, np.column_stack(values))
    )
    return [json.dumps(row, separators=(",", ":")) if row else None for row in rows]


def _rows(text: str, header: Header) -> Iterator[tuple[int, list[str]]]:
    """The rows with their lines, apart from empty ones and repeated headers.

    Each has one cell more than the header.
    """
    body = islice(headers.lines(text), header.line, None)
    reader = csv.reader(body, delimiter=header.separator, skipinitialspace=True, strict=True)
    width, latency_at = len(header.names), header.names.index("latency_ms")
    title = header.written[latency_at][:7].lower()
    named = max(at for at, name in enumerate(header.names, 1) if name)
    least = max(at for at, name in enumerate(header.names, 1) if name in headers.REQUIRED)
    line = header.line + 1
    try:
        for cells in reader:
            is_header = len(cells) > latency_at and cells[latency_at].strip()[:7].lower() == title
            if "".join(cells).strip() and not is_header:
                if len(cells) < least or (len(cells) > named and "".join(cells[named:]).strip()):
                    raise BadCell(
                        line,
                        f"the header has {named} cells, and this row {len(cells)}. Quote a cell "
                        f"that holds {header.separator!r}, and delete a row that is no result.",
                    )
                yield line, cells + [""] * (max(width - len(cells), 0) + 1)
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise BadCell(line, f"{error}. Look for a quote that is not closed.") from None


def _described(
    cells: Mapping[str, str], statuses: Mapping[str, str], line: int
) -> tuple[CaseKey, str]:
    """A row's case and state. The state is empty if the row belongs in no series."""
    for name in ("model", "device", "delegate"):
        if not cells[name]:
            raise BadCell(line, f"{name} is empty. Fill it in, or delete the row.")
    names = {one.name: cells[one.name] for one in fields(CaseKey) if cells.get(one.name)}
    if names["delegate"].lower() in BUILT_IN:
        names["delegate"] = names["delegate"].lower()
    kind, status = cells.get("run_kind", ""), cells.get("status", "")
    if _word(kind) not in _RUN_KINDS:
        known = ", ".join(get_args(RunKind))
        raise BadCell(line, f"run_kind is {kind!r}. Write one of {known}, or rename the column.")
    if _word(status) not in statuses:
        raise BadCell(
            line,
            f"status is {status!r}. Say what it means, as in --status {_word(status)}=crashed. "
            f"The statuses are {', '.join(_OUR_STATUSES)}.",
        )
    state = statuses[_word(status)]
    if _RUN_KINDS[_word(kind)] not in KINDS or state == "not-run":
        state = ""
    elif _word(cells.get("accuracy", "")) == "mismatch":
        state = "mismatch"
    return CaseKey(**names), state


def _word(text: str) -> str:
    return re.sub(r"[\s_]+", "-", text.strip().lower())
