"""Measuring, judging and storing the pairs of a planned check."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

from farm.measuring import budget_launches, head_against_base
from farm.measuring.ab_test import ABTest
from farm.measuring.held_device import DeviceGone, HeldDevice
from farm.measuring.trial import Trial
from farm.policy.assessing import Baseline, assess
from farm.records.comparisons import Comparison
from farm.records.findings import Assessment
from farm.records.metrics import AGREEMENT, LATENCY, METRICS
from farm.records.results import RAN, Result
from farm.reports import wording
from farm.statistics import paired
from farm.store import Store, launches, results, runs
from farm.workflows import case_rules
from farm.workflows.check.pairing import PairJob

# Enough to know a device's noise to within about a fifth.
_NOISE_PAIRS = 20
# No time budget that suits bursts would prove anything about sustained launches, so they are
# outside it, and end after so many pairs at the most.
_SUSTAINED_PAIRS = 24


def measure(store: Store, held: HeldDevice, job: PairJob) -> Result:
    """One pair, within its own share of the time. A pair that has its verdict is left alone.

    The held device's suite must be the head's. Returns the head's result, or raises DeviceGone.
    """
    measure_all(store, held, [job])
    return results.get(store, job.head)


def measure_all(store: Store, held: HeldDevice, jobs: Sequence[PairJob]) -> None:
    """The pairs of one device, which pool their time.

    In each round a pair may use an equal share of what is left, so no noisy case starves the
    others, and what the clear ones save goes to the unclear ones, earlier or later in the list.
    """
    left_s = sum(job.budget_s for job in jobs)
    unmeasured = (job for job in jobs if results.get(store, job.head).measured_at is None)
    waiting = [_Pair(store, held, job) for job in unmeasured]
    while waiting:
        unclear = []
        while waiting:
            share_s = left_s / len(waiting)
            pair = waiting.pop(0)
            left_s -= pair.sample(share_s)
            if pair.ended or left_s <= 0:
                held.progress.done(held.info, pair.finish())
            else:
                unclear.append(pair)
        waiting = unclear


class _Pair:
    """The head of a case, and its base if it has one."""

    def __init__(self, store: Store, held: HeldDevice, job: PairJob) -> None:
        self._store, self._held, self._job = store, held, job
        self._gate = held.suite.gate
        planned = results.get(store, job.head)
        self._noise = runs.get(store, planned.run).kind == "noise"
        self._head = self._trial(planned)
        self._base = None if job.base is None else self._trial(results.get(store, job.base))
        self._trials = [self._head, self._base] if self._base else [self._head]
        self._rules = case_rules.on_device(store, held.suite, held.info)(planned.key)
        if self._noise:
            self._rules = replace(self._rules, budgets=())
        self._sustained = bool(planned.key.usage.sustain_s)
        self._test: ABTest | None = None
        if self._base:
            least = max(_NOISE_PAIRS if self._noise else 0, self._head.launches_wanted)
            most = max(self._gate.max_launches, self._head.launches_wanted)
            if self._sustained:
                most = min(most, _SUSTAINED_PAIRS)
            limits = self._rules.thresholds, job.cases, min(least, most), most
            self._test = ABTest(
                self._base, self._head, *limits, held.suite.steady, self._rules.asked
            )
        self._started = False

    @property
    def ended(self) -> bool:
        return self._test is None or self._test.ended()

    def sample(self, share_s: float) -> float:
        """Returns the seconds of the budget that the comparison used."""
        if not self._started:
            self._started = True
            for trial in self._trials:
                trial.start(profile=not self._noise)
        start = time.monotonic()
        if self._test:
            self._test.sample(math.inf if self._sustained else start + share_s)
        return 0 if self._sustained else time.monotonic() - start

    def finish(self) -> Result:
        """Both results are stored at once, so that no head is ever seen without its verdict."""
        self._time_survivor()
        budget_launches.add(self._head, self._rules)
        head_against_base.score_both(self._base, self._head)
        for trial in self._trials:
            if isinstance(trial.fault, DeviceGone):
                raise trial.fault
        head = self._head.conclude()
        base = self._base.conclude() if self._base else None
        baseline = self._baseline(base, head)
        if self._base and not self._job.unlike:
            asked = self._rules.thresholds[AGREEMENT] if AGREEMENT in self._rules.asked else None
            sides = self._base, self._head
            head, baseline = head_against_base.with_decisions(*sides, head, baseline, asked)
        assessment = assess(head, self._rules, baseline)
        head = replace(head, assessment=self._with_detectable(assessment))
        results.save(self._store, head, *([base] if base else []))
        return head

    def _trial(self, planned: Result) -> Trial:
        case = results.case(self._store, planned.id)
        assert case
        # Launches of an interrupted attempt have lost their partners.
        launches.clear(self._store, planned.id)
        return Trial(self._held, self._store, planned, case)

    def _time_survivor(self) -> None:
        """A side that has nothing to be compared with is measured as `farm run` would."""
        alive = [trial for trial in self._trials if trial.alive]
        if len(alive) == 1:
            while len(alive[0].timed) < alive[0].launches_wanted and alive[0].time():
                pass

    def _baseline(self, base: Result | None, head: Result) -> Baseline:
        found = Baseline("base", base)
        if not (base and self._base and self._test):
            return found
        if base.status == "not-run":
            message = f"The base did not run: {wording.message(base)}"
            unknown = Comparison("inconclusive", obstacle="no base", message=message)
            return replace(found, comparisons={LATENCY: unknown})
        if head.status not in RAN or base.status not in RAN:
            return found
        comparisons = self._test.comparisons()
        if self._job.unlike or head.status != base.status:
            # Times then say nothing, and scores on the same samples still do.
            comparisons = {name: one for name, one in comparisons.items() if METRICS[name].scored}
        if self._job.unlike and head.status == base.status:
            comparisons[LATENCY] = Comparison("inconclusive", obstacle="unlike")
        if self._job.unlike and head.provenance.model_sha256 != base.provenance.model_sha256:
            found = replace(found, output_change="they come from another signature")
        return replace(found, comparisons=comparisons)

    def _with_detectable(self, found: Assessment) -> Assessment:
        """Adds, in a check of noise, the least change in latency that could be detected."""
        if not (self._noise and self._test and self._test.pairs and LATENCY in found.comparisons):
            return found
        latency = METRICS[LATENCY]
        pairs = [(latency.cost(a), latency.cost(b)) for a, b in self._test.values(latency)]
        in_budget = math.floor(len(pairs) * self._job.budget_s / self._test.spent_s)
        affordable = min(in_budget, self._gate.max_launches)
        percent = paired.detectable_percent(pairs, affordable, self._test.share_of_alarms(latency))
        note = "Its share of the budget is too small to detect any change."
        if percent is not None:
            note = f"In {affordable} pairs of launches, a change of {percent:.2g}% can be detected."
        return replace(found, detectable_percent=percent, notes=(*found.notes, note))
