"""Measuring, judging and storing the pairs of a planned check."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

from farm.accuracy.movement import output_change_percent
from farm.measuring import planning
from farm.measuring.ab_test import Comparison
from farm.measuring.held_device import DeviceGone, HeldDevice
from farm.measuring.trial import Trial
from farm.records.gate import Speed
from farm.records.results import Result
from farm.records.tensors import Sample
from farm.statistics import paired as statistics
from farm.store import Store, launches, results, runs
from farm.workflows.check import check_rules
from farm.workflows.check.pairing import PairJob

# Enough to know a device's noise to within about a fifth.
_NOISE_PAIRS = 20
# Two quantisations of one input differ by less.
_SAME_INPUTS_PERCENT = 2.0
_UNLIKE = (
    "It has none of the base's signatures or steps, so there is no time to compare with. "
    "--allow-slower lets it through."
)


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
        self._comparison: Comparison | None = None
        if self._base:
            least = _NOISE_PAIRS if self._noise else 0
            self._comparison = Comparison(self._base, self._head, self._gate, job.cases, least)
        self._started = False

    @property
    def ended(self) -> bool:
        return self._comparison is None or self._comparison.ended

    def sample(self, share_s: float) -> float:
        """Returns the seconds that the comparison took."""
        if not self._started:
            self._started = True
            for trial in self._trials:
                trial.start(profile=not self._noise)
        start = time.monotonic()
        if self._comparison:
            self._comparison.sample(start + share_s)
        return time.monotonic() - start

    def finish(self) -> Result:
        """Both results are stored at once, so that no head is ever seen without its verdict."""
        self._time_survivor()
        for trial in self._trials:
            if isinstance(trial.fault, DeviceGone):
                raise trial.fault
        head = self._head.conclude()
        base = self._base.conclude() if self._base else None
        if base:
            head = self._against(base, head)
        if self._noise:
            head = self._with_detectable(head)
        else:
            head = check_rules.within_budgets(head, self._head.case.model, self._gate)
        head = check_rules.excused(head, base, self._held.info, self._gate)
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
            while len(alive[0].timed) < self._held.suite.measure.launches and alive[0].time():
                pass

    def _against(self, base: Result, head: Result) -> Result:
        assert self._base and self._comparison
        if head.status in check_rules.RAN and head.status == base.status:
            unlike = Speed("inconclusive", message=_UNLIKE)
            speed = unlike if self._job.unlike else self._comparison.speed()
            head = check_rules.with_speed(head, speed, self._gate)
        head = check_rules.against_base(head, base, self._gate)
        ran = head.status in check_rules.RAN and base.status in check_rules.RAN
        if ran and head.model_sha256 != base.model_sha256:
            if self._job.unlike:
                percent, obstacle = None, "they come from another signature"
            else:
                percent, obstacle = _output_change(self._base, self._head)
            head = check_rules.with_output_change(head, percent, obstacle, self._gate)
        return head

    def _with_detectable(self, head: Result) -> Result:
        if not (head.speed and self._comparison and self._comparison.pairs):
            return head
        pairs = self._comparison.pairs
        in_budget = math.floor(len(pairs) * self._job.budget_s / self._comparison.spent_s)
        affordable = min(in_budget, self._gate.max_launches)
        percent = statistics.detectable_percent(pairs, affordable, self._job.cases)
        note = "Its share of the budget is too small to detect any change."
        if percent is not None:
            note = f"In {affordable} pairs of launches, a change of {percent:.2g}% can be detected."
        speed = replace(head.speed, detectable_percent=percent)
        return replace(head, speed=speed, notes=(*head.notes, note))


def _output_change(base: Trial, head: Trial) -> tuple[float | None, str]:
    """How far the outputs moved, or else why that is unknown."""
    if not (base.outputs and head.outputs):
        return None, "the runner gives none"
    inputs = [planning.workload(trial.case).call.samples for trial in (base, head)]
    apart = output_change_percent(*inputs) or 0
    if _shapes(inputs[0]) != _shapes(inputs[1]) or apart > _SAME_INPUTS_PERCENT:
        return None, "the two models got different inputs"
    alike = _shapes(base.outputs) == _shapes(head.outputs)
    percent = output_change_percent(base.outputs, head.outputs) if alike else None
    return percent, "their number, shapes or types differ"


def _shapes(samples: Sequence[Sample]) -> list[list[tuple[int, ...]]]:
    return [sorted(tensor.data.shape for tensor in sample) for sample in samples]
