"""Everything that changed in one series: steps in its figures, and turns for the worse."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from farm.records.incidents import ChangeKind
from farm.records.metrics import DELEGATED, LATENCY, METRICS, Metric
from farm.records.series import STATES, Series
from farm.statistics.change_points import MIN_LEVEL, MIN_RESULTS, Floats, scatter, steps

_OK, _FALLBACK, _UNDISCLOSED, _UNSUPPORTED, _CRASHED, _TIMEOUT, _MISMATCH = range(len(STATES))
# An error has grown when it has doubled, and gained this much of its tolerance besides.
_ERROR_GAIN = 0.05
_RECENT = 20
_JUMP_SIGMAS = 4.5
_MISSED_TURNS = 3.5
_SAME_PLACE = 2  # results


@dataclass(frozen=True)
class Turn:
    """A change, by its place in the series."""

    kind: ChangeKind
    last: int  # the index of the result that it is a change from
    index: int
    before: float | None = None
    after: float | None = None


def latencies(series: Series) -> Floats:
    """The latency of each result that ran as asked and was right, and NaN for the others."""
    return np.where(series.state == _OK, series.metrics[LATENCY], np.nan)


def too_short(series: Series) -> bool:
    timed = (series.state <= _UNDISCLOSED) & (series.metrics[LATENCY] > 0)
    return int(np.count_nonzero(timed)) < MIN_RESULTS


def turns(series: Series, min_change_percent: float) -> Iterator[Turn]:
    ok = series.state == _OK
    yield from _steps(series, ok, min_change_percent)
    if not ok.all():
        # A fallback's figures are those of another delegate, so they are followed apart.
        yield from _steps(series, series.state == _FALLBACK, min_change_percent)
        yield from _steps(series, series.state == _UNDISCLOSED, min_change_percent)
        yield from _failures(series.state)
    if DELEGATED in series.metrics:
        yield from _lost_shares(series.metrics[DELEGATED], ok)
    yield from _grown_errors(series.error_ratio, ok)


def _steps(series: Series, among: NDArray[np.bool_], min_change_percent: float) -> Iterator[Turn]:
    """The steps in each metric, but for those that only repeat a step in the one it follows."""
    places: dict[str, list[int]] = {}
    for name, values in series.metrics.items():
        metric = METRICS[name]
        (known,) = (among & ((values >= 0) if metric.in_points else (values > 0))).nonzero()
        if name == DELEGATED or len(known) < MIN_RESULTS:
            continue
        for at, before, after in _levels(metric, values[known], min_change_percent):
            last, index = known[at - 1 : at + 1].tolist()
            places.setdefault(name, []).append(index)
            if all(abs(index - one) > _SAME_PLACE for one in places.get(metric.follows, ())):
                yield Turn(metric.kind, last, index, before, after)


def _levels(
    metric: Metric, values: Floats, min_change_percent: float
) -> Iterator[tuple[int, float, float]]:
    """Where each step is, with the measured value that is nearest to the level on either side."""
    scaled = np.exp(values / 100) if metric.in_points else values
    found = steps(scaled, min_change_percent)
    edges = [0, *(step.index for step in found), len(values)]
    for step, start, end in zip(found, edges, edges[2:], strict=False):
        before = start + np.abs(scaled[start : step.index] - step.before).argmin()
        after = step.index + np.abs(scaled[step.index : end] - step.after).argmin()
        yield step.index, values.item(before), values.item(after)


def _failures(state: NDArray[np.int8]) -> Iterator[Turn]:
    kinds: dict[ChangeKind, tuple[tuple[int, ...], tuple[int, ...]]] = {
        "crash": ((_OK, _FALLBACK, _UNDISCLOSED, _UNSUPPORTED, _MISMATCH), (_CRASHED, _TIMEOUT)),
        "mismatch": ((_OK, _FALLBACK, _UNDISCLOSED), (_MISMATCH,)),
        "delegation": ((_OK,), (_FALLBACK, _UNDISCLOSED, _UNSUPPORTED)),
    }
    for kind, (good, bad) in kinds.items():
        telling = np.flatnonzero(np.isin(state, good + bad))
        failing = np.isin(state[telling], bad)
        for at in np.flatnonzero(failing[1:] & ~failing[:-1]):
            yield Turn(kind, int(telling[at]), int(telling[at + 1]))


def _lost_shares(share: Floats, ok: NDArray[np.bool_]) -> Iterator[Turn]:
    """The results at which the share has fallen by the default threshold, at once or bit by bit."""
    known, metric = np.flatnonzero(ok & (share >= 0)), METRICS[DELEGATED]
    if len(known) < 2 or np.ptp(share[known]) == 0:
        return
    assert metric.threshold
    best = int(known[0])
    for index in known.tolist():
        if metric.is_regression(metric.threshold, share[best], share[index]):
            yield Turn(metric.kind, best, index, share.item(best), share.item(index))
            best = index
        elif share[index] >= share[best]:
            best = index


def _grown_errors(ratio: Floats, ok: NDArray[np.bool_]) -> Iterator[Turn]:
    """The same files give nearly the same error, so one night is enough to tell."""
    known = np.flatnonzero(ok & (ratio >= 0))
    if len(known) < 2 or np.ptp(ratio[known]) < _ERROR_GAIN:
        return
    values: list[float] = ratio[known].tolist()
    lowest = values[0]
    for at, value in enumerate(values):
        lowest = min(lowest, value)
        half = (value - _ERROR_GAIN) / 2
        if lowest <= half and value > max(values[max(at - _RECENT, 0) : at]):
            last = next(back for back in reversed(range(at)) if values[back] <= half)
            yield Turn("error", int(known[last]), int(known[at]), values[last], value)
            lowest = value


def early(series: Series, min_change_percent: float) -> Turn | None:
    """A rise of the last one or two latencies, which may yet prove to be a step."""
    known = np.flatnonzero(latencies(series) > 0)[-_RECENT:]
    if len(known) < MIN_RESULTS:
        return None
    logs = np.log(series.metrics[LATENCY][known])
    level = float(np.sort(logs[-MIN_RESULTS:])[MIN_RESULTS // 2])
    least = np.log1p(min_change_percent / 100)
    if logs[-1] - level < least:
        return None
    high = logs[::-1] - level > max(_JUMP_SIGMAS * scatter(logs), least)
    count = int(high.argmin())
    if not 0 < count < MIN_LEVEL:
        return None
    before, after = series.metrics[LATENCY][
        known[[int(np.abs(logs - level).argmin()), -1]]
    ].tolist()
    return Turn("latency", int(known[-count - 1]), int(known[-count]), before, after)


def overdue(series: Series, now_s: float) -> bool:
    """Whether it has missed several of its usual turns."""
    silence_s = now_s - float(series.time_s[-1])
    if silence_s <= 0 or len(series.time_s) < MIN_LEVEL:
        return False
    return silence_s > _MISSED_TURNS * float(np.diff(series.time_s[-_RECENT:]).mean())
