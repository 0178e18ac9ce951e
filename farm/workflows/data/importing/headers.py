"""Finds a CSV file's header, and gives its columns the names by which farm knows them."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from itertools import islice

from farm.records.cases import CaseKey
from farm.records.errors import UsageError, nearest
from farm.records.metrics import METRICS
from farm.workflows.data.importing.cells import BadCell

REQUIRED = ("date", "model", "device", "delegate", "latency_ms")
# These columns name a row's series and its state, as `farm export` writes them.
NAMING = (*(one.name for one in fields(CaseKey)), "status", "accuracy", "run_kind")
KNOWN = tuple(dict.fromkeys((*REQUIRED, "commit", *NAMING)))
# A latency may be mapped in another unit. These are the milliseconds in each.
LATENCY_UNITS = {"latency_ms": 1.0, "latency_s": 1e3, "latency_us": 1e-3, "latency_ns": 1e-6}

_EXPORT_START = "date,model,device,delegate,latency_ms,commit,signature,inputs,"
_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_HEADER_CHARACTERS = 10_000
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_MISSING_HINTS = {
    "date": "date|time|day|when",
    "model": "model|net|graph",
    "device": "device|phone|serial",
    "delegate": "delegate|backend|accel",
    "latency_ms": "latency|p50|median|mean|avg|_ms$",
}


@dataclass(frozen=True)
class ImportOptions:
    """What the user says of the files, where they cannot tell by themselves."""

    date_order: str | None = None
    decimal: str | None = None
    given: Mapping[str, str] = field(default_factory=dict)  # values for columns that a file lacks
    columns: Mapping[str, str] = field(default_factory=dict)  # the file's column for each of ours
    statuses: Mapping[str, str] = field(default_factory=dict)  # our status for each of the file's


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    written: list[str]  # the cells as the file has them
    names: list[str]  # the same in farm's words, where it has any
    latency_unit_ms: float = 1.0
    is_untouched_export: bool = False  # so that spaces around a name are part of it


def lines(text: str) -> Iterator[str]:
    return (match[0] for match in _LINE.finditer(text))


def plain(cell: str) -> str:
    """A column's name without its letter case and punctuation, so `Latency (ms)` is latency_ms."""
    name = "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", cell).casefold()))
    name = name.replace("μs", "us")
    return "latency_ms" if name in ("latencyms", "latency_in_ms") else name


def find(text: str, options: ImportOptions, least_known: int) -> Header | None:
    """The line near the top that names the most of the expected columns, and then the most of any.

    It must name `least_known` of those that are expected.
    """
    expected = {*REQUIRED, *map(plain, options.columns.values())}

    def score(header: Header) -> tuple[int, int]:
        return len(expected.intersection(header.names)), sum(map(_is_word, header.names))

    candidates = (
        _header(number, separator, line[:_HEADER_CHARACTERS])
        for number, line in enumerate(islice(lines(text), _TITLE_LINES), 1)
        for separator in _SEPARATORS
    )
    best = max(candidates, key=score, default=None)
    if best is None or score(best)[0] < least_known or score(best)[1] < 2:
        return None
    return best


def _header(number: int, separator: str, line: str) -> Header:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    written = [cell.strip() for cell in cells]
    is_export = line.startswith(_EXPORT_START)
    return Header(number, separator, written, list(map(plain, written)), 1.0, is_export)


def _is_word(name: str) -> bool:
    return name[:1].isalpha()


def mapped(header: Header, options: ImportOptions) -> Header:
    """The header with the user's `columns` renamed. Raises BadCell if a needed one is missing."""
    renamed, unit_ms = {}, 1.0
    for ours, theirs in options.columns.items():
        if plain(theirs) not in header.names:
            raise BadCell(header.line, f"there is no column {theirs!r}. {_listed(header)}")
        if ours in LATENCY_UNITS:
            _check_unit(ours, theirs)
            ours, unit_ms = "latency_ms", LATENCY_UNITS[ours]
        renamed[plain(theirs)] = ours
    # A column that only happens to have one of our names gives way to the one that is mapped.
    ignored = {name: f"ignored_{name}" for name in renamed.values()}
    names = [(ignored | renamed).get(name, name) for name in header.names]
    header = replace(header, names=names, latency_unit_ms=unit_ms)
    if missing := [name for name in REQUIRED if name not in (*names, *options.given)]:
        example = " ".join(f"--column {name}={_likely(header, name)}" for name in missing)
        raise BadCell(
            header.line,
            f"there is no column {', '.join(missing)}. {_listed(header)} "
            f"Say which is which, as in {example}.",
        )
    for name in KNOWN:
        if names.count(name) > 1:
            raise BadCell(header.line, f"two columns are named {name}. Remove or rename one.")
    return header


def checked_columns(pairs: list[tuple[str, str]]) -> dict[str, str]:
    """The user's `--column OURS=THEIRS` options. Raises UsageError for a name that is not ours."""
    known = list(dict.fromkeys((*KNOWN, *LATENCY_UNITS, *METRICS)))
    columns = {plain(ours): theirs for ours, theirs in pairs}
    for ours, theirs in columns.items():
        if ours not in known:
            turned = f"Write --column {theirs}={ours}."
            advice = turned if plain(theirs) in known else nearest(ours, known)
            raise UsageError(f"--column {ours}={theirs}: farm has no column {ours!r}. {advice}")
    distinct = min(len(columns), len(set(map(plain, columns.values()))))
    if distinct < len(pairs) or len(columns.keys() & LATENCY_UNITS) > 1:
        raise UsageError("--column maps one column twice. Keep one of the two.")
    return columns


def _check_unit(ours: str, theirs: str) -> None:
    stated = f"latency_{plain(theirs).rpartition('_')[2]}"
    if stated in LATENCY_UNITS and stated != ours:
        raise UsageError(
            f"--column {ours}={theirs}: that column seems to have another unit. "
            f"Write --column {stated}={theirs}."
        )


def _listed(header: Header) -> str:
    return f"The file's columns are {', '.join(filter(None, header.written))}."


def _likely(header: Header, name: str) -> str:
    """The column that may be meant by one of ours, as an example for the user."""
    free = (one for one in header.names if one not in KNOWN)
    return next((one for one in free if re.search(_MISSING_HINTS[name], one)), "COLUMN")
