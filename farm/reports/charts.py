"""The numbers behind a case's charts, in the compact form that `reports/js/` draws."""

import json
from bisect import bisect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.records.incidents import Change
from farm.records.metrics import LATENCY, METRICS, METRICS_BY_KIND
from farm.records.runs import Run
from farm.reports import units
from farm.statistics.change_points import steps
from farm.store.histories import History, Setup
from farm.store.overview import Spread
from farm.store.profiles import Profile

# The index of its point, its kind, its text, and the metric that it is about, if it is about one.
Event = tuple[int, str, str, str]

_SMALLEST, _LARGEST = 1e-6, 1e9  # in a chart; the smallest stands for zero
_DIGITS_FROM_NS = (1e4, 1e5, 1e6, 1e7, 1e8)
_GRAINS_NS = (1, 10, 100, 1000, 10_000, 100_000)
_SLOWEST_OPERATORS = 3
_SAME_STEP_NIGHTS = 2


def history(
    past: History, tracked: Sequence[tuple[int, Change]], find_steps: bool
) -> dict[str, Any]:
    """A history's chart, less its figures. Changes, troubles and events go by a point's index."""
    events = _updates(past.setups)
    events += [_change(at, one.kind, change_size(one), one.confirmed) for at, one in tracked]
    if find_steps:
        events += _steps(past, [index for index, change in tracked if change.kind == "latency"])
    return {
        "runs": past.runs,
        "late": past.late_s if np.count_nonzero(past.late_s) else (),
        "trouble": past.trouble,
        "events": sorted(events),
    }


def run_stamps(runs: Iterable[Run], has_report: Callable[[int], bool]) -> dict[int, dict[str, Any]]:
    """What the points of a history tell of their runs, by id."""
    return {
        run.id: {
            "started": run.started_at.timestamp(),
            "commit": run.commit,
            "imported": run.kind == "import",
            "linked": has_report(run.id),
        }
        for run in runs
    }


