"""Steps in a series of nightly values.

Work is done on logarithms, so that noise and steps are ratios. Cuts are proposed generously, then
the least convincing is removed until each one left stands out from the series' own noise.
docs/methods/history.md has the reasoning, and docs/figures.md the measured rates.
"""

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

MIN_RESULTS = 8  # a shorter series is too short to tell
MIN_CHANGE_PERCENT = 3.0
MIN_LEVEL = 3  # results; fewer are outliers, or too early to tell

_MIN_NOISE = 0.001
_OUTLIER_SIGMAS = 3.5
_MAD_TO_SIGMA = 1.4826
_FAR_NIGHTS = 4
_CREEP_SIGMAS = 4
# The worth of dating a step up to two nights early or late.
_NEARNESS = np.array([0.95, 0.98, 1.0, 0.98, 0.95])
# The evidence (a squared z) that a cut needs. A series has few recent nights and many old ones,
# and so fewer chances of a recent fluke: the bar rises with the logarithm of the step's age.
_EVIDENCE_NEWEST = 7.6
_EVIDENCE_PER_LOG_AGE = 5.5
_EVIDENCE_OLD = 21.0
_EVIDENCE_FALL = 12.5  # at least: good news can wait another night
_PROPOSAL_SHARE = 0.65  # of that evidence, for a cut to be proposed
# A short window finds a level that came and went, which a contrast of whole halves averages away.
_WINDOWS = (4, 16)
# A level's noise is estimated as if it had so many more results with the whole series' noise.
_POOLED_RESULTS = 12
_KEPT_LENGTH = 500  # the contrasts of all lengths up to this take 15 MB


@dataclass(frozen=True)
class ChangePoint:
    index: int  # of the first value after the step
    before: float
    after: float

    @property
    def change_percent(self) -> float:
        return 100 * (self.after / self.before - 1)


@dataclass(frozen=True)
class _Level:
    """The values from `start` up to `end`. All sums leave out the outliers."""

    start: int
    end: int
    mean: float
    count: int
    squares: float  # of the residuals
    lagged: float  # products of neighbouring residuals


@dataclass(frozen=True)
class _Noise:
    variance: float
    correlation: float  # of one night with the next
    freedom: int
    outlier_rate: float


def steps(values: ArrayLike, min_change_percent: float = MIN_CHANGE_PERCENT) -> list[ChangePoint]:
    """The steps in a series, oldest first. A value that is NaN or not positive is a gap."""
    given = np.asarray(values, dtype=np.float64)
    (places,) = ((given > 0) & (given < np.inf)).nonzero()
    if len(places) < MIN_RESULTS:
        return []
    logs = np.log(given[places])
    floor = math.log1p(min_change_percent / 100)
    if logs.max() - logs.min() < floor:
        return []
    near, far = scatter(logs), scatter(logs, _FAR_NIGHTS)
    # Correlated nights differ less from their neighbours than from later ones.
    spread = min(max(far / near, 1), 2) if len(logs) > 10 * _FAR_NIGHTS else 1
    sigma = near * spread
    cuts = _propose(_despiked(logs, sigma), sigma * max(spread - 0.12, 1), floor)
    if not cuts:
        return []
    fit = _Fit(logs, sigma, cuts)
    found = [(fit.place(a, b), a.mean, b.mean) for a, b in pairwise(fit.settle(floor))]
    return [
        ChangePoint(int(places[cut]), math.exp(before), math.exp(after))
        for cut, before, after in found or _creep(logs, max(2 * floor, _CREEP_SIGMAS * sigma))
    ]


