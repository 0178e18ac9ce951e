"""One metric of a head against its baseline, from pairs of launches, samples or two values."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from farm.records.comparisons import Comparison, ComparisonVerdict
from farm.records.metrics import LATENCY, Estimate, Metric, Threshold
from farm.statistics import paired, samples
from farm.statistics.samples import SampleScore

# The share of the false-alarm rate that latency gets. The other metrics share the rest, since
# their thresholds are wide and a change that reaches one is soon proven.
_LATENCY_SHARE = 0.9
# A metric without a threshold gets an interval like the others, as if it had this one.
_ONLY_SHOWN = Threshold(5)


def comparisons_for(metric: Metric, gated: Collection[str], cases: int) -> float:
    """Among how many comparisons the false-alarm rate is shared, for this metric of one case.

    `gated` names the metrics that can fail. Over those of all cases, the shares add up to one.
    """
    others = len(set(gated) - {LATENCY})
    if metric.name == LATENCY:
        return cases / _LATENCY_SHARE if others else cases
    return cases * max(others, 1) / (1 - _LATENCY_SHARE)


def of_pairs(
    metric: Metric,
    threshold: Threshold | None,
    pairs: Sequence[tuple[float, float]],
    comparisons: float,
) -> tuple[Comparison, bool]:
    """From the metric's values in each pair of launches. Also says whether it is settled."""
    if not pairs:
        return Comparison("inconclusive" if threshold else "same"), not threshold
    before = sorted(base for base, _ in pairs)[len(pairs) // 2]
    failing = metric.failing_ratio(threshold or _ONLY_SHOWN, before)
    question = paired.Question(failing, comparisons, must_catch=metric.name == LATENCY)
    found = paired.answer([(metric.cost(a), metric.cost(b)) for a, b in pairs], question)
    low = high = None
    if found.low and found.high:
        low, high = sorted(map(metric.change_of_cost, (found.low, found.high)))
    verdict: ComparisonVerdict = found.verdict if threshold else "same"
    change = metric.change_of_cost(found.ratio) if found.ratio else None
    limit = round(abs(metric.change_of_cost(failing)), 9) if threshold else None
    return Comparison(verdict, change, low, high, limit, len(pairs)), found.settled or not threshold


def of_samples(
    metric: Metric,
    threshold: Threshold | None,
    base: SampleScore,
    head: SampleScore,
    comparisons: float,
) -> Comparison:
    """For a score that both sides have from the same samples.

    A loss that reaches the threshold fails if it is proven, and otherwise leaves no verdict.
    """
    change = samples.difference(base, head)
    found = Comparison("same", change.points, change.low, change.high, samples=head.samples)
    if threshold is None:
        return found
    limit = abs(metric.change_of_cost(metric.failing_ratio(threshold, base.percent)))
    found = replace(found, threshold=round(limit, 9))
    proven = change.chance <= paired.FALSE_ALARM_RATE / comparisons
    if metric.is_regression(threshold, base.percent, head.percent):
        unproven = replace(found, verdict="inconclusive", obstacle="samples")
        return replace(found, verdict="worse") if proven else unproven
    is_gain = metric.is_regression(threshold, head.percent, base.percent)
    return replace(found, verdict="better") if proven and is_gain else found


def of_estimates(
    metric: Metric, threshold: Threshold | None, before: Estimate, after: Estimate
) -> Comparison:
    """For two runs that were not interleaved.

    The interval is the widest that the two runs' own intervals allow, and a verdict needs all of
    it on one side of the threshold.
    """
    if metric.exact:
        return of_values(metric, threshold, before.value, after.value)
    change = metric.change(before.value, after.value)
    if before.low is None or before.high is None or after.low is None or after.high is None:
        return Comparison("inconclusive" if threshold else "same", change)
    low, high = metric.change(before.high, after.low), metric.change(before.low, after.high)
    if threshold is None:
        return Comparison("same", change, low, high)
    failing = metric.failing_ratio(threshold, before.value)
    best, worst = sorted(map(metric.cost_of_change, (low, high)))
    verdict: ComparisonVerdict = "inconclusive"
    if best > failing:
        verdict = "worse"
    elif worst < 2 - failing:
        verdict = "better"
    elif worst <= failing and (best >= 2 - failing or metric.name != LATENCY):
        verdict = "same"
    return Comparison(verdict, change, low, high, round(abs(metric.change_of_cost(failing)), 9))


def of_values(
    metric: Metric, threshold: Threshold | None, before: float, after: float
) -> Comparison:
    """For a metric that is the same in every launch."""
    change = metric.change(before, after)
    if threshold is None:
        return Comparison("same", change, change, change)
    limit = abs(metric.change_of_cost(metric.failing_ratio(threshold, before)))
    worse = metric.is_regression(threshold, before, after)
    return Comparison("worse" if worse else "same", change, change, change, limit)
