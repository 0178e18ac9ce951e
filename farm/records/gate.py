"""The PR gate's settings and its verdict on speed."""

from dataclasses import dataclass
from typing import Literal

from farm.records.setting import Count, Positive, Setting

SpeedVerdict = Literal["same", "slower", "faster", "inconclusive"]


@dataclass(frozen=True)
class Gate(Setting):
    threshold_percent: Positive = 5.0
    budget_s: Positive = 1800.0  # for all the cases of one device
    max_latency_ms: Positive | None = None
    max_load_ms: Positive | None = None
    max_memory_mb: Positive | None = None
    max_output_change_percent: Positive | None = None
    advisory: tuple[str, ...] = ()  # serials or ids of phones that cannot fail a PR
    allow_slower: tuple[str, ...] = ()  # patterns of model names
    max_launches: Count = 100  # of each side of one case


@dataclass(frozen=True)
class Speed:
    """Head against base, or tonight against history. A positive change is a slowdown."""

    verdict: SpeedVerdict
    change_percent: float | None = None
    low_percent: float | None = None
    high_percent: float | None = None
    threshold_percent: float | None = None
    pairs: int = 0
    message: str = ""
    output_change_percent: float | None = None  # how far a changed model's outputs moved
    detectable_percent: float | None = None  # of a side against itself: the least threshold
    allowed: bool = False  # any change would do, so `inconclusive` holds nothing up

    @property
    def is_unproven_gain(self) -> bool:
        """The gate calls a gain `same` until it has the launches to prove it."""
        threshold = self.threshold_percent or Gate().threshold_percent
        return self.verdict == "same" and (self.change_percent or 0) < -threshold
