"""A CSV file of earlier history, as a table of checked values."""

import csv
import re
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import islice
from operator import itemgetter
from typing import Any, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from farm.records.cases import CaseKey
from farm.records.delegates import BUILT_IN
from farm.records.runs import RunKind
from farm.records.series import STATES
from farm.store.series import KINDS
from farm.workflows.data.importing import cells as importing_cells
from farm.workflows.data.importing.cells import BadCell

REQUIRED = ("date", "model", "device", "delegate", "latency_ms")
# All but `commit` are there so that what `farm export` wrote comes back as the same series.
_NAMES = (*(one.name for one in fields(CaseKey)), "status", "accuracy", "run_kind")
_RUN_KINDS = {"": "nightly"} | {kind: kind for kind in get_args(RunKind)}
_STATUSES = (
    {state: state for state in (*STATES, "not-run")}
    | dict.fromkeys(("", "pass", "passed", "success", "succeeded", "done", "completed"), "ok")
    | dict.fromkeys(("crash", "error", "fail", "failed", "failure"), "crashed")
    | {"timed-out": "timeout", "skipped": "not-run"}
)
_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_GUARDED = re.compile(r"^'(?=[=+@-])")  # as `farm export` keeps a name from being a formula


@dataclass(frozen=True)
class Spelling:
    """What the user says of a file where it cannot tell by itself."""

    date_order: str | None = None
    decimal: str | None = None
    given: Mapping[str, str] = field(default_factory=dict)  # for columns that it lacks


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]


@dataclass(frozen=True)
class Sheet:
    """`rows` has line, case (an index into `keys`), time_s, commit, status and latency_ms."""

    keys: list[CaseKey]
    rows: pd.DataFrame
    left_out: int = 0  # rows of cases that did not run, or of runs that feed no series


def header(text: str) -> Header | None:
    """The line near the top that names most of the columns, if one names at least two."""
    candidates = [
        Header(number, separator, [_name(cell) for cell in line[:10_000].split(separator)])
        for number, line in enumerate(islice(_lines(text), _TITLE_LINES), 1)
        for separator in _SEPARATORS
    ]
    best = max(candidates, key=lambda one: len({*one.names} & {*REQUIRED}), default=None)
    if best is None or len({*best.names} & {*REQUIRED}) < 2:
        return None
    line = next(islice(_lines(text), best.line - 1, None))[:10_000]
    cells = next(csv.reader([line], delimiter=best.separator, skipinitialspace=True))
    return Header(best.line, best.separator, [_name(cell) for cell in cells])


def _name(cell: str) -> str:
    name = "_".join(re.findall(r"[a-z0-9]+", cell.lower()))
    return "latency_ms" if name in ("latencyms", "latency_in_ms") else name


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in _LINE.finditer(text))


def read(text: str, head: Header, spelling: Spelling) -> Sheet:
    """Raises BadCell for the first thing that is wrong."""
    _check_header(head, spelling)
    present = [name for name in _NAMES if name in head.names]
    date, latency, commit, names = (
        _Column(head, wanted) for wanted in (["date"], ["latency_ms"], ["commit"], present)
    )
    numbers = array("q")
    for line, cells in _rows(text, head):
        numbers.append(line)
        for column in (date, latency, commit, names):
            column.add(cells, line)
    described = [
        _described({**spelling.given, **dict(zip(present, cells, strict=False))}, line)
        for cells, line in names.distinct()
    ]
    days = importing_cells.dates(
        [(text or spelling.given.get("date", ""), line) for text, line in date.texts()],
        spelling.date_order,
    )
    rows = pd.DataFrame(
        {
            "line": np.array(numbers),
            "case": names.spread(range(len(described))),
            "time_s": date.spread([int(day.timestamp()) for day in days]),
            "commit": commit.spread(
                [text or spelling.given.get("commit", "") for text, _ in commit.texts()], object
            ),
            "status": names.spread([status for _, status in described], object),
            "latency_ms": latency.spread(
                importing_cells.numbers(latency.texts(), head.separator, spelling.decimal), float
            ),
        }
    )
    for line in rows.line[rows.latency_ms.isna() & (rows.status == "ok")].head(1):
        raise BadCell(line, "latency_ms is empty. Fill it in, or delete the row.")
    return Sheet(
        [key for key, _ in described], rows[rows.status != ""], int((rows.status == "").sum())
    )


