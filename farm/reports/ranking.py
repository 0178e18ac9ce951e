"""The answer: for each model on each device, the fastest delegate that is correct."""

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, fields, replace
from operator import attrgetter

from farm.records.cases import MAIN_SIGNATURE, CaseKey
from farm.records.metrics import LATENCY, METRICS, SUSTAINED
from farm.records.results import Result
from farm.records.runs import Outcome
from farm.reports import units

# Each gives the names in a key, less one or two.
_but_delegate, _but_inputs, _but_call = (
    attrgetter(*(field.name for field in fields(CaseKey) if field.name not in left_out))
    for left_out in (["delegate"], ["inputs"], ["signature", "inputs"])
)


@dataclass(frozen=True)
class Loss:
    """A delegate that was faster than the winner, and why it does not count."""

    result: Result
    reason: str


@dataclass(frozen=True)
class Ranking:
    """The results that differ only in their delegate. Devices are never pooled."""

    results: tuple[Result, ...]
    best: Result | None  # None: no delegate both ran where it was asked to and matched
    ties: tuple[Result, ...] = ()  # correct too, and not slower by more than the noise
    losses: tuple[Loss, ...] = ()  # fastest first; without a winner, up to the first unverified
    uncertain: bool = False  # a rival or the winner has too few launches for an interval
    in_burst: Result | None = None  # of sustained cases: the fastest at first, if it is another
    unmeasured: tuple[Result, ...] = ()  # skipped or not run; with any, there is no winner
    faults_elsewhere: tuple[str, ...] = ()  # the winner's on the file's other signatures, in words

    @property
    def warning(self) -> str:
        if not (self.best and self.faults_elsewhere):
            return ""
        return f"{self.best.key.delegate} {' and '.join(self.faults_elsewhere)}, in the same file"

    @property
    def key(self) -> CaseKey:
        """The names that the results share; its delegate is empty."""
        return replace(self.results[0].key, delegate="")

    def speedup(self, result: Result) -> float | None:
        """How many times faster than `cpu`. A fallback or a wrong output earns none."""
        cpu = next((other for other in self.results if other.key.delegate == "cpu"), None)
        if cpu is None or cpu is result or not (counts(cpu) and counts(result)):
            return None
        return _latency_ms(cpu) / _latency_ms(result)

    @property
    def answer(self) -> str:
        """The winner with its figures and its ties, in a line."""
        if self.unmeasured:
            names = ", ".join(result.key.delegate for result in self.unmeasured)
            return f"no winner, since this run did not measure {names}"
        if self.best is None:
            return "no delegate is known to be correct"
        best = self.best
        latency = units.duration(best.ranked_ms) + (" (mean)" if best.mean_only else "")
        caveat = "".join(f"; {words}" for words in (self.caveat, self.warning) if words)
        return f"{best.key.delegate}: {', '.join([latency, *self.costs])}{caveat}"

    @property
    def costs(self) -> list[str]:
        """The winner's other figures that can fail a check, such as its load time."""
        values = self.best.values if self.best else {}
        return [
            f"{metric.label} {units.figure(metric, values[name])}"
            for name, metric in METRICS.items()
            if name in values
            and name not in (LATENCY, SUSTAINED)
            and metric.threshold
            and not metric.exact
        ]

    @property
    def caveat(self) -> str:
        """Why the winner may not be the fastest of the correct ones; empty if it clearly is."""
        if other := self.in_burst:
            first, later = map(units.duration, (other.latency_ms, other.ranked_ms))
            return f"{other.key.delegate} is faster in a burst ({first}), but sustains {later}"
        if self.ties:
            return f"tied within noise with {', '.join(tie.key.delegate for tie in self.ties)}"
        return "too few launches to be sure of the order" if self.uncertain else ""


def rank(outcome: Outcome) -> tuple[Ranking, ...]:
    """One ranking for each model, signature, input set, runtime, runner and device."""
    groups: defaultdict[Hashable, list[Result]] = defaultdict(list)
    wrong_on: dict[Hashable, str] = {}
    faults: defaultdict[Hashable, dict[str, None]] = defaultdict(dict)
    for result in outcome.heads:
        groups[_but_delegate(result.key)].append(result)
        if _accuracy(result) == "mismatch":
            wrong_on[_but_inputs(result.key)] = result.key.inputs
        if words := fault(result):
            call = result.key.signature or MAIN_SIGNATURE
            faults[_but_call(result.key)][f"{words} on {call}"] = None
    rankings = []
    for results in groups.values():
        if all(result.skipped for result in results):
            continue
        if unmeasured := tuple(filter(_is_unmeasured, results)):
            rankings.append(Ranking(tuple(results), None, unmeasured=unmeasured))
            continue
        ranking = _rank(results, wrong_on)
        if ranking.best and (found := faults.get(_but_call(ranking.best.key))):
            ranking = replace(ranking, faults_elsewhere=tuple(found))
        rankings.append(ranking)
    return tuple(rankings)


