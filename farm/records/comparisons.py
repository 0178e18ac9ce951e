"""One metric of a case against its baseline."""

from dataclasses import dataclass
from typing import Literal

from farm.records.gate import Gate

ComparisonVerdict = Literal["same", "worse", "better", "inconclusive"]
SpeedVerdict = Literal["same", "slower", "faster", "inconclusive"]
# What ended an A/B test before its answer was clear, or kept it from beginning.
Obstacle = Literal["time", "launches", "stopped", "unlike", "no base", "unsteady", "samples"]

# A change that fails nothing is pointed out if its whole interval is at least this far from zero.
_NOTABLE = 5.0


@dataclass(frozen=True)
class Comparison:
    """Changes are as `Metric.change` gives them: in percent, or in points for a percentage."""

    verdict: ComparisonVerdict
    change: float | None = None
    low: float | None = None
    high: float | None = None
    threshold: float | None = None  # the size of the change that fails; None if none does
    pairs: int = 0  # of launches in an A/B test; 0 if two values were simply compared
    obstacle: Obstacle | None = None
    message: str = ""  # what history adds, such as the cause
    samples: int = 0  # of a data set, if the two were compared on each

    @property
    def notable(self) -> bool:
        """Whether it is surely large enough to mention."""
        if self.low is None or self.high is None:
            return False
        return self.low >= _NOTABLE or self.high <= -_NOTABLE


_SPEED_WORDS: dict[ComparisonVerdict, SpeedVerdict] = {
    "same": "same",
    "worse": "slower",
    "better": "faster",
    "inconclusive": "inconclusive",
}


@dataclass(frozen=True)
class Speed:
    """The comparison of latency, in the words that outputs use for it."""

    verdict: SpeedVerdict
    change_percent: float | None = None
    low_percent: float | None = None
    high_percent: float | None = None
    threshold_percent: float | None = None
    pairs: int = 0

    @classmethod
    def of(cls, latency: Comparison) -> "Speed":
        figures = latency.change, latency.low, latency.high, latency.threshold
        return cls(_SPEED_WORDS[latency.verdict], *figures, latency.pairs)

    @property
    def is_unproven_gain(self) -> bool:
        """The gate calls a gain `same` until it has the launches to prove it."""
        threshold = self.threshold_percent or Gate().threshold_percent
        return self.verdict == "same" and (self.change_percent or 0) < -threshold
