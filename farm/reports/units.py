"""Numbers as people read them: about three significant digits, and always a unit."""

import math
from bisect import bisect
from datetime import UTC, datetime

from farm.records.metrics import Estimate, Metric

MISSING = "–"
_POWERS = (0.01, 0.1, 1, 10, 100)
_FORMATS = (".5f", ".4f", ".3f", ".2f", ".1f", ",.0f")  # below each power, and above all


def number(value: float | None) -> str:
    if value is None:
        return MISSING
    size = abs(value)
    if 1e-3 <= size < 1e7:
        return format(value, _FORMATS[bisect(_POWERS, size)])
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    return f"{value:.3g}"


def duration(milliseconds: float | None) -> str:
    """Always in milliseconds, so that a column of them can be compared at a glance."""
    return MISSING if milliseconds is None else f"{number(milliseconds)} ms"


def size(count_bytes: float | None) -> str:
    return MISSING if count_bytes is None else f"{number(count_bytes / 1e6)} MB"


def share(fraction: float | None) -> str:
    """Whole percents, except that only all is 100% and only nothing is 0%."""
    if fraction is None or not math.isfinite(fraction):
        return MISSING
    if 0 < fraction < 0.01:
        return "<1%"
    return ">99%" if 0.99 < fraction < 1 else f"{fraction:.0%}"


def change(percent: float | None) -> str:
    if percent is None or math.isnan(percent):
        return MISSING
    return f"{percent:+,.1f}%".replace("-", "−").replace("inf", "∞")


def figure(metric: Metric, value: float | None) -> str:
    """A value of a metric, with its unit."""
    if value is None:
        return MISSING
    return f"{value:.4g}%" if metric.in_points else f"{number(value)} {metric.unit}"


def metric_change(metric: Metric, size: float | None) -> str:
    """A change as `Metric.change` gives it."""
    return change(size).replace("%", " points") if metric.in_points else change(size)


def change_with_interval(
    metric: Metric, size: float | None, low: float | None, high: float | None
) -> str:
    """The word `points` is said only once."""
    if low is None or low == high:
        return metric_change(metric, size)
    ends = " to ".join(metric_change(metric, end).removesuffix(" points") for end in (low, high))
    return f"{metric_change(metric, size)} ({ends})"


def count(amount: int, noun: str, plural: str = "") -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def moment(when: datetime | None) -> str:
    return MISSING if when is None else f"{when.astimezone(UTC).isoformat(' ')[:16]} UTC"


def day(when: datetime) -> str:
    return f"{when.astimezone(UTC):%Y-%m-%d}"


def interval(found: Estimate, unit: str = "ms") -> str:
    if found.low is None or found.high is None:
        return "no interval"
    return f"{number(found.low)}–{number(found.high)} {unit}"


def versus(value: float | None, baseline: float | None) -> str:
    return change(100 * (value / baseline - 1)) if value and baseline else MISSING