def figures(pasts: Sequence[History]) -> list[bytes]:
    """The metrics of these histories as bytes that compress well, in parts that are unlike.

    The first part is a line of JSON with the metrics' names and the table's shape. The table has
    a row for each metric and history: a middle `_code`, and each result's distance from that, with
    0 for a gap. Its numbers have four bytes; all the lowest bytes come first, then the next.
    """
    names = [name for name in METRICS if any(name in past.metrics for past in pasts)]
    values = np.full((len(names), len(pasts), max(len(past.runs) for past in pasts) or 1), np.nan)
    for plane, name in zip(values, names, strict=True):
        for row, past in zip(plane, pasts, strict=True):
            row[: len(past.runs)] = past.metrics.get(name, np.nan)
    present = np.isfinite(values) & (values >= 0)
    codes = _code(np.where(present, values, 0))
    # Gaps sort first, so the middle of the others lies as many places from the end as half of them.
    from_end = np.maximum(1, (present.sum(axis=2, keepdims=True) + 1) // 2)
    middles = np.take_along_axis(np.sort(codes), values.shape[2] - from_end, axis=2)
    distances = codes - middles
    folded = (2 * np.abs(distances) + (distances >= 0)) * present
    table = np.concatenate([middles, folded], axis=2).astype("<u4")
    planes = table.view(np.uint8).reshape(len(names), -1, 4)
    header = json.dumps([names, *table.shape[1:]]) + "\n"
    return [header.encode(), *(plane[:, byte].tobytes() for byte in range(4) for plane in planes)]


def _code(values: NDArray[np.float64]) -> NDArray[np.int32]:
    """Counts the numbers that a report can show: three digits below 1,000, and whole ones above."""
    small = np.clip(values, _SMALLEST, 1000)
    decades = np.floor(np.log10(small / _SMALLEST))
    digits = np.rint(small * (100 / _SMALLEST / 10**decades))
    above = np.rint(np.clip(values, 1000, _LARGEST)) - 1000
    return np.asarray(900 * decades + digits - 100 + above, dtype=np.int32)


def place(change: Change, past: History, runs: Mapping[int, Run]) -> int:
    """The index of the first point after the step; -1 if that is before the history's start.

    A measured result stands at its run's start, so that the cases of one night line up.
    """
    points = zip(past.runs.tolist(), past.late_s.tolist(), strict=True)
    times_s = (runs[run].started_at.timestamp() + late_s for run, late_s in points)
    return sum(time_s <= change.date.timestamp() for time_s in times_s) - 1


def launches(spreads: Sequence[Spread]) -> list[tuple[Any, ...]]:
    """Each launch, with its median in microseconds and its percentiles in thousandths from it."""
    found = []
    for median_ns, p5_ns, p25_ns, p75_ns, p95_ns, *rest in spreads:
        grain = median_ns / 1000 or 1
        offsets = [round((one - median_ns) / grain) for one in (p5_ns, p25_ns, p75_ns, p95_ns)]
        found.append((_microseconds(median_ns), *offsets, *rest))
    return found


def profile(now: Profile | None, before: Profile | None) -> dict[str, Any] | None:
    """Microseconds for each type of operator, since indices shift when a model is edited."""
    if not now:
        return None
    slowest = sorted(range(len(now.times_ns)), key=now.times_ns.__getitem__, reverse=True)
    return {
        "now": _by_type(now),
        "before": before and _by_type(before),
        "slowest": [
            (now.indices[at], now.types[at], _microseconds(now.times_ns[at]))
            for at in slowest[:_SLOWEST_OPERATORS]
        ],
    }


def _by_type(operators: Profile) -> dict[str, float]:
    totals = dict.fromkeys(operators.types, 0.0)
    for name, time_ns in zip(operators.types, operators.times_ns, strict=True):
        totals[name] += time_ns
    return {name: _microseconds(time_ns) for name, time_ns in totals.items()}


def _microseconds(time_ns: float) -> float:
    """Four digits are kept and the rest are cut off, so that rounding to three is still right."""
    grain = _GRAINS_NS[bisect(_DIGITS_FROM_NS, time_ns)]
    cut = time_ns // grain * grain / 1000
    return int(cut) if cut.is_integer() else cut


def _updates(setups: Mapping[int, Setup]) -> list[Event]:
    """Where a part of the setup differs from the last one known."""
    found = []
    model = runtime = name = build = ""
    for index, now in setups.items():
        if model and now.model and model != now.model:
            found.append((index, "model", f"{model} → {now.model}", ""))
        if runtime and now.runtime and runtime != now.runtime:
            renamed = name != now.runtime_name
            old, new = (name, now.runtime_name) if renamed else (runtime, now.runtime)
            found.append((index, "runtime", f"{old} → {new}", ""))
        if build and now.build and build != now.build:
            found.append((index, "system", f"{build} → {now.build}", ""))
        model, build = now.model or model, now.build or build
        if now.runtime:
            runtime, name = now.runtime, now.runtime_name
    return found


def _steps(past: History, tracked_at: Sequence[int]) -> list[Event]:
    """The steps in latency that `farm changes` would list, and that no incident tracks."""
    sound_ms = past.metrics[LATENCY].copy()
    sound_ms[list(past.trouble)] = np.nan
    return [
        _change(step.index, "latency", units.change(step.change_percent), confirmed=False)
        for step in steps(sound_ms)
        if all(abs(step.index - index) > _SAME_STEP_NIGHTS for index in tracked_at)
    ]


def change_size(change: Change) -> str:
    """How far a change's metric moved between its two results. It is empty for a failure."""
    if change.metric and change.metric.in_points and None not in (change.before, change.after):
        return units.metric_change(change.metric, (change.after or 0) - (change.before or 0))
    return "" if change.change_percent is None else units.change(change.change_percent)


def _change(index: int, kind: str, size: str, confirmed: bool) -> Event:
    metric = METRICS_BY_KIND.get(kind)
    what = f"{metric.label if metric else kind} {size}".strip()
    text = f"{what}, {'confirmed' if confirmed else 'not confirmed'}"
    return index, "change", text, metric.name if metric else ""
