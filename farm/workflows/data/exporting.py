"""`farm export`: stored results or samples as CSV or JSON."""

import csv
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from farm.store import Store, devices, exports, runs, series
from farm.workflows.history.listing import Selection

# A spreadsheet takes a cell that starts with one of these for a formula, even in quotes.
_FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[str]
    rows: Iterable[tuple[Any, ...]]


def table(
    store: Store,
    selection: Selection = Selection(),
    run_id: int | None = None,
    since: datetime | None = None,
    samples: bool = False,
) -> Table:
    """The table to export. Its rows are read as they are used, so the store must stay open."""
    if run_id is not None:
        runs.get(store, run_id)
    wanted = exports.RowFilter(
        selection.of(series.keys(store), devices.known(store)), run_id, since
    )
    if samples:
        return Table("samples", exports.SAMPLE_COLUMNS, exports.samples(store, wanted))
    columns = exports.result_columns(store)
    return Table("results", columns, exports.results(store, wanted, columns))


class _Lines:
    """A file whose `write`, and so csv's `writerow`, returns the line."""

    def write(self, line: str) -> str:
        return line


def as_csv(content: Table) -> Iterator[str]:
    # Quotes keep a name with a semicolon whole, where a spreadsheet splits at those too.
    writer = csv.writer(_Lines(), quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    yield csv.writer(_Lines(), lineterminator="\n").writerow(content.columns)
    for row in content.rows:
        yield writer.writerow([_harmless(_plain(value)) for value in row])


def as_json(content: Table) -> Iterator[str]:
    yield f'{{"{content.name}": ['
    for index, row in enumerate(content.rows):
        record = dict(zip(content.columns, map(_plain, row), strict=True))
        record["signature"] = record["signature"] or None
        yield f"{',' if index else ''}\n{json.dumps(record)}"
    yield "\n]}\n"


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _harmless(value: object) -> object:
    """Text that starts like a formula gets a ' in front, also if it already has one."""
    risky = isinstance(value, str) and value.lstrip("'").lstrip().startswith(_FORMULA_STARTS)
    return f"'{value}" if risky else value
