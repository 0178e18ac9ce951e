"""Head against base: each case's change, with its interval, on one scale."""

import math
from dataclasses import dataclass

from farm.records.gate import Gate
from farm.records.results import Result
from farm.records.runs import Outcome
from farm.reports import labels

_ORDER = ("broken", "slower", "inconclusive", "untimed", "same", "faster", "skipped")
# The scale ends at the first of these, in thresholds, that holds every interval.
_REACHES = (2, 4, 10, 20, 40, 100, 200)


@dataclass(frozen=True)
class ChangeRow:
    head: Result
    base: Result | None

    @property
    def states(self) -> list[str]:
        """Those that need saying beside the verdict on speed."""
        implied = ("slower", "speed-unclear", "match")
        return [state for state in labels.states(self.head) if state not in implied]

    @property
    def filters(self) -> list[str]:
        speed = self.head.speed
        good = [speed.verdict] if speed and speed.verdict in ("same", "faster") else []
        return [*labels.states(self.head), *good]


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
        """Along the scale, from 0 to 100. What lies beyond it is drawn at its end.

        It is logarithmic away from zero, lest one large change squeeze the threshold out of sight.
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
    rows = [
        ChangeRow(head, bases.get(head.key)) for head in sorted(outcome.heads, key=_worst_first)
    ]
    return Forest(rows, threshold, -min(low, 100), high)


def _worst_first(head: Result) -> tuple[bool, bool, int, float]:
    """Findings that fail, then excused ones; among each, a broken case before a slow one."""
    if any(finding.kind != "slower" for finding in head.findings):
        word = "broken"
    else:
        word = head.speed.verdict if head.speed else "skipped" if head.skipped else "untimed"
    change_percent = (head.speed and head.speed.change_percent) or 0
    return not head.fails, not head.findings, _ORDER.index(word), -change_percent
