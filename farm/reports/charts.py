"""The numbers behind a case's charts, in the compact form that `reports/js/` draws."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.records.incidents import Change
from farm.records.metrics import LATENCY, METRICS_BY_KIND
from farm.records.runs import Run
from farm.reports import units
from farm.statistics.change_points import steps
from farm.store.histories import History, Setup
from farm.store.profiles import Profile

# The index of its point, its kind, its text, and the metric that it is about, if it is about one.
Event = tuple[int, str, str, str]

_NEAR_ZERO = 1e-12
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


def figures(pasts: Sequence[History]) -> list[dict[str, NDArray[np.int32]]]:
    """Each one's metrics as steps on a logarithmic scale, which are mostly of one or two digits.

    A figure is exp(sum of the steps up to it / 1000 - 30), and a sum of 0 is a gap.
    """
    rows = [(at, name) for at, past in enumerate(pasts) for name in past.metrics]
    table = np.full((len(rows), max(len(past.runs) for past in pasts)), np.nan)
    for row, (at, name) in zip(table, rows, strict=True):
        row[: len(pasts[at].runs)] = pasts[at].metrics[name]
    levels = np.fmax(np.rint((np.log(np.maximum(table, _NEAR_ZERO)) + 30) * 1000), 0)
    found: list[dict[str, NDArray[np.int32]]] = [{} for _ in pasts]
    for row, (at, name) in zip(np.diff(levels, prepend=0).astype(np.int32), rows, strict=True):
        found[at][name] = row
    return found


def place(change: Change, past: History, runs: Mapping[int, Run]) -> int:
    """The index of the first point after the step; -1 if that is before the history's start.

    A measured result stands at its run's start, so that the cases of one night line up.
    """
    points = zip(past.runs.tolist(), past.late_s.tolist(), strict=True)
    times_s = (runs[run].started_at.timestamp() + late_s for run, late_s in points)
    return sum(time_s <= change.date.timestamp() for time_s in times_s) - 1


def profile(now: Profile | None, before: Profile | None) -> dict[str, Any] | None:
    """By operator type, since indices shift when a model is edited. Times are in microseconds."""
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
    """With few digits."""
    return time_ns // 1000 if time_ns > 1e5 else time_ns // 10 / 100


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
