"""Everything that changed in one series: steps in its figures, and turns for the worse."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from farm.records.incidents import ChangeKind
from farm.records.series import LOST_SHARE, STATES, Series
from farm.statistics.change_points import MIN_LEVEL, MIN_RESULTS, Floats, scatter, steps

_OK, _FALLBACK, _UNSUPPORTED, _CRASHED, _TIMEOUT, _MISMATCH = range(len(STATES))
# An error has grown when it has doubled, and gained this much of its tolerance besides.
_ERROR_GAIN = 0.05
_RECENT = 20
_JUMP_SIGMAS = 4.5
_MISSED_TURNS = 3.5


@dataclass(frozen=True)
class Turn:
    """A change, by its place in the series."""

    kind: ChangeKind
    last: int  # the index of the result that it is a change from
    index: int
    before: float | None = None
    after: float | None = None


def latencies(series: Series) -> Floats:
    """Only where it ran as asked and was right: a fallback's time is not that delegate's."""
    return np.where(series.state == _OK, series.latency_ms, np.nan)


def too_short(series: Series) -> bool:
    return int(np.count_nonzero(latencies(series) > 0)) < MIN_RESULTS


def turns(series: Series, min_change_percent: float) -> Iterator[Turn]:
    ok = series.state == _OK
    figures: dict[ChangeKind, Floats] = {
        "latency": series.latency_ms,
        "load": series.load_ms,
        "memory": series.memory_bytes,
    }
    for kind, values in figures.items():
        (known,) = (ok & (values > 0)).nonzero()
        if len(known) < MIN_RESULTS:
            continue
        for step in steps(values[known], min_change_percent):
            last, index = known[step.index - 1 : step.index + 1].tolist()
            yield Turn(kind, last, index, step.before, step.after)
    if not ok.all():
        yield from _failures(series.state)
    yield from _lost_shares(series.share, ok)
    yield from _grown_errors(series.error_ratio, ok)


def _failures(state: Floats) -> Iterator[Turn]:
    kinds: dict[ChangeKind, tuple[tuple[int, ...], tuple[int, ...]]] = {
        "crash": ((_OK, _FALLBACK, _UNSUPPORTED, _MISMATCH), (_CRASHED, _TIMEOUT)),
        "mismatch": ((_OK, _FALLBACK), (_MISMATCH,)),
        "delegation": ((_OK,), (_FALLBACK, _UNSUPPORTED)),
    }
    for kind, (good, bad) in kinds.items():
        telling = np.flatnonzero(np.isin(state, good + bad))
        failing = np.isin(state[telling], bad)
        for at in np.flatnonzero(failing[1:] & ~failing[:-1]):
            yield Turn(kind, int(telling[at]), int(telling[at + 1]))


def _lost_shares(share: Floats, ok: NDArray[np.bool_]) -> Iterator[Turn]:
    known = np.flatnonzero(ok & (share >= 0))
    if len(known) < 2:
        return
    for at in np.flatnonzero(share[known[:-1]] - share[known[1:]] >= LOST_SHARE):
        last, index = known[at : at + 2].tolist()
        yield Turn("delegation", last, index, float(share[last]), float(share[index]))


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
    logs = np.log(series.latency_ms[known])
    level = float(np.sort(logs[-MIN_RESULTS:])[MIN_RESULTS // 2])
    least = np.log1p(min_change_percent / 100)
    if logs[-1] - level < least:
        return None
    high = logs[::-1] - level > max(_JUMP_SIGMAS * scatter(logs), least)
    count = int(high.argmin())
    if not 0 < count < MIN_LEVEL:
        return None
    after = float(np.exp(logs[-count:].mean()))
    return Turn("latency", int(known[-count - 1]), int(known[-count]), float(np.exp(level)), after)


def overdue(series: Series, now_s: float) -> bool:
    """Whether it has missed several of its usual turns."""
    silence_s = now_s - float(series.time_s[-1])
    if silence_s <= 0 or len(series.time_s) < MIN_LEVEL:
        return False
    return silence_s > _MISSED_TURNS * float(np.diff(series.time_s[-_RECENT:]).mean())