def fault(result: Result) -> str:
    """What the delegate does that would break an app with this file; empty if nothing."""
    if _accuracy(result) == "mismatch":
        return "is wrong"
    return {"crashed": "crashes", "timeout": "hangs"}.get(result.status, "")


def _is_unmeasured(result: Result) -> bool:
    """Whether it might have won. A case that can never run could not have."""
    hopeless = result.not_run is not None and result.not_run.kind == "unusable"
    return result.skipped or (result.status == "not-run" and not hopeless)


def counts(result: Result) -> bool:
    """Whether it has a time that is its delegate's own, with no wrong output."""
    return _timed(result) and result.status == "ok" and _accuracy(result) != "mismatch"


def _rank(results: list[Result], wrong_on: dict[Hashable, str]) -> Ranking:
    losses, correct = [], []
    for result in sorted(filter(_timed, results), key=_latency_ms):
        reason = _objection(result, wrong_on)
        if not reason:
            correct.append(result)
        elif not correct:
            losses.append(Loss(result, reason))
    if not correct:
        sound = (at for at, loss in enumerate(losses) if counts(loss.result))
        return Ranking(tuple(results), None, losses=tuple(losses[: next(sound, len(losses)) + 1]))
    best, *rivals = correct
    if best.key.usage.sustain_s:
        return _sustained(Ranking(tuple(results), best, losses=tuple(losses)), rivals)
    ties = tuple(rival for rival in rivals if _overlap(best, rival))
    uncertain = bool(rivals) and any(result.metrics[LATENCY].low is None for result in correct)
    return Ranking(tuple(results), best, ties, tuple(losses), uncertain)


def _sustained(ranking: Ranking, rivals: list[Result]) -> Ranking:
    """One launch has no interval, so only differences beyond the usual thresholds count."""
    best = ranking.best
    assert best

    def beats(name: str, one: Result, other: Result) -> bool:
        metric = METRICS[name]
        assert metric.threshold
        return metric.is_regression(metric.threshold, one.values[name], other.values[name])

    ties = tuple(rival for rival in rivals if not beats(SUSTAINED, best, rival))
    quicker = [rival for rival in rivals if rival not in ties and beats(LATENCY, rival, best)]
    in_burst = min(quicker, key=lambda rival: rival.values[LATENCY], default=None)
    return replace(ranking, ties=ties, in_burst=in_burst)


def _objection(result: Result, wrong_on: dict[Hashable, str]) -> str:
    """Why a timed result cannot win; empty if it can."""
    if result.status == "fallback":
        stand_in = result.delegation.delegate if result.delegation else "the CPU"
        return f"it fell back, so the time is that of {stand_in}"
    if result.status != "ok":
        return f"its status is {result.status}"
    if result.accuracy and result.accuracy.verdict == "mismatch":
        wrong = (output for output in result.accuracy.outputs if output.verdict == "mismatch")
        kinds = sorted({output.kind for output in wrong if output.kind})
        return "its output is wrong" + (f" ({', '.join(kinds)})" if kinds else "")
    if inputs := wrong_on.get(_but_inputs(result.key)):
        return f"its output is wrong on the input set {inputs}"
    if _accuracy(result) != "match":
        return "its output could not be verified"
    if (scoring := result.scoring) and scoring.near_chance:
        return f"its score on {scoring.dataset} is near chance"
    if scoring and scoring.against and scoring.against.losses:
        return f"it scores less than {scoring.against.delegate} on {scoring.dataset}"
    return ""


def _overlap(best: Result, rival: Result) -> bool:
    slowest_best = best.metrics[LATENCY].high or _latency_ms(best)
    return (rival.metrics[LATENCY].low or _latency_ms(rival)) <= slowest_best


def _accuracy(result: Result) -> str | None:
    return result.accuracy.verdict if result.accuracy else None


def _timed(result: Result) -> bool:
    return 0 < _latency_ms(result) < math.inf


def _latency_ms(result: Result) -> float:
    return result.ranked_ms or 0.0