def _creep(logs: Floats, least: float) -> list[tuple[int, float, float]]:
    """A steady drift passes for correlated noise. It counts as one step, in its middle."""
    quarters = [_median(part) for part in np.array_split(logs, 4)]
    moves = np.diff(quarters) * np.sign(quarters[-1] - quarters[0])
    steady = len(logs) >= 4 * MIN_RESULTS and moves.sum() >= least and moves.min() > least / 10
    return [(len(logs) // 2, quarters[0], quarters[-1])] if steady else []


def scatter(logs: Floats, lag: int = 1) -> float:
    """The standard deviation between nights `lag` apart, which steps and outliers hardly move."""
    jumps = np.abs(logs[lag:] - logs[:-lag])
    rough = max(_median(jumps) * _MAD_TO_SIGMA, _MIN_NOISE)
    usual = jumps[jumps < _OUTLIER_SIGMAS * rough]
    return max(math.sqrt(usual @ usual / len(usual) / 2), _MIN_NOISE)


def _median(values: Floats) -> float:
    # np.median spends ten times as long on its checks as sorting so few values takes.
    ordered = values.copy()
    ordered.sort()
    return (ordered.item(len(ordered) // 2) + ordered.item((len(ordered) - 1) // 2)) / 2


def _despiked(logs: Floats, sigma: float) -> Floats:
    """The values with each outlier replaced by the median of the five around it."""
    padded = np.concatenate((logs[[2, 2]], logs, logs[[-3, -3]]))
    a, b, c, d = padded[:-4], padded[1:-3], padded[3:-1], padded[4:]
    second = np.maximum(np.minimum(a, b), np.minimum(c, d))
    third = np.minimum(np.maximum(a, b), np.maximum(c, d))
    middle = np.minimum(np.maximum(logs, np.minimum(second, third)), np.maximum(second, third))
    return np.where(np.abs(logs - middle) > _OUTLIER_SIGMAS * sigma, middle, logs)


@lru_cache(maxsize=1024)
def _needed(count: int) -> Floats:
    """The evidence that a cut needs before each of `count` values."""
    ages = np.arange(count, 0, -1) / MIN_LEVEL
    return np.minimum(_EVIDENCE_NEWEST + _EVIDENCE_PER_LOG_AGE * np.log(ages), _EVIDENCE_OLD)


def _contrasts(count: int) -> tuple[NDArray[np.intp], Floats, Floats]:
    """For each window and each place of a cut among `count` values: where the windows before and
    after it end, one over their lengths, and the evidence that a shift of 1 between them is.
    """
    at = np.arange(MIN_LEVEL, count - MIN_LEVEL + 1)
    reach = np.array([*_WINDOWS, count])[:, None]
    left, right = np.minimum(at, reach), np.minimum(count - at, reach)
    ends, shares = np.array([at - left, at + right]), 1 / np.array([left, right])
    return ends, shares, 1 / shares.sum(axis=0)


_kept_contrasts = cache(_contrasts)


def _propose(logs: Floats, sigma: float, floor: float) -> list[int]:
    """Binary segmentation that takes nights for independent, and so cuts too often."""
    sums = np.concatenate(([0.0], np.cumsum(logs - logs[0])))
    bar = _PROPOSAL_SHARE * sigma**2 * _needed(len(logs))
    cuts, spans = [], [(0, len(logs))]
    while spans:
        start, end = spans.pop()
        if end - start < 2 * MIN_LEVEL:
            continue
        count, inner = end - start, slice(start + MIN_LEVEL, end - MIN_LEVEL + 1)
        ends, shares, weight = (_kept_contrasts if count <= _KEPT_LENGTH else _contrasts)(count)
        means = sums[start : end + 1].take(ends)  # those of the windows before come out negated
        means -= sums[inner]
        means *= shares
        squares = np.square(means[0] + means[1])
        evidence = squares * weight
        if not np.count_nonzero(evidence > bar[inner]):
            continue
        best = (evidence * (squares >= (floor / 2) ** 2)).max(axis=0)
        passing = best * (best > bar[inner])
        if passing[at := int(passing.argmax())]:
            cut = inner.start + at
            cuts.append(cut)
            spans += [(start, cut), (cut, end)]
    return sorted(cuts)


class _Fit:
    """A series as a row of levels, which are merged until every step is convincing."""

    def __init__(self, logs: Floats, sigma: float, cuts: list[int]) -> None:
        self.logs, self.sigma = logs, sigma
        self.levels = [self._level(*span) for span in pairwise([0, *cuts, len(logs)])]

    def settle(self, floor: float) -> list[_Level]:
        self._prune()
        for index in range(len(self.levels) - 1):
            self._relocate(index)
        self._prune()
        # Merging, rather than hiding, small steps lets a slow creep add up to one that counts.
        while sizes := [abs(b.mean - a.mean) for a, b in pairwise(self.levels)]:
            if min(sizes) >= floor:
                break
            self._merge(sizes.index(min(sizes)))
        return self.levels

    def _prune(self) -> None:
        while len(self.levels) > 1:
            noise = self._noise()
            # A doubtful level makes both of its cuts equally weak; it joins the nearer neighbour.
            margin, _, index = min(
                (self._margin(a, b, noise), abs(b.mean - a.mean), index)
                for index, (a, b) in enumerate(pairwise(self.levels))
            )
            if margin >= 1:
                return
            self._merge(index)

    def _margin(self, before: _Level, after: _Level, noise: _Noise) -> float:
        needed = float(_needed(len(self.logs))[after.start])
        if after.mean < before.mean:
            needed = max(needed, _EVIDENCE_FALL)
        return _evidence(before, after, noise) / needed

    def _merge(self, index: int) -> None:
        first, second = self.levels[index : index + 2]
        self.levels[index : index + 2] = [self._level(first.start, second.end)]

    def place(self, first: _Level, second: _Level) -> int:
        """The cut likeliest to be within two nights of the truth; the best fit breaks near ties."""
        misfit = self._misfit(first, second)
        weights = np.exp((misfit.min() - misfit) / (2 * self.sigma**2))
        return first.start + MIN_LEVEL + int(np.convolve(weights, _NEARNESS)[2:-2].argmax())

    def _relocate(self, index: int) -> None:
        first, second = self.levels[index : index + 2]
        cut = first.start + MIN_LEVEL + int(self._misfit(first, second).argmin())
        if cut != second.start:
            moved = [self._level(first.start, cut), self._level(cut, second.end)]
            self.levels[index : index + 2] = moved

    def _misfit(self, first: _Level, second: _Level) -> Floats:
        """How badly each possible cut between two levels fits. Outliers count for neither."""
        values = self.logs[first.start : second.end]
        worst = (_OUTLIER_SIGMAS * self.sigma) ** 2 + (first.mean - second.mean) ** 2 / 4
        squares = np.minimum((values - [[first.mean], [second.mean]]) ** 2, worst)
        return np.cumsum(squares[0] - squares[1])[MIN_LEVEL - 1 : -MIN_LEVEL]

    def _level(self, start: int, end: int) -> _Level:
        values = self.logs[start:end]
        distance = np.abs(values - _median(values))
        own = _median(distance) * _MAD_TO_SIGMA if len(values) >= MIN_RESULTS else 0
        usual = values[distance <= _OUTLIER_SIGMAS * max(self.sigma, own)]
        if not len(usual):
            usual = values[distance == distance.min()]
        mean = float(usual.sum()) / len(usual)
        rest = usual - mean
        return _Level(start, end, mean, len(rest), float(rest @ rest), float(rest[1:] @ rest[:-1]))

    def _noise(self) -> _Noise:
        count = sum(level.count for level in self.levels)
        freedom = max(count - len(self.levels), 1)
        squares = max(sum(level.squares for level in self.levels), freedom * _MIN_NOISE**2)
        seen = sum(level.lagged for level in self.levels) / squares
        return _Noise(
            variance=squares / freedom,
            correlation=_correlation(seen, len(self.levels), count),
            freedom=freedom,
            outlier_rate=(len(self.logs) - count + 0.2) / len(self.logs),
        )


def _correlation(seen: float, levels: int, count: int) -> float:
    """Fitting levels hides some correlation, and a little is seen by chance where there is none."""
    unbiased = seen + levels * (1 + 3 * max(seen, 0)) / count
    return min(max(min(unbiased, (unbiased - 0.16) * 2.2), 0), 0.9)


def _evidence(before: _Level, after: _Level, noise: _Noise) -> float:
    """Twice the log-likelihood ratio of two levels against one."""
    if min(before.count, after.count) < MIN_LEVEL:
        return 0
    t_squared = (after.mean - before.mean) ** 2 / (_doubt(before, noise) + _doubt(after, noise))
    against_noise = noise.freedom * math.log1p(t_squared / noise.freedom)
    # Where outliers are common, a few in a row are no surprise, however far off they lie.
    majority = min(2 * level.count - (level.end - level.start) for level in (before, after))
    against_outliers = -2 * majority * math.log(noise.outlier_rate)
    return min(against_noise, against_outliers)


def _doubt(level: _Level, noise: _Noise) -> float:
    """The variance of a level's mean, when each night keeps a share of the last one's error."""
    count, rho = level.count, noise.correlation
    variance = (level.squares + _POOLED_RESULTS * noise.variance) / (count - 1 + _POOLED_RESULTS)
    inflation = (1 + rho) / (1 - rho) - 2 * rho * (1 - rho**count) / (count * (1 - rho) ** 2)
    return variance * inflation / count
