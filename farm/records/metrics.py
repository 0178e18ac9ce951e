"""Metrics: the figures that are measured for a case.

Budgets, the gate, history, export and reports loop over `METRICS`. A new metric needs a line in
that table, and a value from the place that measures it (`farm/measuring/metrics.py`).
"""

import math
from dataclasses import dataclass
from typing import Literal

from farm.records.setting import NotNegative, Setting
from farm.records.usage import Usage

# A runner that counts in microseconds reports 0 for a tiny model, and 0 has no logarithm.
_SMALLEST = 1e-6


@dataclass(frozen=True)
class Threshold(Setting):
    """How much worse a metric must get to be a regression. Both parts must be reached."""

    percent: NotNegative = 0  # of the baseline's value
    amount: NotNegative = 0  # in the metric's own unit


@dataclass(frozen=True)
class Estimate:
    """A measured value, with its confidence interval if there were enough launches for one."""

    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Metric:
    name: str
    label: str
    unit: str
    higher_is_better: bool = False
    threshold: Threshold | None = None  # the default; without one, a change is only shown
    exact: bool = False  # it is the same in every launch, so two values need no statistics
    scored: bool = False  # it comes from a data set, and is compared sample by sample
    percentile: float | None = None  # of the iterations' times, as a share from 0 to 1
    follows: str = ""  # a metric whose changes it usually repeats
    released_kind: str = ""  # the name that the first release gave to a change in it
    needs: Literal["sustain_s", "rate"] | None = None  # only cases with this usage have it
    of_language: bool = False  # only language models have it

    @property
    def kind(self) -> str:
        """What a change in this metric is called in history."""
        return self.released_kind or self.name

    @property
    def title(self) -> str:
        """The label as a heading."""
        is_symbol = self.percentile or self.label[1:2].isupper()
        return self.label if is_symbol else self.label[0].upper() + self.label[1:]

    @property
    def in_points(self) -> bool:
        """Whether it is a percentage itself, so that its changes are given in points."""
        return self.unit == "%"

    def applies_to(self, usage: Usage) -> bool:
        return self.needs is None or getattr(usage, self.needs) is not None

    def change(self, before: float, after: float) -> float:
        """The change from one value to another: in points for a percentage, else in percent."""
        if self.in_points:
            return after - before
        return 100 * (max(after, _SMALLEST) / max(before, _SMALLEST) - 1)

    def cost(self, value: float) -> float:
        """The value as a positive number that grows as the metric gets worse.

        The statistics work on ratios of costs, and so need not know which metric they have. For
        a percentage, one point makes about the same ratio as one percent does elsewhere.
        """
        size = math.exp(value / 100) if self.in_points else max(value, _SMALLEST)
        return 1 / size if self.higher_is_better else size

    def change_of_cost(self, ratio: float) -> float:
        """The `change` that a ratio of two costs stands for."""
        ratio = 1 / ratio if self.higher_is_better else ratio
        return 100 * (math.log(ratio) if self.in_points else ratio - 1)

    def cost_of_change(self, change: float) -> float:
        """The ratio of two costs that a `change` stands for."""
        ratio = math.exp(change / 100) if self.in_points else max(1 + change / 100, _SMALLEST)
        return 1 / ratio if self.higher_is_better else ratio

    def failing_ratio(self, threshold: Threshold, before: float) -> float:
        """The ratio of costs at which a change from `before` reaches the threshold."""
        loss = max(threshold.amount, before * threshold.percent / 100)
        worst = before - loss if self.higher_is_better else before + loss
        return self.cost(worst) / self.cost(before)

    def is_regression(self, threshold: Threshold, before: float, after: float) -> bool:
        ratio, failing = self.cost(after) / self.cost(before), self.failing_ratio(threshold, before)
        return ratio > 1 and (ratio >= failing or math.isclose(ratio, failing))


LATENCY = "latency_ms"
DELEGATED = "delegated_percent"
SUSTAINED, THROTTLE, LATE = "sustained_ms", "throttle_s", "late_percent"
ENERGY = "energy_mj"
AGREEMENT, PERPLEXITY = "agreement_percent", "perplexity"
FIRST_TOKEN = "first_token_ms"
PREFILL_RATE, DECODE_RATE = "prefill_tokens_per_s", "decode_tokens_per_s"


def _score(name: str, label: str) -> Metric:
    return Metric(name, label, "%", True, Threshold(amount=1), scored=True)


METRICS = {
    metric.name: metric
    for metric in (
        Metric(LATENCY, "latency", "ms", threshold=Threshold(5), released_kind="latency"),
        Metric("p90_ms", "p90", "ms", percentile=0.9, follows=LATENCY),
        Metric("p99_ms", "p99", "ms", percentile=0.99, follows=LATENCY),
        Metric("load_ms", "load time", "ms", threshold=Threshold(50, 20), released_kind="load"),
        Metric("first_ms", "first inference", "ms", follows=LATENCY),
        Metric(
            "peak_memory_mb",
            "peak memory",
            "MB",
            threshold=Threshold(25, 10),
            released_kind="memory",
        ),
        Metric("size_mb", "file size", "MB", exact=True),
        Metric(
            DELEGATED,
            "delegated share",
            "%",
            higher_is_better=True,
            threshold=Threshold(amount=5),
            exact=True,
            released_kind="delegation",
        ),
        Metric(FIRST_TOKEN, "time to first token", "ms", follows=PREFILL_RATE, of_language=True),
        Metric(PREFILL_RATE, "prefill rate", "tok/s", True, Threshold(5), of_language=True),
        Metric(DECODE_RATE, "decode rate", "tok/s", True, Threshold(5), of_language=True),
        Metric(SUSTAINED, "sustained latency", "ms", threshold=Threshold(10), needs="sustain_s"),
        Metric(THROTTLE, "time to throttling", "s", higher_is_better=True, needs="sustain_s"),
        Metric(LATE, "late share", "%", threshold=Threshold(amount=5), needs="rate"),
        Metric(ENERGY, "energy", "mJ", needs="sustain_s"),
        _score("top1_percent", "top-1"),
        _score("top5_percent", "top-5"),
        _score("map_percent", "mAP"),
        _score("miou_percent", "mean IoU"),
        _score("score_percent", "score"),
        Metric(
            PERPLEXITY,
            "perplexity",
            "per token",
            threshold=Threshold(5),
            scored=True,
            of_language=True,
        ),
        _score(AGREEMENT, "agreement"),
    )
}
METRICS_BY_KIND = {metric.kind: metric for metric in METRICS.values()}

# The first release gave two metrics under other names and in other units, and outputs still do.
RELEASED_UNITS = {
    "peak_memory_mb": ("peak_memory_bytes", 1e6),
    DELEGATED: ("delegated_share", 0.01),
}


def in_released_unit(metric: str, value: float | None) -> float | None:
    if value is None or metric not in RELEASED_UNITS:
        return value
    scale = RELEASED_UNITS[metric][1]
    return round(value * scale) if scale > 1 else value / (1 / scale)
