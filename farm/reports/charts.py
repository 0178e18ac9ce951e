"""The numbers behind a case's charts, in the compact form that `reports/js/` draws."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from farm.records.incidents import Change
from farm.records.launches import OperatorTime
from farm.records.runs import Run
from farm.reports import units
from farm.store.overview import Series, Spread
from farm.timing.changes import steps

_OPERATOR_TYPES = 10
_SLOWEST_OPERATORS = 3
_HASH_DIGITS = 8
_SAME_STEP_NIGHTS = 2


def times_s(series: Series, runs: Mapping[int, Run]) -> list[int]:
    """A measured result stands at its run's start, so that the cases of one night line up."""
    return [
        int(imported or runs[run].started_at.timestamp())
        for run, imported in zip(series.run, series.imported_at_s, strict=True)
    ]


def history(series: Series, times: Sequence[int], changes: Sequence[Change]) -> dict[str, Any]:
    """`trouble` and `events` name a point by its index."""
    events = [
        *_updates("model", series.model_sha256, ()),
        *_updates("runtime", series.runtime_sha256, series.runtime_name),
        *_updates("system", series.build, series.build),
        *_changes(series, times, changes),
    ]
    return {
        "times": times,
        "runs": series.run,
        "latency": _scaled(series.latency_ms, 1),
        "load": _scaled(series.load_ms, 1),
        "memory": _scaled(series.peak_memory_bytes, 1e6),
        "trouble": {index: word for index, word in enumerate(series.trouble) if word},
        "events": sorted(events),
    }


def place(change: Change, times: Sequence[int]) -> int:
    """The index of the first point after the step; -1 if that is not among `times`.

    A change is dated by its result, which is later than the start of that result's run.
    """
    return bisect_right(times, change.date.timestamp()) - 1


def launches(spreads: Iterable[Spread]) -> list[list[Any]]:
    """For each: the median, the four quantiles, iterations, temperature, why it was discarded."""
    return [
        [
            *map(_short, (one.latency_ms, *one.quantiles_ms)),
            one.iterations,
            _finite(one.temperature_c),
            one.discarded,
        ]
        for one in spreads
    ]


def profile(now: Sequence[OperatorTime], before: Sequence[OperatorTime]) -> dict[str, Any]:
    """By operator type, since indices shift when a model is edited. Times are in milliseconds."""
    totals, earlier = _by_type(now), _by_type(before)
    names = sorted(
        totals.keys() | earlier.keys(),
        key=lambda name: (-max(totals.get(name, 0), earlier.get(name, 0)), name),
    )
    groups = {name: [name] for name in names[:_OPERATOR_TYPES]}
    if rest := names[_OPERATOR_TYPES:]:
        groups[units.count(len(rest), "other type")] = rest

    def total_ms(times_ns: Mapping[str, float], members: list[str]) -> float | None:
        return _short(sum([times_ns.get(name, 0) for name in members]) / 1e6) if times_ns else None

    slowest = sorted(now, key=lambda operator: -operator.time_ns)[:_SLOWEST_OPERATORS]
    return {
        "types": [
            [name, total_ms(totals, of), total_ms(earlier, of)] for name, of in groups.items()
        ],
        "slowest": [[one.index, one.type, _short(one.time_ns / 1e6)] for one in slowest],
    }


def _by_type(operators: Iterable[OperatorTime]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for operator in operators:
        totals[operator.type] = totals.get(operator.type, 0) + operator.time_ns
    return totals


def _updates(kind: str, values: Sequence[str], names: Sequence[str]) -> list[tuple[int, str, str]]:
    """Where a value differs from the last one known. Imported results have none."""
    if len(set(values)) < 2:
        return []
    known = [index for index, value in enumerate(values) if value]
    found = []
    for last, index in pairwise(known):
        if values[last] != values[index]:
            named = bool(names) and names[last] != names[index]
            old, new = (names[at] if named else values[at][:_HASH_DIGITS] for at in (last, index))
            found.append((index, kind, f"{old} → {new}"))
    return found


def _changes(
    series: Series, times: Sequence[int], tracked: Sequence[Change]
) -> list[tuple[int, str, str]]:
    """Those of incidents, and any other step in latency that `farm changes` would list."""
    found, explained = [], []
    for change in tracked:
        if (index := place(change, times)) >= 0:
            size = (
                "" if change.change_percent is None else f" {units.change(change.change_percent)}"
            )
            sure = "confirmed" if change.confirmed else "not confirmed"
            found.append((index, "change", f"{change.kind}{size}, {sure}"))
            explained += [index] * (change.kind == "latency")
    sound = [None if bad else ms for ms, bad in zip(series.latency_ms, series.trouble, strict=True)]
    for step in steps(np.array(sound, float)):
        if all(abs(step.index - index) > _SAME_STEP_NIGHTS for index in explained):
            text = f"latency {units.change(step.change_percent)}, not confirmed"
            found.append((step.index, "change", text))
    return found


def _scaled(values: Sequence[float | None], per_unit: float) -> dict[str, Any] | None:
    """Whole multiples of a `step`, which take a third of the room of floats."""
    usable = [value for value in values if value and 0 < value < math.inf]
    if not usable:
        return None
    step = 10.0 ** math.floor(math.log10(min(usable) / 200))
    steps = [round(value / step) if value and 0 < value < math.inf else None for value in values]
    return {"step": step / per_unit, "values": steps}


def _short(value: float) -> float | None:
    return _finite(float(f"{value:.4g}"))


def _finite(value: float | None) -> float | None:
    """JSON has no NaN and no infinity."""
    return value if value is not None and math.isfinite(value) else None
