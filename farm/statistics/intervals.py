"""One figure for a case's launches, with its uncertainty."""

from collections.abc import Sequence
from math import comb
from statistics import median

# What the range of five launches, the default, achieves. From six on, 95% is within reach.
_CONFIDENCE_OF_FIVE = 15 / 16
_CONFIDENCE = 0.95


def latency(medians_ms: Sequence[float]) -> tuple[float, float | None, float | None]:
    """The median of at least one launch, and the ends of its confidence interval.

    The ends are two of the launches, so the interval holds whatever their distribution: at 95%,
    or 94% for five launches. Fewer than five give no interval.
    """
    ordered = sorted(medians_ms)
    count = len(ordered)
    confidence = _CONFIDENCE if count > 5 else _CONFIDENCE_OF_FIVE
    rank, ways_to_miss = 0, 0
    while (ways_to_miss := ways_to_miss + 2 * comb(count, rank)) / 2**count <= 1 - confidence:
        rank += 1
    if not rank:
        return median(ordered), None, None
    return median(ordered), ordered[rank - 1], ordered[-rank]
