"""Measuring and judging the candidates for one job on one device."""

import time
from collections.abc import Sequence
from dataclasses import replace

from farm.measuring import budget_launches, head_against_base
from farm.measuring.ab_test import ABTest
from farm.measuring.held_device import DeviceGone, HeldDevice
from farm.measuring.trial import Trial
from farm.policy import choosing
from farm.policy.assessing import Baseline, assess
from farm.policy.rules import Rules
from farm.records.cases import Case
from farm.records.comparisons import Comparison
from farm.records.gate import Gate
from farm.records.metrics import AGREEMENT, LATENCY, METRICS, Threshold
from farm.records.results import RAN, Result
from farm.store import Store, launches, results
from farm.workflows import case_rules

# Candidates that so many pairs of launches cannot tell apart are as good as equally fast.
_MOST_PAIRS = 20
_SCORES = [name for name, metric in METRICS.items() if metric.scored]


class Alternatives:
    """Each candidate is held against the first model on its own delegate.

    That model's other delegates, and those that it lacks, are held against its first one.
    """

    def __init__(
        self,
        store: Store,
        held: HeldDevice,
        planned: Sequence[tuple[Result, Case]],
        max_loss: float | None,
    ) -> None:
        self._store, self._held, self._max_loss = store, held, max_loss
        self._rules_for = case_rules.on_device(store, held.suite, held.info)
        self._planned: dict[Trial, Result] = {}
        for result, case in planned:
            launches.clear(store, result.id)  # Those of an interrupted try have no partners.
            self._planned[Trial(held, store, result, case)] = result
        self._trials = list(self._planned)

    def measure(self, choice: int, budget_s: float) -> None:
        """Stores all results at once, so that none is seen without the recommendation."""
        for trial in self._trials:
            trial.start()
        tests = {head: self._test(base, head) for head, base in self._bases().items()}
        self._time(list(tests.values()), budget_s)
        for trial in self._trials:
            while len(trial.timed) < trial.launches_wanted and trial.time():
                pass
            budget_launches.add(trial, self._rules(trial))
            trial.score(alone=False)
            if isinstance(trial.fault, DeviceGone):
                raise trial.fault
        first, bases = self._first(), self._bases()
        judged: dict[Trial, Result] = {}
        objected = {}
        for trial in dict.fromkeys([*self._of_first_model(), *self._trials]):  # Baselines go first.
            against_first = self._against(first, trial) if first else None
            judged[trial] = result = self._judged(trial, bases.get(trial), judged, tests.get(trial))
            objected[result.id] = choosing.objections(result, against_first)
        decided = choosing.decide(choice, [judged[trial] for trial in self._trials], objected)
        results.save(self._store, *decided)
        for result in decided:
            self._held.progress.done(self._held.info, result)

    def _of_first_model(self) -> list[Trial]:
        name = self._trials[0].case.key.model
        return [trial for trial in self._trials if trial.case.key.model == name and trial.alive]

    def _first(self) -> Trial | None:
        return next(iter(self._of_first_model()), None)

    def _bases(self) -> dict[Trial, Trial]:
        """The baseline of each candidate that is still running, except the first."""
        first, own = self._first(), self._of_first_model()
        by_way = {choosing.way(self._planned[trial]): trial for trial in own}
        return {
            trial: first if trial in own else by_way.get(choosing.way(self._planned[trial]), first)
            for trial in self._trials
            if first and trial.alive and trial is not first
        }

    def _rules(self, trial: Trial) -> Rules:
        """Only latency, the scores and what the suite itself limits are held to thresholds."""
        rules = self._rules_for(trial.case.key)
        kept = {LATENCY, *_SCORES, *rules.asked}
        thresholds = {name: one for name, one in rules.thresholds.items() if name in kept}
        if self._max_loss is not None:
            in_points, in_percent = Threshold(amount=self._max_loss), Threshold(self._max_loss)
            thresholds |= {n: in_points if METRICS[n].in_points else in_percent for n in _SCORES}
        return replace(rules, thresholds=thresholds, advisory="", may_be_slower=False)

    def _test(self, base: Trial, head: Trial) -> ABTest:
        suite, rules, least = self._held.suite, self._rules(head), head.launches_wanted
        most = suite.gate.max_launches
        if most == Gate().max_launches:
            most = least if head.case.key.usage.sustain_s else _MOST_PAIRS
        return ABTest(base, head, rules.thresholds, 1, least, most, suite.steady, rules.asked)

    def _time(self, tests: list[ABTest], budget_s: float) -> None:
        """Every candidate gets a pair in each round, so that drift touches them all alike."""
        deadline = time.monotonic() + budget_s
        while not all(test.ended() for test in tests):
            for test in tests:
                test.take_pair()
            if time.monotonic() >= deadline:
                break

    def _against(self, first: Trial, trial: Trial) -> dict[str, Comparison]:
        """The trial's scores against those of the first model on its first delegate."""
        head_against_base.score_both(first, trial)
        return self._test(first, trial).comparisons(_SCORES)

    def _judged(
        self, trial: Trial, base: Trial | None, judged: dict[Trial, Result], test: ABTest | None
    ) -> Result:
        rules, baseline = self._rules(trial), Baseline("base")
        if base:
            head_against_base.score_both(base, trial)
        result = trial.conclude()
        if base and result.status in RAN:
            # The base's own agreement is with its baseline. Here it agrees with itself.
            own = base.scores.estimates if base.scores else {}
            before = replace(judged[base], metrics=judged[base].metrics | own)
            timed = test and test.base is base and result.status == before.status
            compared = test.comparisons() if test and timed else {}
            compared |= self._test(base, trial).comparisons(_SCORES)
            result, baseline = head_against_base.with_decisions(
                base,
                trial,
                result,
                Baseline("base", before, compared),
                rules.thresholds.get(AGREEMENT),
            )
        found = choosing.as_candidate(assess(result, rules, baseline), rules)
        return replace(result, assessment=found)
