"""Whether the head is worse than the base, from pairs of launches taken one after the other.

The two mistakes have a guard each. A regression is missed only if the change's interval lies wholly
below the threshold. An alarm needs evidence that chance gives, in any case of a PR and at any
point of the sampling, at most `FALSE_ALARM_RATE` of the time. See docs/methods/gate.md.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist, fmean

from farm.records.comparisons import ComparisonVerdict
from farm.records.results import Side

# The costs (`Metric.cost`) of a launch of the base and of its neighbour, a launch of the head.
Pair = tuple[float, float]

FALSE_ALARM_RATE = 0.005
MIN_PAIRS = 6

_OPENING = (False, True, True, False, False, True)
_TRIM = 0.2
# The chance that one look's interval ends below the true change, in the first looks.
_TAIL = 0.008
_EARLY_PAIRS = 10
# Timers are coarse, so a few launches can agree exactly; no device is steadier than this.
_LEAST_SPREAD = 0.002
# Bets on "the head is the slower of the pair": a share of the capital, the largest part of it
# staked on one pair, and the difference, in thresholds, from which nearly all that is staked.
_BETS = ((0.5, 0.97, 0.1), (0.25, 0.8, 0.5), (0.25, 0.55, 1.2))
_BET_SCALE = 0.05


@cache
def order(pair: int) -> tuple[Side, Side]:
    """Which side goes first in the pair with this index.

    The pairs before the first look are balanced, which cancels drift. After them a seeded coin
    decides, since every pattern, ABBA included, is in step with some periodic disturbance.
    """
    head_first = _OPENING[pair] if pair < MIN_PAIRS else random.Random(pair).random() < 0.5
    return ("head", "base") if head_first else ("base", "head")


@dataclass(frozen=True)
class Question:
    """What an A/B test is asked about one metric."""

    # The ratio of costs that is a regression.
    failing_ratio: float
    # The number of comparisons that share the false-alarm rate.
    comparisons: float
    # If true, a change as large as the threshold must be caught, so one of half its size may fail
    # too. If false, only a change that is measured to reach the threshold fails.
    must_catch: bool = True

    @property
    def threshold(self) -> float:
        return max(math.log(self.failing_ratio), _LEAST_SPREAD)


@dataclass(frozen=True)
class Answer:
    """The ratio of the head's cost to the base's, with its interval."""

    verdict: ComparisonVerdict
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    settled: bool = False  # more pairs would add nothing


def answer(pairs: Sequence[Pair], question: Question) -> Answer:
    """The verdict if there were no more pairs, however few there are."""
    ratios = _log_ratios(pairs)
    if len(pairs) < MIN_PAIRS:
        return Answer("inconclusive", math.exp(_trimmed_mean(ratios)) if pairs else None)
    change = _LogRatio.of(ratios)
    decide = _to_catch_threshold if question.must_catch else _from_threshold
    verdict, settled = decide(ratios, change, question)
    ratio, low, high = map(math.exp, (change.estimate, change.low, change.high))
    return Answer(verdict, ratio, low, high, settled)


def pairs_to_prove(comparisons: float) -> int:
    """The fewest pairs that can show a change, however large it is."""
    count = MIN_PAIRS
    while not _proven([math.inf] * count, 1.0, comparisons):
        count += 1
    return count


def detectable_percent(pairs: Sequence[Pair], affordable: int, comparisons: float) -> float | None:
    """The least threshold at which `affordable` pairs, as noisy as these, catch 19 slowdowns in 20.

    None if there are too few pairs to know the noise, or too few affordable to prove anything.
    """
    spare = affordable - pairs_to_prove(comparisons) + 1
    if len(pairs) < MIN_PAIRS or spare < 1:
        return None
    # With a signal of z standard errors, the log of the evidence is about normal, with a mean of
    # z²/2 and a deviation of z. Bets on signs waste about as many pairs as they need at the least.
    power = NormalDist().inv_cdf(0.95)
    z = power + math.sqrt(power**2 + 2 * math.log(len(_BETS) * comparisons / FALSE_ALARM_RATE))
    return 100 * math.expm1(z * _spread(_log_ratios(pairs)) / math.sqrt(spare))


@dataclass(frozen=True)
class _LogRatio:
    """The log of the head's cost over the base's: a trimmed mean, and its interval."""

    estimate: float
    low: float
    high: float

    @classmethod
    def of(cls, ratios: Sequence[float]) -> "_LogRatio":
        estimate = _trimmed_mean(ratios)
        margin = _errors_in_margin(len(ratios)) * _spread(ratios) / math.sqrt(len(ratios))
        return cls(estimate, estimate - margin, estimate + margin)


def _to_catch_threshold(
    ratios: Sequence[float], change: _LogRatio, question: Question
) -> tuple[ComparisonVerdict, bool]:
    """The verdict, and whether it is settled."""
    threshold, comparisons = question.threshold, question.comparisons
    if change.high >= threshold:
        suspect = change.low > 0 and change.estimate > threshold / 2
        worse = suspect and _proven(ratios, threshold, comparisons)
        return ("worse", True) if worse else ("inconclusive", False)
    if change.estimate >= -threshold / 2:
        return "same", True
    # It is not worse, but it looks like a gain, which is worth the launches to prove.
    gain = change.high < 0 and _proven([-ratio for ratio in ratios], threshold, comparisons)
    return ("better", True) if gain else ("same", False)


def _from_threshold(
    ratios: Sequence[float], change: _LogRatio, question: Question
) -> tuple[ComparisonVerdict, bool]:
    """A proven change whose interval holds the threshold is decided by its estimate in the end."""
    threshold = question.threshold
    if change.high < threshold:
        return "same", True
    # The bets are sized for a change of a few percent, and are all but full for any larger one.
    if change.low <= 0 or not _proven(ratios, min(threshold, _BET_SCALE), question.comparisons):
        return "inconclusive", False
    return ("worse" if change.estimate >= threshold else "same"), change.low >= threshold


def _proven(ratios: Sequence[float], threshold: float, comparisons: float) -> bool:
    """Whether betting on positive ratios has won more than luck can explain.

    If the sides are alike, a ratio is as likely to be negative as positive, whatever the shape of
    the noise, so every bet is fair. By Ville's inequality, fair bets ever multiply a capital by k
    with a chance of at most 1/k, no matter how often one looks.
    """
    capital = sum(
        share * math.prod(1 + stake * math.tanh(ratio / (scale * threshold)) for ratio in ratios)
        for share, stake, scale in _BETS
    )
    return capital >= comparisons / FALSE_ALARM_RATE


def _log_ratios(pairs: Sequence[Pair]) -> list[float]:
    return sorted(math.log(head / base) for base, head in pairs)


def _trimmed(count: int) -> int:
    """How many values are left out at each end."""
    return int(_TRIM * count)


def _trimmed_mean(ordered: Sequence[float]) -> float:
    cut = _trimmed(len(ordered))
    return fmean(ordered[cut : len(ordered) - cut])


def _spread(ordered: Sequence[float]) -> float:
    """The trimmed mean's standard error times the root of the count, by Yuen's formula."""
    count, cut = len(ordered), _trimmed(len(ordered))
    kept = ordered[cut : count - cut]
    winsorised = [kept[0]] * cut + list(kept) + [kept[-1]] * cut
    centre = fmean(winsorised)
    squares = sum((value - centre) ** 2 for value in winsorised)
    return max(math.sqrt(count * squares / (len(kept) * (len(kept) - 1))), _LEAST_SPREAD)


@cache
def _errors_in_margin(count: int) -> float:
    """Student's t for this look. Later looks get less of the risk, so that its sum stays small."""
    tail = _TAIL * min(1.0, _EARLY_PAIRS / count) ** 2
    from scipy.special import stdtrit  # Slow to import, and most runs compare nothing.

    return float(stdtrit(count - 2 * _trimmed(count) - 1, 1 - tail))
