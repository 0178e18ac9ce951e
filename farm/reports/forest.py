"""Head against base: each case's change, with its interval, on one scale."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from farm.records.gate import Gate
from farm.records.results import Result
from farm.records.runs import Outcome
from farm.reports import labels, verdicts, wording
from farm.reports.comparison import ComparedRuns
from farm.reports.ranking import counts

# The scale ends at the first of these, in thresholds, that holds every interval.
_REACHES = (2, 4, 10, 20, 40, 100, 200)
# Zero stays so far from either end of the scale, in percent of its length, that the labels fit.
_LABEL_ROOM = 27
_TRENDS = ("new", "old", "mended", "")


@dataclass(frozen=True)
class ChangeRow:
    head: Result
    base: Result | None
    place: int  # in the order of the worst first
    fails: bool
    trend: str  # of two runs: new, old or mended
    difference: str  # of two runs: what changed between them

    @property
    def states(self) -> list[str]:
        """The states that need saying beside the verdict on speed."""
        implied = ("slower", "speed-unclear", "match")
        return [state for state in labels.states(self.head) if state not in implied]

    @property
    def mark(self) -> str:
        """The word that tells what the case means for the whole run, if it means anything."""
        if self.trend or self.fails:
            return self.trend or "fails"
        return "excused" if self.head.excused and self.head.findings else ""

    @property
    def filters(self) -> list[str]:
        speed = self.head.speed
        found = [self.mark, *labels.states(self.head)]
        if speed and speed.verdict in ("same", "faster"):
            found.append("not-slower" if speed.is_unproven_gain else speed.verdict)
        return list(filter(None, found))

    @property
    def sentences(self) -> tuple[list[str], str]:
        """The sentences that are always shown in full, and the rest."""
        first = wording.decisive(self.head)
        if self.fails and not (first or self.head.fails):
            first = ["The run is strict, so this fails it."]
        return first, wording.further(self.head, [*first, self.difference])

    @property
    def void_times(self) -> tuple[bool, bool]:
        """For the base and the head: whether its time comes with a wrong output or a fallback."""
        base, head = (
            bool(side and side.latency_ms and not counts(side)) for side in (self.base, self.head)
        )
        return base, head


@dataclass(frozen=True)
class Forest:
    rows: list[ChangeRow]  # worst first
    threshold_percent: float
    low_percent: float  # the ends of the scale
    high_percent: float

    @property
    def states(self) -> list[str]:
        return list(dict.fromkeys(state for row in self.rows for state in row.filters))

    def position(self, change_percent: float) -> float:
        """A change's place on the scale, from 0 to 100. What lies beyond is drawn at its end.

        The scale is logarithmic away from zero, so the threshold stays visible by a large change.
        """
        percents = self.low_percent, change_percent, self.high_percent
        low, own, high = (math.asinh(one / self.threshold_percent) for one in percents)
        return round(100 * max(0.0, min(1.0, (own - low) / (high - low))), 1)


def forest(outcome: Outcome) -> Forest:
    bases = {result.key: result for result in outcome.results if result.side == "base"}
    speeds = [head.speed for head in outcome.heads if head.speed]
    threshold = next(
        (speed.threshold_percent for speed in speeds if speed.threshold_percent),
        Gate().threshold_percent,
    )
    ends = [
        end / threshold
        for speed in speeds
        for end in (speed.low_percent, speed.change_percent, speed.high_percent)
        if end and math.isfinite(end)
    ]
    low, high = (
        threshold * next((reach for reach in _REACHES if reach >= end), _REACHES[-1])
        for end in (-min(ends, default=0), max(ends, default=0))
    )
    trends: Mapping[int, str] = {}
    differences: Mapping[int, str] = {}
    if isinstance(outcome, ComparedRuns):
        trends, differences = outcome.trends, outcome.differences
    heads = sorted(verdicts.worst_first(outcome), key=lambda h: _TRENDS.index(trends.get(h.id, "")))
    rows = [
        ChangeRow(
            head,
            bases.get(head.key),
            place,
            outcome.is_failed_by(head),
            trends.get(head.id, ""),
            differences.get(head.id, ""),
        )
        for place, head in enumerate(heads)
    ]
    return _with_room(Forest(rows, threshold, -min(low, 100), high))


def _with_room(found: Forest) -> Forest:
    """The same with the shorter side of its scale lengthened, until zero's label is clear."""
    for reach in _REACHES:
        end = reach * found.threshold_percent
        if found.position(0) < _LABEL_ROOM:
            found = replace(found, low_percent=min(found.low_percent, -min(end, 100)))
        elif found.position(0) > 100 - _LABEL_ROOM:
            found = replace(found, high_percent=max(found.high_percent, end))
    return found
