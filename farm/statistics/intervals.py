"""One figure for a case's launches, with its uncertainty."""

import math
import statistics
from collections.abc import Sequence

import numpy as np

from farm.records.metrics import Estimate

# With fewer launches there is no interval.
MIN_LAUNCHES = 5
# What the range of five launches, the default, achieves. From six on, 95% is within reach.
_CONFIDENCE_OF_FIVE = 15 / 16
_CONFIDENCE = 0.95


def median(values: Sequence[float]) -> Estimate:
    """The median of one value from each launch, with its confidence interval.

    The ends are two of the launches, so the interval holds whatever their distribution: at 95%,
    or 94% for five launches.
    """
    ordered = sorted(values)
    count = len(ordered)
    confidence = _CONFIDENCE if count > MIN_LAUNCHES else _CONFIDENCE_OF_FIVE
    rank, ways = 0, 0
    while (ways := ways + 2 * math.comb(count, rank)) / 2**count <= 1 - confidence:
        rank += 1
    if not rank:
        return Estimate(statistics.median(ordered))
    return Estimate(statistics.median(ordered), ordered[rank - 1], ordered[-rank])


def samples_needed(share: float) -> int:
    """The fewest samples of which, with 95% confidence, at least one lies above a percentile.

    With fewer, the samples put no upper bound on that percentile. It is 29 for p90, 299 for p99.
    """
    return math.ceil(math.log(1 - _CONFIDENCE) / math.log(share))


def percentile(launches: Sequence[Sequence[float]], share: float) -> Estimate | None:
    """A percentile of all the launches' samples together, or None if there are too few.

    The interval is Woodruff's: it finds how uncertain the share of samples below the percentile
    is, from the differences between launches, and reads the samples at the ends of that range.
    """
    sizes = np.array([len(launch) for launch in launches])
    if sizes.sum() < samples_needed(share):
        return None
    pooled, count = np.concatenate(launches), len(launches)
    value = float(np.quantile(pooled, share, method="inverted_cdf"))
    if count < MIN_LAUNCHES:
        return Estimate(value)
    below = np.array([np.count_nonzero(np.less_equal(launch, value)) for launch in launches])
    residuals = below - sizes * below.sum() / sizes.sum()
    between_launches = count / (count - 1) * float(residuals @ residuals) / len(pooled) ** 2
    error = math.sqrt(max(between_launches, share * (1 - share) / len(pooled)))
    ends = np.clip(share + _student_t(count - 1) * error * np.array([-1, 1]), 0, 1)
    return Estimate(value, *map(float, np.quantile(pooled, ends, method="inverted_cdf")))


def _student_t(freedom: int) -> float:
    """Student's t for a 95% interval. The series is within 2% from four degrees of freedom on,
    and spares every run the import of SciPy.
    """
    z = statistics.NormalDist().inv_cdf((1 + _CONFIDENCE) / 2)
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
