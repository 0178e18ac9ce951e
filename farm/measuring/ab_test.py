"""The interleaved A/B test: two started trials on one device become a comparison of each metric."""

import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

from farm.measuring import device_states, metrics
from farm.policy import comparing
from farm.records.comparisons import Comparison, Obstacle
from farm.records.devices import Steady
from farm.records.launches import Launch
from farm.records.metrics import LATENCY, METRICS, Metric, Threshold
from farm.statistics import paired

if TYPE_CHECKING:
    from farm.quality.scores import Scores


class Contender(Protocol):
    """One side of the test, such as a `Trial`."""

    @property
    def alive(self) -> bool: ...

    @property
    def exact_metrics(self) -> dict[str, float]: ...

    @property
    def has_dataset(self) -> bool: ...

    @property
    def scores(self) -> "Scores | None":
        """Its decisions on a data set, once the caller has had it scored."""

    def time(self) -> Launch | None: ...


class ABTest:
    """Times the two sides in turn. The caller starts and finishes them.

    Only the metrics in `thresholds` can be `worse`. `cases` tests share the false-alarm rate. A
    pair counts only if the device was in like states for both launches, as `steady` defines them.
    `asked` names the metrics whose threshold is the suite's own.
    """

    def __init__(
        self,
        base: Contender,
        head: Contender,
        thresholds: Mapping[str, Threshold],
        cases: int,
        least_pairs: int,
        most_pairs: int,
        steady: Steady = Steady(),
        asked: Collection[str] = (),
    ) -> None:
        self.base, self.spent_s = base, 0.0
        self._steady, self._unlike_pairs = steady, 0
        self._asked = asked
        self._sides = {"base": base, "head": head}
        self._thresholds, self._cases = thresholds, cases
        self._least_pairs, self._most_pairs = least_pairs, max(most_pairs, least_pairs)
        self._launches: list[tuple[Launch, Launch]] = []
        self._values: list[tuple[dict[str, float], dict[str, float]]] = []
        # A verdict stands once it is reached, so that waiting for another metric cannot undo it.
        self._settled: dict[str, Comparison] = {}

    @property
    def pairs(self) -> int:
        return len(self._launches)

    def ended(self, wanted: Collection[str] | None = None) -> bool:
        """Whether more time would change nothing for these metrics, or for any that can fail."""
        if max(self.pairs, self._unlike_pairs) >= self._most_pairs or not self._alive:
            return True
        if self.pairs < max(self._least_pairs, 1):
            return False
        names = self._thresholds if wanted is None else wanted
        unsettled = [name for name in names if not self._is_settled(METRICS[name])]
        return not unsettled

    def sample(self, deadline: float, wanted: Collection[str] | None = None) -> None:
        """Take pairs until the test has `ended`, or `time.monotonic()` passes the deadline.

        A pair that has begun is completed, and the first is taken however late it is.
        """
        start = time.monotonic()
        while not self.ended(wanted) and (not self.pairs or time.monotonic() < deadline):
            self.take_pair()
        self.spent_s += time.monotonic() - start

    def take_pair(self) -> None:
        """Launch each side once, if both are still running."""
        if not self._alive:
            return
        taken = {}
        for side in paired.order(self.pairs):
            if (launch := self._sides[side].time()) is None:
                return
            taken[side] = launch
        if not device_states.alike(taken["base"], taken["head"], self._steady):
            self._unlike_pairs += 1
            return
        self._launches.append((taken["base"], taken["head"]))
        base, head = (metrics.of_measurement(taken[side].measurement) for side in ("base", "head"))
        self._values.append((base, head))

    def comparisons(self, wanted: Collection[str] = METRICS) -> dict[str, Comparison]:
        """By name, for each of these metrics that both sides have."""
        found = {}
        base, head = (side.exact_metrics for side in self._sides.values())
        for name in wanted:
            metric = METRICS[name]
            if name in base and name in head:
                threshold = self._thresholds.get(name)
                found[name] = comparing.of_values(metric, threshold, base[name], head[name])
            elif name in self._scored:
                found[name] = self._by_sample(metric)
            elif self._is_measured(metric):
                found[name] = self._explained(self._settled.get(name) or self._compare(metric)[0])
        return found

    def values(self, metric: Metric) -> list[tuple[float, float]]:
        """The metric's value on the base and on the head, for each pair of launches."""
        if metric.percentile:
            return list(self._percentiles(metric))
        name = metric.name
        return [(a[name], b[name]) for a, b in self._values if name in a and name in b]

    def share_of_alarms(self, metric: Metric) -> float:
        """Among how many comparisons this metric's false-alarm rate is shared."""
        noisy = [name for name in self._thresholds if not METRICS[name].exact]
        # Which scores there are is known only after the launches, so together they get one share.
        shares = [name for name in noisy if not METRICS[name].scored]
        shares += ["scores"] if self._sides["head"].has_dataset else []
        among = max(len(self._gated_scores), 1) if metric.scored else 1
        return among * comparing.comparisons_for(metric, shares, self._cases)

    @property
    def _scored(self) -> set[str]:
        """The metrics that both sides have from the same samples."""
        base, head = (side.scores for side in self._sides.values())
        if not (base and head and base.data == head.data):
            return set()
        return base.by_metric.keys() & head.by_metric.keys()

    @property
    def _gated_scores(self) -> set[str]:
        head, limited = self._sides["head"].scores, self._scored & self._thresholds.keys()
        return {name for name in limited if name in self._asked or (head and head.is_gated(name))}

    def _by_sample(self, metric: Metric) -> Comparison:
        base, head = (side.scores for side in self._sides.values())
        assert base and head
        threshold = self._thresholds[metric.name] if metric.name in self._gated_scores else None
        sides = base.by_metric[metric.name], head.by_metric[metric.name]
        return comparing.of_samples(metric, threshold, *sides, self.share_of_alarms(metric))

    @property
    def _alive(self) -> bool:
        return all(side.alive for side in self._sides.values())

    def _percentiles(self, metric: Metric) -> Iterator[tuple[float, float]]:
        """A launch may be too short for a percentile, so neighbouring pairs are taken together."""
        start = 0
        for end in range(1, self.pairs + 1):
            sides = zip(*self._launches[start:end], strict=True)
            base, head = (metrics.percentile(metric, launches) for launches in sides)
            if base and head:
                yield base.value, head.value
                start = end

    def _is_measured(self, metric: Metric) -> bool:
        """Whether the launches give this metric, or would if there were enough of them."""
        if not self._launches:
            return metric.name == LATENCY
        if metric.needs and metric.threshold and metric.name in self._thresholds:
            return True  # Launches that were stopped early lack it, which is no pass.
        if metric.percentile and metric.name in self._thresholds:
            return not any(launch.measurement.mean_only for launch in self._launches[0])
        return bool(self.values(metric))

    def _is_settled(self, metric: Metric) -> bool:
        if metric.name in self._settled or not self._is_measured(metric):
            return True
        comparison, settled = self._compare(metric)
        if settled:
            self._settled[metric.name] = comparison
        return settled

    def _compare(self, metric: Metric) -> tuple[Comparison, bool]:
        threshold = self._thresholds.get(metric.name)
        shares = self.share_of_alarms(metric)
        return comparing.of_pairs(metric, threshold, self.values(metric), shares)

    def _explained(self, found: Comparison) -> Comparison:
        """The comparison with what kept it from a verdict, if anything did."""
        if found.threshold is None and found.verdict != "inconclusive":
            return found
        if not self._alive:
            return replace(found, verdict="inconclusive", obstacle="stopped")
        obstacle: Obstacle = "launches" if self.pairs >= self._most_pairs else "time"
        if self._unlike_pairs > self.pairs:
            obstacle = "unsteady"
        return replace(found, obstacle=obstacle) if found.verdict == "inconclusive" else found
