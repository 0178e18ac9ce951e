"""The numbers behind a case's charts, in the compact form that `reports/js/` draws."""

import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, count, pairwise
from typing import Any

import numpy as np

from farm.records.incidents import Change
from farm.records.runs import Run
from farm.reports import units
from farm.store.overview import Profile, Series, Spread
from farm.timing.changes import steps

Event = tuple[int, str, str]  # the index of its point, its kind, and its text

_TINY, _HUGE = 1e-4, 1e11  # no time or size lies outside, and their ratio fits 64 bits
_OPERATOR_TYPES = 10
_SLOWEST_OPERATORS = 3
_HASH_DIGITS = 8
_SAME_STEP_NIGHTS = 2


def history(
    series: Series, tracked: Sequence[tuple[int, Change]], find_steps: bool
) -> dict[str, Any]:
    """`tracked`, and `trouble` and `events` in the answer, name a point by its index."""
    events = [
        *_updates("model", series.model_sha256, ()),
        *_updates("runtime", series.runtime_sha256, series.runtime_name),
        *_updates("system", series.build, series.build),
        *(_change(at, one.kind, one.change_percent, one.confirmed) for at, one in tracked),
    ]
    if find_steps:
        events += _steps(series, [index for index, change in tracked if change.kind == "latency"])
    return {
        "runs": series.run,
        "imported": series.imported_at_s if any(series.imported_at_s) else (),
        **_metrics(series),
        "trouble": {index: word for index, word in enumerate(series.trouble) if word},
        "events": sorted(events),
    }


def place(change: Change, series: Series, runs: Mapping[int, Run]) -> int:
    """The index of the first point after the step; -1 if that is before the series' start.

    A measured result stands at its run's start, so that the cases of one night line up.
    """
    points = zip(series.run, series.imported_at_s, strict=True)
    times_s = (imported or runs[run].started_at.timestamp() for run, imported in points)
    return sum(time_s <= change.date.timestamp() for time_s in times_s) - 1


def launches(spreads: Iterable[Spread]) -> list[list[Any]]:
    """For each: the median, the four quantiles, iterations, temperature, why it was discarded."""
    return [
        [
            *map(_short, (one.latency_ms, *one.quantiles_ms)),
            one.iterations,
            one.temperature_c,
            one.discarded,
        ]
        for one in spreads
    ]


def profile(now: Profile, before: Profile) -> dict[str, Any]:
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

    slowest = sorted(now, key=operator.itemgetter("time_ns"), reverse=True)[:_SLOWEST_OPERATORS]
    return {
        "types": [
            [name, total_ms(totals, of), total_ms(earlier, of)] for name, of in groups.items()
        ],
        "slowest": [[one["index"], one["type"], _short(one["time_ns"] / 1e6)] for one in slowest],
    }


def _by_type(operators: Profile) -> dict[str, float]:
    totals: defaultdict[str, float] = defaultdict(float)
    for one in operators:
        totals[one["type"]] += one["time_ns"]
    return totals


def _updates(kind: str, values: Sequence[str], names: Sequence[str]) -> list[Event]:
    """Where a value differs from the last one known. Imported results have none."""
    starts = compress(count(), map(operator.ne, values, (None, *values)))
    found = []
    for last, index in pairwise(start for start in starts if values[start]):
        if values[last] != values[index]:
            named = bool(names) and names[last] != names[index]
            old, new = (names[at] if named else values[at][:_HASH_DIGITS] for at in (last, index))
            found.append((index, kind, f"{old} → {new}"))
    return found


def _steps(series: Series, tracked_at: Sequence[int]) -> list[Event]:
    """The steps in latency that `farm changes` would list, and that no incident tracks."""
    sound = [None if bad else ms for ms, bad in zip(series.latency_ms, series.trouble, strict=True)]
    return [
        _change(step.index, "latency", step.change_percent, confirmed=False)
        for step in steps(np.array(sound, float))
        if all(abs(step.index - index) > _SAME_STEP_NIGHTS for index in tracked_at)
    ]


def _change(index: int, kind: str, percent: float | None, confirmed: bool) -> Event:
    size = "" if percent is None else f" {units.change(percent)}"
    return index, "change", f"{kind}{size}, {'confirmed' if confirmed else 'not confirmed'}"


def _metrics(series: Series) -> dict[str, Any]:
    """As whole multiples of a `grain`, which take a third of the room of floats. 0 is a gap."""
    table = np.array([series.latency_ms, series.load_ms, series.peak_memory_bytes], float)
    table[2] /= 1e6
    usable = (table > _TINY) & (table < _HUGE)
    least = table.min(axis=1, where=usable, initial=_HUGE).tolist()
    grains = [10.0 ** math.floor(math.log10(value / 200)) for value in least]
    multiples = (np.where(usable, table, 0).T / grains + 0.5).T.astype(np.int64).tolist()
    return {
        name: {"grain": grain, "values": values}
        for name, grain, values in zip(
            ("latency", "load", "memory"), grains, multiples, strict=True
        )
        if any(values)
    }


def _short(value: float) -> float:
    return float(f"{value:.4g}")