class _Column:
    """Cells as codes into their distinct values, so that each is parsed and kept only once."""

    def __init__(self, head: Header, names: Sequence[str]) -> None:
        # Each row has an empty last cell, which stands for a column that the file lacks.
        places = [head.names.index(name) if name in head.names else -1 for name in names]
        self._pick = itemgetter(*places or [-1])
        self._codes = array("q")
        self._known: dict[Any, int] = {}
        self._first_lines: list[int] = []

    def add(self, cells: list[str], line: int) -> None:
        code = self._known.setdefault(self._pick(cells), len(self._first_lines))
        if code == len(self._first_lines):
            self._first_lines.append(line)
        self._codes.append(code)

    def distinct(self) -> Iterator[tuple[list[str], int]]:
        """Each with the line on which it first stands."""
        for cells, line in zip(self._known, self._first_lines, strict=True):
            yield [_text(cell) for cell in ([cells] if isinstance(cells, str) else cells)], line

    def texts(self) -> list[tuple[str, int]]:
        return [(cells[0], line) for cells, line in self.distinct()]

    def spread(self, values: Sequence[object], dtype: type = int) -> NDArray[Any]:
        """From one value for each distinct cell to one for each row."""
        return np.take(np.array(values, dtype), np.array(self._codes, int))


def _text(cell: str) -> str:
    return _GUARDED.sub("", cell.strip())


def _check_header(head: Header, spelling: Spelling) -> None:
    if missing := [name for name in REQUIRED if name not in (*head.names, *spelling.given)]:
        raise BadCell(
            head.line,
            f"there is no column {', '.join(missing)}; it has {', '.join(head.names)}. "
            f"The columns are {', '.join(REQUIRED)} and, if you like, commit.",
        )
    for name in ("date", "latency_ms", "commit", *_NAMES):
        if head.names.count(name) > 1:
            raise BadCell(head.line, f"two columns are named {name}. Remove or rename one.")


def _rows(text: str, head: Header) -> Iterator[tuple[int, list[str]]]:
    """Each with one cell more than the header has, and without empty rows and repeated headers."""
    body = islice(_lines(text), head.line, None)
    reader = csv.reader(body, delimiter=head.separator, skipinitialspace=True, strict=True)
    width, latency_at = len(head.names), head.names.index("latency_ms")
    named = max(at for at, name in enumerate(head.names, 1) if name)
    least = max(at for at, name in enumerate(head.names, 1) if name in REQUIRED)
    line = head.line + 1
    try:
        for cells in reader:
            if "".join(cells).strip() and not _is_header(cells, latency_at):
                if len(cells) < least or (len(cells) > named and "".join(cells[named:]).strip()):
                    raise BadCell(
                        line,
                        f"the header has {named} cells, and this row {len(cells)}. Quote a cell "
                        f"that holds {head.separator!r}, and delete a row that is no result.",
                    )
                yield line, cells + [""] * (max(width - len(cells), 0) + 1)
            line = head.line + reader.line_num + 1
    except csv.Error as error:
        raise BadCell(line, f"{error}. Look for a quote that is not closed.") from None


def _is_header(cells: list[str], latency_at: int) -> bool:
    return len(cells) > latency_at and cells[latency_at][:7].lower() == "latency"


def _described(cells: Mapping[str, str], line: int) -> tuple[CaseKey, str]:
    """A row's case and state. The state is empty if the row belongs in no series."""
    for name in ("model", "device", "delegate"):
        if not cells[name]:
            raise BadCell(line, f"{name} is empty. Fill it in, or delete the row.")
    names = {one.name: cells[one.name] for one in fields(CaseKey) if cells.get(one.name)}
    if names["delegate"].lower() in BUILT_IN:
        names["delegate"] = names["delegate"].lower()
    kind = _word(cells, "run_kind", _RUN_KINDS, line)
    status = _word(cells, "status", _STATUSES, line)
    if kind not in KINDS or status == "not-run":
        return CaseKey(**names), ""
    return CaseKey(**names), "mismatch" if cells.get(
        "accuracy", ""
    ).lower() == "mismatch" else status


def _word(cells: Mapping[str, str], column: str, meanings: Mapping[str, str], line: int) -> str:
    text = cells.get(column, "")
    if (word := re.sub("[ _]+", "-", text.lower())) in meanings:
        return meanings[word]
    raise BadCell(
        line,
        f"{column} is {text!r}. Write one of {', '.join(dict.fromkeys(meanings.values()))}, or "
        "rename the column to have it ignored.",
    )
