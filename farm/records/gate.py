"""The PR gate's settings."""

from dataclasses import dataclass

from farm.records.setting import Count, Positive, Setting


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
    sustained: bool = False  # whether a check compares sustained cases, which takes hours
