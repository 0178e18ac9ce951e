"""Scores over the samples of a data set: their intervals, and the difference between two.

The uncertainty is that of the samples, which stand for all that the model will ever see. See
docs/methods/quality.md.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.records.metrics import Estimate

_CONFIDENCE = 0.95
_Z = NormalDist().inv_cdf((1 + _CONFIDENCE) / 2)


@dataclass(frozen=True, eq=False)
class SampleScore:
    """A score in percent, with what is needed to tell how far it depends on the samples."""

    percent: float
    samples: int
    # The score again with each sample, or each group of samples, left out in turn.
    left_out: NDArray[np.float64]
    hits: NDArray[np.bool_] | None = None  # for each sample, if each is simply right or wrong
    # A perplexity is no share. Its `percent` is the value itself, and its changes are in percent.
    is_share: bool = True

    @classmethod
    def of_mean(cls, shares: NDArray[Any]) -> "SampleScore":
        """The mean of a value from 0 to 1 for each sample."""
        values = shares.astype(np.float64)
        total, count = float(values.sum()), len(values)
        hits = values == 1 if np.isin(values, (0, 1)).all() else None
        return cls(100 * total / count, count, 100 * (total - values) / max(count - 1, 1), hits)

    @classmethod
    def of_ratio(cls, parts: NDArray[Any], wholes: NDArray[Any]) -> "SampleScore":
        """The sum of the samples' parts over the sum of their wholes, none of which is 0."""
        part, whole = float(parts.sum()), float(wholes.sum())
        left_out = 100 * (part - parts) / np.maximum(whole - wholes, 1)
        return cls(100 * part / whole, len(parts), left_out)

    @property
    def estimate(self) -> Estimate:
        """With Wilson's interval for hits, and otherwise the jackknife's."""
        if self.hits is not None:
            return share(int(self.hits.sum()), len(self.hits))
        if len(self.left_out) < 2:
            return Estimate(self.percent)
        if not self.is_share:
            factor = math.exp(_margin(np.log(self.left_out)))
            return Estimate(self.percent, self.percent / factor, self.percent * factor)
        margin = _margin(self.left_out)
        return Estimate(
            self.percent, max(self.percent - margin, 0), min(self.percent + margin, 100)
        )


@dataclass(frozen=True)
class Difference:
    """The head's score less the base's on the same samples, in points."""

    points: float
    low: float | None
    high: float | None
    # The chance of so large a difference in this direction, if neither side were the better.
    chance: float


def share(hits: int, count: int) -> Estimate:
    """A share in percent, with Wilson's interval."""
    centre = (hits + _Z**2 / 2) / (count + _Z**2)
    margin = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4) / (count + _Z**2)
    percent = 100 * hits / count
    low, high = max(100 * (centre - margin), 0), min(100 * (centre + margin), 100)
    return Estimate(percent, min(low, percent), max(high, percent))


def difference(base: SampleScore, head: SampleScore) -> Difference:
    """Only the samples on which the two differ add to its uncertainty."""
    from scipy.special import bdtr, stdtr  # Slow to import, and most runs compare nothing.

    if not head.is_share:
        return _relative_difference(base, head)
    points = head.percent - base.percent
    if base.hits is not None and head.hits is not None:
        lost, won = int((base.hits & ~head.hits).sum()), int((head.hits & ~base.hits).sum())
        # McNemar's exact test, and Agresti and Min's interval.
        chance = float(bdtr(min(lost, won), lost + won, 0.5)) if lost != won else 1.0
        count = len(base.hits) + 2
        centre = 100 * (won - lost) / count
        margin = 100 * _Z * math.sqrt(lost + won + 1 - (won - lost) ** 2 / count) / count
        low, high = min(centre - margin, points), max(centre + margin, points)
        return Difference(points, max(low, -100), min(high, 100), chance)
    left_out = head.left_out - base.left_out
    if len(left_out) < 2:
        return Difference(points, None, None, 1.0)
    error = max(_standard_error(left_out), 1e-12)
    # However well a few groups agree, luck alone puts them all on one side this often.
    chance = max(float(stdtr(len(left_out) - 1, -abs(points) / error)), 0.5 ** len(left_out))
    margin = _margin(left_out)
    return Difference(points, max(points - margin, -100), min(points + margin, 100), chance)


def _relative_difference(base: SampleScore, head: SampleScore) -> Difference:
    """The difference of the logarithms, as a change in percent."""
    sides = (SampleScore(math.log(s.percent), s.samples, np.log(s.left_out)) for s in (base, head))
    found = difference(*sides)
    low, high = (end if end is None else 100 * math.expm1(end) for end in (found.low, found.high))
    return Difference(100 * math.expm1(found.points), low, high, found.chance)


def _standard_error(left_out: NDArray[np.float64]) -> float:
    return math.sqrt((len(left_out) - 1) * float(left_out.var()))


def _margin(left_out: NDArray[np.float64]) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(len(left_out) - 1, (1 + _CONFIDENCE) / 2)) * _standard_error(left_out)
