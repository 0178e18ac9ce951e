"""Head against base: each case's change, with its interval, on one scale."""

import math
from dataclasses import dataclass

from farm.records.gate import Gate
from farm.records.results import Result
from farm.records.runs import Outcome
from farm.reports import labels

_ORDER = ("broken", "slower", "inconclusive", "untimed", "same", "faster", "skipped")
# One case that is five times slower must not squeeze the threshold out of sight.
_MOST_THRESHOLDS = 8


@dataclass(frozen=True)
class Row:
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
    rows: list[Row]  # worst first
    threshold_percent: float
    reach_percent: float  # the scale runs from minus this to plus this

    @property
    def states(self) -> list[str]:
        return list(dict.fromkeys(state for row in self.rows for state in row.filters))

    def position(self, change_percent: float) -> float:
        """Along the scale, from 0 to 100. What lies beyond it is drawn at its end."""
        return round(50 + 50 * max(-1.0, min(1.0, change_percent / self.reach_percent)), 1)


def forest(outcome: Outcome) -> Forest:
    bases = {result.key: result for result in outcome.results if result.side == "base"}
    speeds = [head.speed for head in outcome.heads if head.speed]
    threshold = next(
        (speed.threshold_percent for speed in speeds if speed.threshold_percent),
        Gate().threshold_percent,
    )
    ends = [
        abs(end)
        for speed in speeds
        for end in (speed.low_percent, speed.change_percent, speed.high_percent)
        if end and math.isfinite(end)
    ]
    reach = min(max([2 * threshold, *ends]), _MOST_THRESHOLDS * threshold)
    rows = [Row(head, bases.get(head.key)) for head in sorted(outcome.heads, key=_worst_first)]
    return Forest(rows, threshold, math.ceil(reach / threshold) * threshold)


def _worst_first(head: Result) -> tuple[bool, bool, int, float]:
    """Findings that fail, then excused ones; among each, a broken case before a slow one."""
    if set(head.findings) - {"slower"}:
        word = "broken"
    else:
        word = head.speed.verdict if head.speed else "skipped" if head.skipped else "untimed"
    change_percent = (head.speed and head.speed.change_percent) or 0
    return not head.fails, not head.findings, _ORDER.index(word), -change_percent
