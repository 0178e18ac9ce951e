"""The numbers behind a case's charts, in the compact form that `reports/js/` draws."""

import math
import operator
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, count, pairwise
from typing import Any

import numpy as np

from farm.records.incidents import Change
from farm.reports import units
from farm.store.overview import Profile, Series, Spread
from farm.timing.changes import steps

Event = tuple[int, str, str]  # the index of its point, its kind, and its text

_TINY, _HUGE = 1e-4, 1e11  # no time or size lies outside, and their ratio fits 64 bits
_OPERATOR_TYPES = 10
_SLOWEST_OPERATORS = 3
_HASH_DIGITS = 8
_SAME_STEP_NIGHTS = 2


def times_s(series: Series, starts_s: Mapping[int, int]) -> list[int]:
    """A measured result stands at its run's start, so that the cases of one night line up."""
    pairs = zip(series.run, series.imported_at_s, strict=True)
    return [int(imported) if imported else starts_s[run] for run, imported in pairs]


def history(
    series: Series, times: Sequence[int], changes: Sequence[Change], find_steps: bool
) -> dict[str, Any]:
    """`trouble` and `events` name a point by its index."""
    tracked = [(index, change) for change in changes if (index := place(change, times)) >= 0]
    events = [
        *_updates("model", series.model_sha256, ()),
        *_updates("runtime", series.runtime_sha256, series.runtime_name),
        *_updates("system", series.build, series.build),
        *(_change(at, one.kind, one.change_percent, one.confirmed) for at, one in tracked),
    ]
    if find_steps:
        events += _steps(series, [index for index, change in tracked if change.kind == "latency"])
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


def _scaled(values: Sequence[float | None], per_unit: float) -> dict[str, Any] | None:
    """Whole multiples of a `step`, which take a third of the room of floats. 0 is a gap."""
    numbers = np.array([value or 0.0 for value in values], float)
    usable = (numbers > _TINY) & (numbers < _HUGE)
    least = numbers.min(where=usable, initial=math.inf)
    if least == math.inf:
        return None
    step = 10.0 ** math.floor(math.log10(least / 200))
    multiples = np.rint(np.where(usable, numbers, 0) / step).astype(np.int64)
    return {"step": step / per_unit, "values": multiples.tolist()}


def _short(value: float) -> float | None:
    return _finite(float(f"{value:.4g}"))


def _finite(value: float | None) -> float | None:
    """JSON has no NaN and no infinity."""
    return value if value is not None and math.isfinite(value) else None
