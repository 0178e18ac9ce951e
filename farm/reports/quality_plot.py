"""The positions in a comparison's plot of quality against latency, in percent of its area."""

import math
from dataclasses import dataclass

from farm.records.metrics import Metric
from farm.records.results import Result
from farm.reports.candidates import Choice

_LABEL_WIDTH, _LABEL_HEIGHT = 22, 6  # about what a point's name takes up


@dataclass(frozen=True)
class PlotPoint:
    result: Result
    x: float
    y: float  # from the top
    x_ends: tuple[float, float]
    y_ends: tuple[float, float]
    label_y: float


@dataclass(frozen=True)
class QualityPlot:
    quality: Metric
    time: Metric
    points: list[PlotPoint]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    limit_y: float | None  # beyond it, a candidate loses more than is allowed


def of(choice: Choice) -> QualityPlot | None:
    """None if no quality was measured."""
    quality, time = next((m for m in choice.columns if m.scored), None), choice.time_metric
    shown = [r for r in choice.results if quality and {quality.name, time.name} <= r.metrics.keys()]
    if not (quality and shown):
        return None
    times, scores = ([_ends(result, m) for result in shown] for m in (time, quality))
    limits = [
        _limit(quality, result.assessment.baseline[quality.name], found.threshold)
        for result in shown
        if (found := result.assessment.comparisons.get(quality.name)) and found.threshold
    ][:1]
    x_marks = _marks(0, 1.05 * max(ends[0] for ends in times))
    lowest, highest = min(*limits, *map(min, scores), 99), max([*limits, *map(max, scores)])
    ceiling = 100 if quality.in_points else math.inf
    y_marks = _marks(max(lowest - 0.5, 0), min(highest + 0.5, ceiling))

    def x(value: float) -> float:
        return round(min(100 * value / x_marks[-1], 100), 2)

    def y(value: float) -> float:
        return round(100 * (y_marks[-1] - value) / (y_marks[-1] - y_marks[0]), 2)

    points: list[PlotPoint] = []
    for result, at, score in sorted(zip(shown, times, scores, strict=True), key=lambda p: -p[2][0]):
        near = (p.label_y + _LABEL_HEIGHT for p in points if abs(p.x - x(at[0])) < _LABEL_WIDTH)
        ends = (x(at[1]), x(at[2])), (y(score[2]), y(score[1]))
        points.append(PlotPoint(result, x(at[0]), y(score[0]), *ends, max([y(score[0]), *near])))
    return QualityPlot(
        quality,
        time,
        points,
        [(x(mark), f"{mark:g}") for mark in x_marks],
        [(y(mark), f"{mark:g}") for mark in y_marks],
        y(max(limits[0], 0)) if limits else None,
    )


def _limit(metric: Metric, baseline: float, threshold: float) -> float:
    change = -threshold if metric.higher_is_better else threshold
    return baseline + change if metric.in_points else baseline * (1 + change / 100)


def _ends(result: Result, metric: Metric) -> tuple[float, float, float]:
    """The value, and the low and the high end of its interval."""
    found = result.metrics[metric.name]
    if found.low is None or found.high is None:
        return found.value, found.value, found.value
    return found.value, found.low, found.high


def _marks(low: float, high: float) -> list[float]:
    """About five round numbers that enclose the range."""
    least = max(high - low, 1e-6) / 5
    power = 10 ** math.floor(math.log10(least))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    first = math.floor(low / step)
    return [at * step for at in range(first, max(math.ceil(high / step), first + 1) + 1)]
