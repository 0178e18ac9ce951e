"""Whether the head is slower than the base, from pairs of launches taken one after the other.

The two mistakes have a guard each. A slowdown is missed only if the change's interval lies wholly
below the threshold. An alarm needs evidence that chance gives, in any case of a PR and at any
point of the sampling, at most `FALSE_ALARM_RATE` of the time. See docs/methods/gate.md.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist, fmean

from farm.records.gate import Speed, SpeedVerdict
from farm.records.results import Side

# The latencies of a launch of the base and of its neighbour, a launch of the head.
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


@cache
def order(pair: int) -> tuple[Side, Side]:
    """Which side goes first in the pair with this index.

    The pairs before the first look are balanced, which cancels drift. After them a seeded coin
    decides, since every pattern, ABBA included, is in step with some periodic disturbance.
    """
    head_first = _OPENING[pair] if pair < MIN_PAIRS else random.Random(pair).random() < 0.5
    return ("head", "base") if head_first else ("base", "head")


def judge(pairs: Sequence[Pair], threshold_percent: float, cases: int) -> Speed | None:
    """The verdict if it is clear, or None to ask for another pair.

    `cases` is the number of comparisons that share the false-alarm rate.
    """
    if len(pairs) < MIN_PAIRS:
        return None
    speed = conclude(pairs, threshold_percent, cases)
    # Not slower, but it looks like a gain, which is worth the launches to prove.
    promising = speed.verdict == "same" and (speed.change_percent or 0) < -threshold_percent / 2
    return None if speed.verdict == "inconclusive" or promising else speed


def conclude(pairs: Sequence[Pair], threshold_percent: float, cases: int) -> Speed:
    """The verdict when there will be no more pairs, however few there are."""
    ratios = _log_ratios(pairs)
    if len(pairs) < MIN_PAIRS:
        rough = _percent(_trimmed_mean(ratios)) if pairs else None
        return Speed("inconclusive", rough, None, None, threshold_percent, len(pairs))
    change = _Change.of(ratios)
    return Speed(
        _verdict(ratios, change, math.log1p(threshold_percent / 100), cases),
        _percent(change.estimate),
        _percent(change.low),
        _percent(change.high),
        threshold_percent,
        len(pairs),
    )


def pairs_to_prove(cases: int) -> int:
    """The fewest pairs that can show a change, however large it is."""
    count = MIN_PAIRS
    while not _proven([math.inf] * count, 1.0, cases):
        count += 1
    return count


def detectable_percent(pairs: Sequence[Pair], affordable: int, cases: int) -> float | None:
    """The least threshold at which `affordable` pairs, as noisy as these, catch 19 slowdowns in 20.

    None if there are too few pairs to know the noise, or too few affordable to prove anything.
    """
    spare = affordable - pairs_to_prove(cases) + 1
    if len(pairs) < MIN_PAIRS or spare < 1:
        return None
    # With a signal of z standard errors, the log of the evidence is about normal, with a mean of
    # z²/2 and a deviation of z. Bets on signs waste about as many pairs as they need at the least.
    power = NormalDist().inv_cdf(0.95)
    z = power + math.sqrt(power**2 + 2 * math.log(len(_BETS) * cases / FALSE_ALARM_RATE))
    return _percent(z * _spread(_log_ratios(pairs)) / math.sqrt(spare))


@dataclass(frozen=True)
class _Change:
    """The log of the head's latency over the base's: a trimmed mean, and its interval."""

    estimate: float
    low: float
    high: float

    @classmethod
    def of(cls, ratios: Sequence[float]) -> "_Change":
        estimate = _trimmed_mean(ratios)
        margin = _errors_in_margin(len(ratios)) * _spread(ratios) / math.sqrt(len(ratios))
        return cls(estimate, estimate - margin, estimate + margin)


def _verdict(
    ratios: Sequence[float], change: _Change, threshold: float, cases: int
) -> SpeedVerdict:
    if change.high >= threshold:
        suspect = change.low > 0 and change.estimate > threshold / 2
        return "slower" if suspect and _proven(ratios, threshold, cases) else "inconclusive"
    gain = change.high < 0 and change.estimate < -threshold / 2
    return "faster" if gain and _proven([-r for r in ratios], threshold, cases) else "same"


def _proven(ratios: Sequence[float], threshold: float, cases: int) -> bool:
    """Whether betting on positive ratios has won more than luck can explain.

    If the sides are alike, a ratio is as likely to be negative as positive, whatever the shape of
    the noise, so every bet is fair. By Ville's inequality, fair bets ever multiply a capital by k
    with a chance of at most 1/k, no matter how often one looks.
    """
    capital = sum(
        share * math.prod(1 + stake * math.tanh(ratio / (scale * threshold)) for ratio in ratios)
        for share, stake, scale in _BETS
    )
    return capital >= cases / FALSE_ALARM_RATE


def _log_ratios(pairs: Sequence[Pair]) -> list[float]:
    # A runner that counts in microseconds reports 0 for a tiny model.
    nanosecond_ms = 1e-6
    return sorted(
        math.log(max(head, nanosecond_ms) / max(base, nanosecond_ms)) for base, head in pairs
    )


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


def _percent(log_ratio: float) -> float:
    return 100 * math.expm1(log_ratio)
