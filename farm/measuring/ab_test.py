"""The interleaved A/B: two started trials on one device become a verdict on speed."""

import time
from dataclasses import replace

from farm.measuring.trial import Trial
from farm.records.gate import Gate, Speed
from farm.reports import units, verdicts
from farm.statistics import paired as statistics


def compare(base: Trial, head: Trial, gate: Gate, cases: int, deadline: float) -> Speed:
    """Time the two in turn until the answer is clear, or `time.monotonic()` passes `deadline`.

    `cases` comparisons share the false-alarm rate. The caller starts and finishes the trials.
    """
    comparison = Comparison(base, head, gate, cases)
    comparison.sample(deadline)
    return comparison.speed()


class Comparison:
    """`compare`, for a caller who may come back with more time."""

    def __init__(
        self, base: Trial, head: Trial, gate: Gate, cases: int, least_pairs: int = 0
    ) -> None:
        self.pairs: list[statistics.Pair] = []
        self.spent_s = 0.0
        self._trials = {"base": base, "head": head}
        self._gate, self._cases = gate, cases
        self._least_pairs = max(least_pairs, head.held.suite.measure.launches)
        self._most_pairs = max(gate.max_launches, head.held.suite.measure.launches)

    @property
    def ended(self) -> bool:
        """Whether more time would change nothing."""
        count = len(self.pairs)
        if count >= self._most_pairs or not self._alive:
            return True
        threshold = self._gate.threshold_percent
        return count >= self._least_pairs and bool(
            statistics.judge(self.pairs, threshold, self._cases)
        )

    def sample(self, deadline: float) -> None:
        """A pair that has begun is completed, and the first is taken however late it is."""
        start = time.monotonic()
        while not self.ended and (not self.pairs or time.monotonic() < deadline):
            self._take_pair()
        self.spent_s += time.monotonic() - start

    def speed(self) -> Speed:
        speed = statistics.conclude(self.pairs, self._gate.threshold_percent, self._cases)
        if not self._alive:
            reason = "A side stopped running before the comparison was complete."
            return replace(speed, verdict="inconclusive", message=reason)
        if speed.verdict == "inconclusive":
            return replace(speed, message=self._why_unsure(speed))
        if speed.verdict == "same":
            return speed
        return replace(speed, message=f"The latency changed by {verdicts.change(speed)}.")

    @property
    def _alive(self) -> bool:
        return all(trial.alive for trial in self._trials.values())

    def _take_pair(self) -> None:
        latencies_ms = {}
        for side in statistics.order(len(self.pairs)):
            launch = self._trials[side].time()
            if launch is None:
                return
            latencies_ms[side] = launch.latency_ms
        self.pairs.append((latencies_ms["base"], latencies_ms["head"]))

    def _why_unsure(self, speed: Speed) -> str:
        taken = units.count(speed.pairs, "pair")
        found = (
            "too few" if speed.low_percent is None else f"with a change of {verdicts.change(speed)}"
        )
        if speed.pairs < self._most_pairs:
            return f"The time budget ended after {taken} of launches, {found}. Raise --budget."
        advice = "Quieten the device, or raise --max-launches or --threshold."
        if speed.pairs < (needed := statistics.pairs_to_prove(self._cases)):
            advice = f"To prove a change, --max-launches must be at least {needed}."
        return f"There is no clear answer after {taken} of launches, {found}. {advice}"
