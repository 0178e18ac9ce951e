"""The healthy noise of a table of numbers, and an error as a share of what that noise allows.

Each column of the table is a quantity of its own, such as a coordinate, a score or a channel.
Four things are measured: the worst value, the spread, the scale and the mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from farm.accuracy.traits import OutputTraits
from farm.accuracy.values import Values

Flags = NDArray[np.bool_]

# The chance that healthy noise passes one limit. All limits are quantiles for this chance.
CHANCE = 1e-3
# A device may be this many times as noisy as the noisiest healthy run on the desktop.
HEADROOM = 2.0
# A change of no more than this share of a quantity is not counted as a fault.
SLIGHT = 0.02
# The least noise that is assumed, as a share of a value's size, because the desktop cannot show
# another vendor's `exp` or order of summing.
_FP32_ROUNDING = 2e-5
_FP16_ROUNDING = 2e-3
_FP16_SMALLEST = 6.2e-5  # GPUs flush anything less to zero
_NEGLIGIBLE = 1e-6  # of a probability
# The least error of the scale or the mean that is assumed, since kernels can lean one way.
_LEAST_BIAS = 5e-3
_PROBABILITY_EDGE = 1e-3  # closer to 0 or 1 than this, a probability's noise shrinks no further
# A small table may mix units. There, a value that moved in enough runs keeps its own noise.
_SMALL_TABLE, _ENOUGH_RUNS = 2048, 12
_MOST_POOLED = 3  # healthy kernels can lean one way on all samples, so more prove no more


@dataclass(frozen=True)
class Arithmetic:
    """How an output is computed on the device."""

    traits: OutputTraits
    fp16: bool = False
    # How many times as noisy as the desktop's healthy runs the device is expected to be.
    widening: float = 1.0


@dataclass(frozen=True, eq=False)
class Biases:
    """The signed errors of the scale, and then of the sum, of each column and of the table."""

    errors: Values
    limits: Values
    indices: NDArray[np.intp]  # for each, the element that is furthest off


@dataclass(frozen=True, eq=False)
class Excess:
    """An error as a share of its limit. Up to 1, healthy kernels could have made it."""

    ratio: float
    measure: str = ""  # the one that comes closest to its limit, in words
    index: int = 0  # of the element that is furthest off
    tolerance: float | None = None  # of the element that is furthest off in the whole table
    biases: Biases | None = None


def pooled(samples: Sequence[Excess]) -> list[Excess]:
    """The excess of each sample, with a bias that all of them share counted in full."""
    result, biases = list(samples), [one.biases for one in samples if one.biases]
    if len({one.errors.shape for one in biases}) != 1:
        return result
    errors, limits = np.stack([b.errors for b in biases]), np.stack([b.limits for b in biases])
    # The quieter a sample is, the more it counts.
    weights = (limits.min(axis=0) / limits) ** 2
    worth = weights.sum(axis=0)
    shared = np.abs((errors * weights).sum(axis=0)) / worth / limits.min(axis=0)
    shared *= np.sqrt(worth.clip(max=_MOST_POOLED))
    bias = int(shared.argmax())
    sample = int(np.abs(errors / limits)[:, bias].argmax())
    if shared[bias] > result[sample].ratio:
        result[sample] = _biased(result[sample], bias, float(shared[bias]))
    return result


def _biased(excess: Excess, bias: int, ratio: float) -> Excess:
    assert excess.biases
    what = "scale" if bias < len(excess.biases.errors) / 2 else "mean"
    index = int(excess.biases.indices[bias])
    return replace(excess, ratio=ratio, measure=f"its {what} is too far off", index=index)


@dataclass(frozen=True, eq=False)
class Noise:
    """The healthy noise of one table on one sample. NaN stands for a value that is not compared."""

    centre: Values
    edge: Values  # for each column: 0, or for probabilities where their log-odds level off
    deviation: Values  # of each value; for probabilities, in log-odds
    rounding: Values  # the least error of each value
    steady: Flags  # the values that follow no close call
    widening: float
    in_steps: bool  # whether the values are quantised
    peak_limit: float = 1.0
    spread_limits: Values = field(default_factory=lambda: np.ones(1))
    bias_limits: Values = field(default_factory=lambda: np.ones(1))

    def excess(self, wanted: Values, found: Values, resolution: float = 0.0) -> Excess:
        """The error as a share of its limits. `resolution` is the step of printed values."""
        error = _known(found - wanted)
        if resolution:
            error -= error.clip(-resolution / 2, resolution / 2)
        allowed = self.allowed(self.deviation, error, _moves(wanted, found, self.edge))
        scores = np.abs(error) / allowed
        index = int(scores.argmax())
        ratios = {
            "some values are too far off": scores.flat[index] / self.peak_limit,
            "most values are too far off": (_rms(scores * self.steady) / self.spread_limits).max(),
        }
        measure = max(ratios, key=ratios.__getitem__)
        ratio = float(ratios[measure])
        if ratio > 1 and self.widening > 1:
            # Noise that the desktop can only extrapolate has a longer tail, so doubt lasts longer.
            ratio = 1 + (ratio - 1) / (HEADROOM * self.widening)
        columns = np.arange(scores.shape[1])
        indices = np.tile(np.append(scores.argmax(axis=0) * len(columns) + columns, index), 2)
        leaning = np.zeros_like(error) if self._may_lean(error) else error
        biases = Biases(self.biases(leaning), self.bias_limits, indices)
        tolerance = float(allowed.flat[index] * self.peak_limit)
        excess = Excess(ratio, measure, index, tolerance, biases)
        shares = np.abs(biases.errors) / biases.limits
        if shares.max() > excess.ratio:
            return _biased(excess, int(shares.argmax()), float(shares.max()))
        return excess

    def is_rounding(self, error: Values) -> bool:
        """Whether no value is off by more than one rounding step, to the nearest step."""
        return bool((np.abs(error) / self.rounding).max().round() <= 1)

    def _may_lean(self, error: Values) -> bool:
        """Whether rounding could explain a bias. Truncating integers raises only negative ones."""
        raised = error[self.centre >= 0] > 0
        return self.is_rounding(error) and not (self.in_steps and 2 * raised.sum() > raised.size)

    def is_slight(self, wanted: Values, found: Values) -> bool:
        """Whether a change is too small to count as a fault, or no more than rounding."""
        error = np.abs(_known(found - wanted))
        is_small = _rms(error) <= SLIGHT * _rms(self.centre)
        is_rounding = error <= np.maximum(
            HEADROOM * self.rounding, _PROBABILITY_EDGE * (self.edge > 0)
        )
        return bool((is_small | is_rounding.all(axis=0)).all())

    @property
    def norm(self) -> float:
        """The root of the sum of the squared errors of a typical healthy run."""
        return float(np.sqrt(_known((self.deviation * self._slope) ** 2 + self.rounding**2).sum()))

    def allowed(self, deviation: Values, error: Values, moves: Values) -> Values:
        """The standard deviation of each value in its own unit, in the direction of its error."""
        if self.edge.any():
            slope = np.divide(error, moves, out=self._slope.copy(), where=moves != 0)
            deviation = deviation * slope
        allowed: Values = np.sqrt(deviation**2 + self.rounding**2)
        return allowed

    @cached_property
    def _slope(self) -> Values:
        return _slope(self.centre, self.edge)

    @cached_property
    def weighted(self) -> Values:
        """The centre, weighted so that the quiet values decide the scale."""
        variance = (self.deviation * self._slope) ** 2 + self.rounding**2
        weighted: Values = self.centre * self.steady / variance
        return weighted

    @cached_property
    def signal(self) -> Values:
        return _sums(self.weighted * self.centre).clip(np.finfo(float).tiny)

    def biases(self, error: Values) -> Values:
        """The change of scale of each column and of the table, and then that of their sums."""
        gains = _sums(self.weighted * error) / self.signal
        return np.concatenate([gains, _sums(error * self.steady)])


def measured(
    centre: Values,
    healthy: Sequence[Values],
    stressed: Sequence[Values],
    arithmetic: Arithmetic,
    samples: int,
) -> Noise:
    """The noise that healthy runs show. Whatever a stressed run did to a value is allowed too."""
    from scipy import special

    traits, widening = arithmetic.traits, arithmetic.widening
    is_probability = np.logical_and.reduce(
        [((run >= 0) & (run <= 1) | np.isnan(run)).all(axis=0) for run in (centre, *healthy)]
    )
    edge = np.where(is_probability, _PROBABILITY_EDGE + 2 * traits.step, 0.0)
    errors = [_known(run - centre) * widening for run in healthy]
    moves = [_moves(centre, run, edge) * widening for run in healthy]
    squares = sum((one**2 for one in moves), np.zeros_like(centre))
    own = squares / max(1, len(moves))
    shown = sum((one != 0 for one in moves), np.zeros(centre.shape, np.int16)) >= _ENOUGH_RUNS
    shown &= centre.size <= _SMALL_TABLE
    known, quantile = _known(centre), _quantile(centre.size * samples)
    rounding, reach = _rounding(known, arithmetic, shown), _reach(centre, stressed, edge)
    least = _level(known, own, edge, shown, traits.decided)
    # A value that jumped under stress follows a close call. Only its distance is then limited.
    usual = np.maximum(np.sqrt(own), least) + rounding / _slope(known, edge)
    steady = reach <= HEADROOM * quantile * usual
    least = np.maximum(least, np.where(steady, reach, HEADROOM * reach) / quantile)
    deviation = np.maximum(np.sqrt(own), least)
    noise = Noise(known, edge, deviation, rounding, steady, widening, bool(traits.step))
    # Each healthy run is measured as a device's would be, against the noise of the other runs.
    peak, spread = 0.0, np.ones(centre.shape[1])
    for error, move in zip(errors, moves, strict=True):
        others = np.sqrt((squares - move**2).clip(0) / max(1, len(moves) - 1))
        scores = np.abs(error) / noise.allowed(np.maximum(others, least), error, move)
        peak, spread = max(peak, float(scores.max())), np.maximum(spread, _rms(scores * steady))
    rows, columns = centre.shape
    by_chance = np.sqrt(special.chdtri(rows, CHANCE / columns / samples) / rows)
    return replace(
        noise,
        peak_limit=max(quantile, HEADROOM * peak),
        spread_limits=np.maximum(HEADROOM * spread, by_chance),
        bias_limits=_bias_limits(noise, errors, samples),
    )


def rounding_share(is_coarse: bool) -> float:
    """The least noise of a value, as a share of its size. Coarse arithmetic is fp16 or integer."""
    return _FP16_ROUNDING if is_coarse else _FP32_ROUNDING


def _level(centre: Values, own: Values, edge: Values, shown: Flags, decided: bool) -> Values:
    """The least deviation of each value. A few runs say little about a single value."""
    if decided:
        level = np.sqrt(np.median(own, axis=0))  # the jumps of some are no noise of the others
    else:
        # A saturated probability shows little of the noise in its log-odds.
        variety = np.abs(centre * (1 - centre))
        visible = np.divide(variety, variety + edge, out=np.ones_like(centre), where=edge > 0)
        level = np.sqrt(own.sum(axis=0) / (visible**2).sum(axis=0).clip(1))
        # Nor is a column quieter, for its size, than most columns of its kind.
        sizes = np.where(edge > 0, 1.0, _rms(centre))
        for kind in (edge > 0, (edge == 0) & (sizes > 0)):
            if kind.any():
                usual = np.median(level[kind] / sizes[kind])
                level[kind] = np.maximum(level[kind], usual * sizes[kind])
    # A score must not get the noise of a coordinate in the same column.
    return np.where(shown, np.minimum(level, HEADROOM**2 * np.sqrt(own)), level)


def _reach(centre: Values, stressed: Sequence[Values], edge: Values) -> Values:
    """The furthest that each value went under stress; infinite if it vanished."""
    reach = np.zeros_like(centre)
    for run in stressed:
        moves = np.abs(_moves(centre, run, edge))
        reach = np.maximum(reach, np.where(np.isnan(run) & ~np.isnan(centre), np.inf, moves))
    return reach


def _rounding(centre: Values, arithmetic: Arithmetic, shown: Flags) -> Values:
    traits = arithmetic.traits
    share = rounding_share(arithmetic.fp16 or traits.quantised)
    # Values that a model rules out with a constant such as -1e9 arrive as NaN, and so as 0.
    size = np.where(shown, np.abs(centre), np.hypot(centre, _rms(centre)))
    least = _NEGLIGIBLE if traits.squashed or not centre.any() else np.abs(centre).max() * 1e-7
    return np.maximum(share * size, max(least, traits.step, _FP16_SMALLEST * arithmetic.fp16))


def _bias_limits(noise: Noise, errors: Sequence[Values], samples: int) -> Values:
    """The limits of `Noise.biases`. They are tight, because rounding has hardly any bias."""
    from scipy import special

    centre, rounding = noise.centre, noise.rounding
    count = 2 * (centre.shape[1] + 1) * samples
    seen = np.array([noise.biases(error) for error in errors or [np.zeros_like(centre)]])
    student = -special.stdtrit(max(2, len(errors)), CHANCE / count / 2)
    by_runs = np.maximum(student * _rms(seen), HEADROOM * np.abs(seen).max(axis=0))
    # If the runs showed nothing, every value is still rounded, and kernels can lean one way.
    moved = np.logical_or.reduce([centre != 0, *(error != 0 for error in errors)])
    gains = np.sqrt(_sums((noise.weighted * rounding) ** 2)) / noise.signal
    sums = np.sqrt(_sums(np.where(moved, rounding, 0) ** 2) + rounding.max() ** 2)
    leaning = _LEAST_BIAS * np.append(np.full(centre.shape[1], noise.widening), 1)
    least = np.hypot(
        np.concatenate([gains, sums]) / 2,
        np.concatenate([leaning, leaning * _sums(np.abs(centre))]),
    )
    limits: Values = np.hypot(by_runs, _quantile(count) * least)
    return limits


def _quantile(count: int) -> float:
    """The standard deviations that the largest of `count` normal errors stays within."""
    return -NormalDist().inv_cdf(CHANCE / count / 2)


def _moves(start: Values, end: Values, edge: Values) -> Values:
    """The change of each value. That of a probability is in log-odds, where its noise is even."""
    moves = end - start
    if (columns := edge > 0).any():
        moves[:, columns] = _log_odds(end[:, columns], edge[columns])
        moves[:, columns] -= _log_odds(start[:, columns], edge[columns])
    return _known(moves)


def _log_odds(values: Values, edge: Values) -> Values:
    inside = values.clip(0, 1)
    odds: Values = np.log((inside + edge) / (1 - inside + edge)) + (values - inside) / edge
    return odds


def _slope(values: Values, edge: Values) -> Values:
    """How much each value changes for one unit of `_moves`."""
    return np.where(edge > 0, (values + edge) * (1 - values + edge) / (1 + 2 * edge), 1.0)


def _known(values: Values) -> Values:
    return np.where(np.isfinite(values), values, 0.0)


def _rms(values: Values) -> Values:
    rms: Values = np.sqrt(np.einsum("ij,ij->j", values, values) / len(values))
    return rms


def _sums(values: Values) -> Values:
    """The sum of each column, and then that of all."""
    columns = values.sum(axis=0)
    return np.append(columns, columns.sum())
