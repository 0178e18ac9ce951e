"""The numbers behind a case's charts, in the compact form that `reports/js/` draws."""

import math
import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from farm.records.incidents import Change
from farm.records.runs import Run
from farm.reports import units
from farm.store.histories import History, Setup
from farm.store.overview import Profile, Spread
from farm.timing.changes import steps

Event = tuple[int, str, str]  # the index of its point, its kind, and its text

_METRICS = {"latency": 1, "load": 1, "memory": 1e6}  # a History's figures, and the units shown
_TINY, _HUGE = 1e-3, 1e12  # grains follow the figures between these, so every multiple fits 64 bits
_OPERATOR_TYPES = 10
_SLOWEST_OPERATORS = 3
_SAME_STEP_NIGHTS = 2


def history(
    past: History, metrics: dict[str, Any], tracked: Sequence[tuple[int, Change]], find_steps: bool
) -> dict[str, Any]:
    """`tracked`, and `trouble` and `events` in the answer, name a point by its index."""
    events = _updates(past.setups)
    events += [_change(at, one.kind, one.change_percent, one.confirmed) for at, one in tracked]
    if find_steps:
        events += _steps(past, [index for index, change in tracked if change.kind == "latency"])
    return {
        "runs": past.runs,
        "late": past.late_s if any(past.late_s) else (),
        **metrics,
        "trouble": past.trouble,
        "events": sorted(events),
    }


def metrics(pasts: Sequence[History]) -> list[dict[str, Any]]:
    """As whole multiples of a `grain`, which take a third of the room of floats. 0 is a gap."""
    table = np.full((len(pasts), len(_METRICS), max(len(past.runs) for past in pasts)), np.nan)
    for rows, past in zip(table, pasts, strict=True):
        rows[:, : len(past.runs)] = past.figures
    table /= [[unit] for unit in _METRICS.values()]
    least = np.fmax(np.fmin.reduce(table, axis=2, initial=_HUGE), _TINY)
    grains = 10.0 ** np.floor(np.log10(least / 200))
    multiples = np.fmax(table / grains[..., None] + 0.5, 0).astype(np.int64)
    return [
        {
            name: {"grain": grain, "values": values[: len(past.runs)]}
            for name, grain, values in zip(_METRICS, own_grains, own_multiples, strict=True)
            if any(values)
        }
        for past, own_grains, own_multiples in zip(
            pasts, grains.tolist(), multiples.tolist(), strict=True
        )
    ]


def place(change: Change, past: History, runs: Mapping[int, Run]) -> int:
    """The index of the first point after the step; -1 if that is before the history's start.

    A measured result stands at its run's start, so that the cases of one night line up.
    """
    points = zip(past.runs, past.late_s, strict=True)
    times_s = (runs[run].started_at.timestamp() + late_s for run, late_s in points)
    return sum(time_s <= change.date.timestamp() for time_s in times_s) - 1


def launches(spreads: Sequence[Spread]) -> list[list[Any]]:
    """For each: the median, the four quantiles, iterations, temperature, why it was discarded."""
    scale = _scale(min(one.latency_ms for one in spreads))
    return [
        [int(time_ms * scale + 0.5) / scale for time_ms in (median_ms, *quantiles_ms)] + rest
        for median_ms, quantiles_ms, *rest in spreads
    ]


def profile(now: Profile, before: Profile) -> dict[str, Any]:
    """By operator type, since indices shift when a model is edited. Times are in milliseconds."""
    totals, earlier = _by_type(now), _by_type(before)
    names = sorted(totals.keys() | earlier.keys())
    rows = [(name, totals.get(name, 0), earlier.get(name, 0)) for name in names]
    rows.sort(key=lambda row: -max(row[1:]))
    if rest := rows[_OPERATOR_TYPES:]:
        _, *times_ns = zip(*rest, strict=True)
        rows[_OPERATOR_TYPES:] = [(units.count(len(rest), "other type"), *map(sum, times_ns))]
    slowest = sorted(now, key=operator.itemgetter("time_ns"), reverse=True)[:_SLOWEST_OPERATORS]
    return {
        "types": [
            (name, _short_ms(now_ns), _short_ms(before_ns) if before else None)
            for name, now_ns, before_ns in rows
        ],
        "slowest": [(one["index"], one["type"], _short_ms(one["time_ns"])) for one in slowest],
    }


def _by_type(operators: Profile) -> dict[str, float]:
    totals: defaultdict[str, float] = defaultdict(float)
    for one in operators:
        totals[one["type"]] += one["time_ns"]
    return totals


def _updates(setups: Mapping[int, Setup]) -> list[Event]:
    """Where a part of the setup differs from the last one known."""
    found = []
    model = runtime = name = build = ""
    for index, now in setups.items():
        if model and now.model and model != now.model:
            found.append((index, "model", f"{model} → {now.model}"))
        if runtime and now.runtime and runtime != now.runtime:
            renamed = name != now.runtime_name
            old, new = (name, now.runtime_name) if renamed else (runtime, now.runtime)
            found.append((index, "runtime", f"{old} → {new}"))
        if build and now.build and build != now.build:
            found.append((index, "system", f"{build} → {now.build}"))
        model, build = now.model or model, now.build or build
        if now.runtime:
            runtime, name = now.runtime, now.runtime_name
    return found


def _steps(past: History, tracked_at: Sequence[int]) -> list[Event]:
    """The steps in latency that `farm changes` would list, and that no incident tracks."""
    sound_ms = past.figures[0].copy()
    sound_ms[list(past.trouble)] = np.nan
    return [
        _change(step.index, "latency", step.change_percent, confirmed=False)
        for step in steps(sound_ms)
        if all(abs(step.index - index) > _SAME_STEP_NIGHTS for index in tracked_at)
    ]


def _change(index: int, kind: str, percent: float | None, confirmed: bool) -> Event:
    size = "" if percent is None else f" {units.change(percent)}"
    return index, "change", f"{kind}{size}, {'confirmed' if confirmed else 'not confirmed'}"


def _scale(value: float) -> float:
    """The power of ten that gives it four digits before the point."""
    return 10.0 ** (3 - math.floor(math.log10(min(max(value, _TINY), _HUGE))))


def _short_ms(time_ns: float) -> float:
    return float(f"{time_ns / 1e6:.3g}")
