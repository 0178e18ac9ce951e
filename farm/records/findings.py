"""What the policy makes of a result. `farm.reports.wording` turns these into sentences."""

from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from farm.records.candidates import Candidacy
from farm.records.comparisons import Comparison
from farm.records.datasets import InputsCompared, SampleChanges

FindingKind = Literal[
    "crashed",
    "timeout",
    "mismatch",
    "non-finite",  # NaN or Inf on the desktop too, where the baseline had none
    "constant",  # the outputs no longer respond to the inputs, on the desktop too
    "lost delegation",  # a worse status, or a smaller share of the operators
    "lost quality",  # it scores less on labelled samples than another delegate in the same run
    "over budget",
    "regressed",  # any metric but latency got worse by its threshold
    "slower",
    "outputs moved",
    "recorded",  # by the first release, which stored only a sentence
]
Bound = Literal["max", "min"]


@dataclass(frozen=True)
class Excuse:
    """Why a finding fails nothing."""

    kind: Literal[
        "expected", "accepted", "advisory", "allowed", "not new", "wrong base", "recorded"
    ]
    detail: str = ""  # the suite's reason, the incident's number or the device's serial
    until: date | None = None


@dataclass(frozen=True)
class Finding:
    """Something that is wrong with a case."""

    kind: FindingKind
    metric: str | None = None
    value: float | None = None
    before: float | None = None  # the baseline's value
    limit: float | None = None
    baseline_run: int | None = None  # None where the baseline is a check's base
    detail: str = ""  # the baseline's status if that was lost, or the recorded sentence
    excuse: Excuse | None = None


@dataclass(frozen=True)
class Doubt:
    """Why a case has no verdict, though it ran."""

    kind: Literal[
        "unclear",  # an A/B test gave no answer
        "unconfirmed",  # history suggests a regression, and no A/B test has settled it
        "unmeasured",  # a metric has a budget or a threshold, and no value
        "outputs",  # their movement has a limit, and cannot be measured
    ]
    metric: str | None = None


@dataclass(frozen=True)
class BudgetCheck:
    metric: str
    bound: Bound
    limit: float
    kept: bool | None = None  # None: the metric was not measured
    close: bool = False  # the limit lies within the metric's interval

    @property
    def budget(self) -> tuple[str, Bound, float]:
        return self.metric, self.bound, self.limit


@dataclass(frozen=True)
class Assessment:
    """The part of a result that the policy writes."""

    findings: tuple[Finding, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    budgets: tuple[BudgetCheck, ...] = ()
    baseline_id: int | None = None  # the result that it was compared with
    baseline: dict[str, float] = field(default_factory=dict)  # that result's metrics
    comparisons: dict[str, Comparison] = field(default_factory=dict)  # of the tested metrics
    tolerated: Excuse | None = None  # it falls back or is wrong, as is expected or accepted
    advisory: bool = False  # its device can neither fail a check nor leave it without a verdict
    skipped: bool = False  # a check had no need to measure it
    output_change_percent: float | None = None  # how far a changed model's outputs moved
    inputs_compared: InputsCompared | None = None  # what that was measured on
    sample_changes: SampleChanges | None = None  # on the data set, against the baseline
    candidacy: Candidacy | None = None  # in a comparison
    detectable_percent: float | None = None  # of a side against itself: the least threshold
    notes: tuple[str, ...] = ()
