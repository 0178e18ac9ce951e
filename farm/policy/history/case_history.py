"""One case tonight with its past, and the level at which each of its metrics usually is.

Levels are costs (`Metric.cost`), so that higher is worse whatever the metric.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median

from farm.policy.rules import Rules
from farm.records.cases import CaseKey
from farm.records.incidents import ChangeKind, Tracked
from farm.records.metrics import DELEGATED, LATENCY, METRICS, Metric, Threshold
from farm.records.series import Point

WINDOW = 40  # the earlier results that a review looks at
MIN_BASELINE = 3  # with fewer, only new files or a system update can raise a suspicion
LEVEL_RESULTS = 10  # the latest results that make up a level

# A few quiet nights do not show that a device is quiet: its noise is estimated as if there had been
# so many more, with this noise. A shared machine's neighbours come and go.
_PRIOR_NIGHTS = 2
_PRIOR_NOISE = 0.04
_PRIOR_NOISE_SHARED = 0.14
_PRIOR_NOISE_EXACT = 0.001


@dataclass(frozen=True)
class UsualLevel:
    """The cost that a case's files usually have on a device."""

    cost: float
    noise: float  # the standard deviation of the logarithm of one more night

    def distance(self, cost: float) -> float:
        """How many standard deviations a cost lies above the level."""
        return math.log(cost / self.cost) / self.noise

    def at(self, distance: float) -> float:
        return self.cost * math.exp(distance * self.noise)


@dataclass(frozen=True)
class CaseHistory:
    key: CaseKey
    earlier: Sequence[Point]  # oldest first
    tonight: Point
    tracked: Sequence[Tracked] = ()
    shared: bool = False  # the device is a host or a stand-in, which does other work too
    rules: Rules = field(default_factory=Rules)

    @property
    def waiting(self) -> bool:
        """Whether the last night left a suspicion unconfirmed."""
        return bool(self.earlier) and "inconclusive" in self.earlier[-1].verdicts.values()

    def open(self, kind: ChangeKind) -> list[Tracked]:
        return [one for one in self.tracked if one.change.kind == kind and not one.accepted]

    def accepted(self, kind: ChangeKind) -> list[Tracked]:
        return [one for one in self.tracked if one.change.kind == kind and one.accepted]

    def supersedes(self, known: Tracked) -> bool:
        """Whether tonight's new files are held to ones that were accepted on the slow device."""
        accepted = self.accepted(known.change.kind)
        later = any(one.bad.measured_at > known.change.date for one in accepted)
        new_files = self.tonight.fingerprint != known.bad.fingerprint
        return later and known.cause == "device" and new_files

    def since(self, starts: Sequence[Point]) -> list[Point]:
        """The measured results from the latest of `starts` on, or all if there is none."""
        measured = [point for point in self.earlier if point.fingerprint]
        if not starts:
            return measured
        start = max(starts, key=lambda point: point.measured_at)
        return [start, *(point for point in measured if point.measured_at > start.measured_at)]

    @cached_property
    def metrics(self) -> Mapping[str, "MetricHistory"]:
        """By name, for latency and for each other metric of tonight that can be a regression."""
        names = (LATENCY, *self.rules.thresholds) if self.tonight.timed else ()
        return {
            name: MetricHistory(self, METRICS[name], self.rules.thresholds.get(name))
            for name in names
            if name in self.tonight.metrics and name != DELEGATED
        }

    def last_good(self, kind: ChangeKind) -> Point | None:
        """The result that a failure is a change from."""
        if known := self.open(kind):
            return known[0].good
        if kind == "delegation":
            return self._most_delegated()
        if kind in ("non-finite", "constant"):
            points = [point for point in self.earlier if _defect(kind, point) is False]
        else:
            points = [p for p in self.earlier if p.fingerprint and self.shows(kind, p) is False]
        return points[-1] if points else None

    def shows(self, kind: ChangeKind, point: Point, good: Point | None = None) -> bool | None:
        """Whether a result has a failure of this kind. None if it cannot tell."""
        crashed = point.status in ("crashed", "timeout")
        if kind == "crash":
            return crashed or (None if point.status == "unsupported" and good else False)
        if kind == "mismatch":
            return None if point.accuracy is None else point.accuracy == "mismatch"
        if kind in ("non-finite", "constant"):
            return _defect(kind, point) if good else None  # from the start, it is only inconclusive
        if crashed or good is None:
            return None
        if point.status != "ok":
            return True
        threshold = self.rules.thresholds.get(DELEGATED)
        before, after = good.metrics.get(DELEGATED), point.metrics.get(DELEGATED)
        if threshold is None or before is None or after is None:
            return False
        return METRICS[DELEGATED].is_regression(threshold, before, after)

    def _most_delegated(self) -> Point | None:
        """The latest result with the best share, so that small losses cannot add up unseen.

        A share that was accepted, or that an A/B test found worthwhile, is a new start. So is a
        fallback, which had an incident of its own unless it was expected.
        """
        cleared = [
            point
            for point in self.earlier
            if point.verdicts.get(DELEGATED) == "same"
            or (point.reviewed and point.status == "fallback" and self.tonight.status == "ok")
        ]
        starts = [*(one.bad for one in self.accepted("delegation")), *cleared]
        points = _reviewed([point for point in self.since(starts) if point.status == "ok"])
        return max(reversed(points), key=lambda p: p.metrics.get(DELEGATED, 0), default=None)


