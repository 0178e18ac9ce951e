"""Dates and numbers as spreadsheets write them.

A cell such as 01/02/2026 or 1,234 has two readings. The rest of its column decides, or the user.
"""

import math
import re
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from dateutil import parser

from farm.records.metrics import LATENCY

Cells = Sequence[tuple[str, int]]  # a column's distinct texts, each with its first line

DATE_ORDERS = ("dmy", "mdy", "ymd")

_LARGEST = 1e9
_YEARS = range(1990, 2100)
_NUMERIC_DATE = re.compile(r"(\d{1,2})([./ -]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?!\d)[.,T ]*(.*)")
_YEAR_FIRST = re.compile(r"(\d{4})[./年-] ?(\d{1,2})[./月-] ?(\d{1,2})(?!\d)[.日,T ]*(.*)")
_WEEKDAY = re.compile(r"(?i)\(?\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,)]*")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)

_NUMBER = {
    mark: re.compile(
        rf"\+?(?:\d*|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+)(?:[{mark}]\d*)?(?:e[+-]?\d+)?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}
_PLAIN = re.compile(r"\d+\.(?:\d\d?|\d{4,})", re.ASCII)


class BadCell(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


def dates(cells: Cells, order: str | None = None) -> list[datetime]:
    """The cells as moments in UTC, which is also the zone of a time that names none."""
    lines = dict(reversed(cells))
    readings = {text: _date_readings(_plain(text)) for text, _ in cells}
    viable, narrowed = {order} if order else set(DATE_ORDERS), ""
    for text, found in readings.items():
        if not found:
            raise BadCell(lines[text], f"{text!r} is not a date. Write it as 2026-01-31.")
        if not viable & found.keys():
            reason = f"--date-order {order}" if order else narrowed
            raise BadCell(
                lines[text],
                f"the date {text!r} has its day and month in another order than {reason}. "
                "Write all dates as 2026-01-31.",
            )
        if viable - found.keys():
            viable, narrowed = viable & found.keys(), f"{text!r} on line {lines[text]}"
    # Those who write dots put the day first, and with slashes a short year comes last.
    for text in readings if len(viable) > 1 else ():
        if match := _NUMERIC_DATE.match(_plain(text)):
            viable = viable & {".": {"dmy"}, "/": {"dmy", "mdy"}}.get(match[2], viable) or viable
    for text, found in readings.items():
        if len(days := {found[name] for name in viable}) > 1:
            raise BadCell(
                lines[text],
                f"the date {text!r} is ambiguous: it could be "
                f"{' or '.join(f'{day:%d %B %Y}' for day in sorted(days))}. "
                f"Add --date-order {' or '.join(sorted(viable))}.",
            )
    return [readings[text][min(viable)] for text, _ in cells]


def _plain(text: str) -> str:
    """The text without a weekday, and with the time after the date."""
    text = _WEEKDAY.sub("", " ".join(text.split())).strip()
    # dateutil takes GMT+2 for two hours west, as POSIX does and nobody else.
    text = re.sub(r"(?:GMT|UTC) ?([+-]\d[\d:]*)(?: \(.*\))?$", r"\1", text)
    return re.sub(r"(?i)^(\d\d?:\d\d[:.\d]*(?: ?[ap]m)?),? (.*)", r"\2 \1", text)


def _date_readings(text: str) -> dict[str, datetime]:
    """The moment that the text means under each order of day, month and year that fits it."""
    if match := _NUMERIC_DATE.fullmatch(text):
        a, _, b, c, clock = match.groups()
        parts = {"dmy": (c, b, a), "mdy": (c, a, b)} | ({"ymd": (a, b, c)} if len(c) == 2 else {})
        found = {name: _assembled(*three, clock) for name, three in parts.items()}
        return {name: moment for name, moment in found.items() if moment}
    match = _YEAR_FIRST.fullmatch(text)
    if not match and re.search(r"\d[./-]\d\d?[./-]\d", text):
        return {}  # dateutil would guess at its order
    moment = _assembled(*match.groups()) if match else _counted(text) or _spelled(text)
    return dict.fromkeys(DATE_ORDERS, moment) if moment else {}


def _assembled(year: str, month: str, day: str, clock: str) -> datetime | None:
    text = f"{year if len(year) == 4 else '20' + year}-{month:0>2}-{day:0>2} {clock}".strip()
    try:
        datetime.fromisoformat(text[:10])  # dateutil would swap an impossible month for the day
    except ValueError:
        return None
    try:
        return _in_range(datetime.fromisoformat(text))
    except ValueError:
        return _spelled(text)


def _counted(text: str) -> datetime | None:
    """A spreadsheet's day number, or Unix time in seconds or milliseconds."""
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        seconds = round(float(text.replace(",", ".")) * 86400)
        return _in_range(_SPREADSHEET_EPOCH + timedelta(seconds=seconds))
    if re.fullmatch(r"\d{10}(\d{3})?", text):
        return _in_range(datetime.fromtimestamp(int(text[:10]), UTC))
    return None


def _spelled(text: str) -> datetime | None:
    """A date in words, or None if a part is left out or dateutil would guess at its zone."""
    if not re.search(r"[^\W\d]{3}|\d{4}", text) or re.fullmatch(r"\d{1,7}", text):
        return None
    try:
        with warnings.catch_warnings(action="error"):
            first, second = (parser.parse(text, default=datetime(n, n, n)) for n in (1, 3))
        return _in_range(first) if first == second else None
    except (ValueError, OverflowError, Warning):
        return None


def _in_range(moment: datetime) -> datetime | None:
    if moment.year not in _YEARS:
        return None
    moment = moment.replace(microsecond=0)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def numbers(
    cells: Cells,
    separator: str,
    decimal: str | None = None,
    scale: float = 1,
    name: str = LATENCY,
) -> list[float]:
    """The values of the metric `name`, which are the cells times `scale`. Empty ones are NaN."""
    values: list[float] = []
    doubtful: dict[int, dict[str, float]] = {}
    marks: set[str] = set()  # that some cell uses as its decimal mark beyond doubt
    grouped = whole = False
    for text, line in cells:
        if not text:
            values.append(math.nan)
            continue
        found = {".": float(text)} if _PLAIN.fullmatch(text) else _number_readings(text)
        if decimal and decimal in found:
            found = {decimal: found[decimal]}
        value = next(iter(found.values()), math.nan)
        least_is_fine = value > 0 or (value == 0 and name != LATENCY)
        has_other_unit = "ms" in text.lower() and (scale != 1 or not name.endswith("_ms"))
        if not (least_is_fine and value * scale < _LARGEST) or has_other_unit:
            wanted = "of milliseconds above 0" if name == LATENCY else "of at least 0"
            raise BadCell(line, f"{name} is {text!r}. Give a number {wanted}, below 1e9.")
        if len(found) == 1:
            marks.update(found)
            grouped |= "," in text and "." in text
        elif found["."] == found[","]:
            whole = True
        else:
            doubtful[len(values)] = found
        values.append(value)
    for at, found in doubtful.items():
        text, line = cells[at]
        mark = _decimal_mark("." if "." in text else ",", separator, marks, grouped, whole)
        if mark is None:
            raise BadCell(
                line,
                f"{name} {text!r} is ambiguous: it could be {min(found.values()):g} or "
                f"{max(found.values()):g}. Add --decimal point or --decimal comma.",
            )
        values[at] = found[mark]
    return values if scale == 1 else [float(f"{value * scale:.15g}") for value in values]


def _decimal_mark(
    own: str, separator: str, marks: set[str], grouped: bool, whole: bool
) -> str | None:
    """The column's decimal mark, for a number whose `own` mark is before exactly three digits."""
    if marks:
        return min(marks) if marks == {own} or (grouped and len(marks) == 1) else None
    if own == ".":
        return "." if separator == "," or not whole else None
    # Spreadsheets separate by semicolons where the comma is the decimal mark.
    return "," if separator == ";" else None


def _number_readings(text: str) -> dict[str, float]:
    """The number that the text means under each decimal mark that fits it."""
    bare = " ".join(text.lower().removesuffix("ms").split())
    return {
        mark: float(re.sub(rf"[^\de+{mark}-]", "", bare).replace(",", "."))
        for mark, pattern in _NUMBER.items()
        if pattern.fullmatch(bare) and re.match(r"\+?[.,]?\d", bare)
    }
