"""Which of several candidates to ship: the fastest that keeps its budgets and its quality."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from farm.policy.rules import Rules
from farm.records.candidates import Candidacy, Objection
from farm.records.comparisons import Comparison
from farm.records.findings import Assessment
from farm.records.metrics import AGREEMENT, DELEGATED, LATENCY, METRICS, SUSTAINED, Metric
from farm.records.results import RAN, Result

# A smaller difference in time, memory or size neither beats a rival nor keeps from beating it.
_NOTABLE_RATIO = 1.05


def way(result: Result) -> tuple[str, str, str]:
    """What runs the model. Candidates that share this stand side by side."""
    return result.key.delegate, result.key.runtime, result.key.runner


def as_candidate(found: Assessment, rules: Rules) -> Assessment:
    """A check's assessment without what is no fault in a candidate, such as being slower."""

    def counts(metric: str | None) -> bool:
        return metric is None or METRICS[metric].scored or metric in rules.asked - {LATENCY}

    findings = [
        replace(one, excuse=one.excuse if one.excuse and one.excuse.kind == "expected" else None)
        for one in found.findings
        if one.kind not in ("slower", "regressed", "lost delegation")
        or (one.metric and counts(one.metric))
    ]
    doubts = [one for one in found.doubts if one.kind != "unclear" or counts(one.metric)]
    return replace(found, findings=tuple(findings), doubts=tuple(doubts), advisory=False)


def objections(result: Result, against_first: Mapping[str, Comparison] | None) -> list[Objection]:
    """`against_first` has its scores against the first candidate's, or is None without that."""
    found = [] if result.status == "ok" else [Objection("status")]
    if result.status not in RAN:
        return found
    found += (Objection("finding", one.metric) for one in result.findings if not one.excuse)
    found += (Objection("doubt", one.metric) for one in result.assessment.doubts)
    if result.scoring and result.scoring.near_chance:
        found.append(Objection("near chance"))
    if not result.scoring and (not result.accuracy or result.accuracy.verdict == "inconclusive"):
        found.append(Objection("unverified"))
    if against_first is None:
        return [*found, Objection("no baseline")]
    losses = (
        Objection("first delegate", name, one.change)
        for name, one in against_first.items()
        if one.verdict in ("worse", "inconclusive")
    )
    return found or list(losses)


def decide(
    choice: int, results: Sequence[Result], objected: Mapping[int, list[Objection]]
) -> list[Result]:
    """The alternatives for one job on one device, each with its candidacy."""
    eligible = sorted((one for one in results if not objected[one.id]), key=_time_ms)
    fastest = {way(one): one for one in reversed(eligible)}
    decided = []
    for result in results:
        others = [one for one in results if one is not result]
        rivals = [one for one in others if way(one) == way(result)] or others
        is_first = bool(eligible) and result is eligible[0]
        candidacy = Candidacy(
            choice,
            tuple(objected[result.id]),
            tuple(one.id for one in rivals if beats(one, result)),
            fastest.get(way(result)) is result,
            is_first,
            tuple(one.id for one in eligible[1:] if is_first and _is_as_fast(one, result)),
        )
        decided.append(replace(result, assessment=replace(result.assessment, candidacy=candidacy)))
    return decided


def counts_of(results: Sequence[Result]) -> Iterator[Metric]:
    """The metrics by which candidates are told apart, of those that any of these results has."""
    had = {name for result in results for name in result.metrics}
    has_labels = any(METRICS[name].scored for name in had - {AGREEMENT})
    for name, metric in METRICS.items():
        repeats = (metric.follows and not metric.percentile) or (name == AGREEMENT and has_labels)
        if name in had and name != DELEGATED and not repeats:
            yield metric


def beats(winner: Result, loser: Result) -> bool:
    """Whether the one is better on some count, and worse on none."""
    if winner.status != "ok" or winner.failures or loser.status not in RAN:
        return False
    shared = [
        m for m in counts_of([winner, loser]) if m.name in winner.metrics.keys() & loser.metrics
    ]
    is_ahead = any(_is_better(metric, winner, loser) for metric in shared)
    return is_ahead and not any(_is_better(metric, loser, winner) for metric in shared)


def _is_better(metric: Metric, ours: Result, theirs: Result) -> bool:
    """Scores are from the same samples, so any difference counts. Others must be beyond noise."""
    first, second = ours.metrics[metric.name], theirs.metrics[metric.name]
    if metric.scored:
        return metric.cost(first.value) < metric.cost(second.value)
    worst, best = (
        pick(metric.cost(end) for end in (one.value, one.low, one.high) if end is not None)
        for pick, one in ((max, first), (min, second))
    )
    return worst < best and metric.cost(first.value) * _NOTABLE_RATIO <= metric.cost(second.value)


def _time_ms(result: Result) -> float:
    return result.ranked_ms or math.inf


def _is_as_fast(rival: Result, fastest: Result) -> bool:
    name = SUSTAINED if fastest.key.usage.sustain_s else LATENCY
    return (rival.metrics[name].low or _time_ms(rival)) <= (fastest.metrics[name].high or 0)