@dataclass(frozen=True)
class MetricHistory:
    case: CaseHistory
    metric: Metric
    threshold: Threshold | None

    def value(self, point: Point) -> float:
        return point.metrics[self.metric.name]

    def cost(self, point: Point) -> float:
        return self.metric.cost(self.value(point))

    def failing_ratio(self, before: Point) -> float:
        if self.threshold is None:
            return math.inf
        return self.metric.failing_ratio(self.threshold, self.value(before))

    def is_comparable(self, point: Point) -> bool:
        """A fallback's figures are followed too, but only against those of other fallbacks."""
        alike = point.status == self.case.tonight.status
        return alike and point.timed and self.metric.name in point.metrics

    def is_in_tonights_state(self, point: Point) -> bool:
        """Whether the device's state cannot be why this result's value differs from tonight's."""
        is_steady = self.metric.exact or self.metric.scored
        return is_steady or self.case.tonight.is_in_state(point.device_state)

    @cached_property
    def trusted(self) -> list[Point]:
        """The results that can be a baseline: none that was worse, or was never cleared."""
        name, tonight = self.metric.name, self.case.tonight
        accepted = [one.bad for one in self.case.accepted(self.metric.kind)]
        accepted = [point for point in accepted if tonight.broken or not point.broken]
        excused = {one.bad.result_id for one in self.case.tracked if one.accepted}
        return _reviewed(
            [
                point
                for point in self.case.since(accepted)
                if self.is_comparable(point)
                and (tonight.broken or not point.broken)
                and (
                    point.result_id in excused
                    or point.verdicts.get(name) not in ("worse", "inconclusive")
                )
            ]
        )

    def usual(self, good: Point) -> UsualLevel | None:
        """The level of the files of `good`. None if history is too short to tell."""
        tonight = self.case.tonight
        alike = [point for point in self.trusted if point.method == tonight.method]
        by_files = defaultdict(list)
        for point in alike:
            by_files[point.fingerprint].append(math.log(self.cost(point)))
        own = by_files.get(good.fingerprint)
        if not own or (len(alike) < MIN_BASELINE and alike[-1].build == tonight.build):
            return None
        # Files that are new have too few results of their own, and borrow those of earlier ones.
        logs = own if len(own) >= MIN_BASELINE else [math.log(self.cost(point)) for point in alike]
        logs = logs[-LEVEL_RESULTS:]
        level = max(median(logs), median(own[-LEVEL_RESULTS:]))
        repeated = len(alike) - len(by_files) >= LEVEL_RESULTS
        groups = list(by_files.values()) if repeated else [logs]
        squares = sum(sum(x * x for x in group) - sum(group) ** 2 / len(group) for group in groups)
        freedom = sum(len(group) - 1 for group in groups)
        variance = (squares + _PRIOR_NIGHTS * self._prior_noise**2) / (freedom + _PRIOR_NIGHTS)
        return UsualLevel(math.exp(level), math.sqrt(variance * (1 + 1 / len(logs))))

    @cached_property
    def distance(self) -> float | None:
        """How far above the level of its files tonight is, if they have one."""
        usual = self.usual(self.case.tonight)
        return usual.distance(self.cost(self.case.tonight)) if usual else None

    @property
    def _prior_noise(self) -> float:
        if self.metric.exact or self.metric.scored:
            return _PRIOR_NOISE_EXACT
        return _PRIOR_NOISE_SHARED if self.case.shared else _PRIOR_NOISE


def _defect(kind: ChangeKind, point: Point) -> bool | None:
    return point.non_finite if kind == "non-finite" else point.constant


def _reviewed(points: list[Point]) -> list[Point]:
    """A result whose run ended before anyone looked at it is a baseline only if it is the first."""
    return [point for point in points if point.reviewed] or points[:1]
