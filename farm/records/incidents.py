"""History: changes in series, and the incidents that group them by cause."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from farm.records.cases import CaseKey
from farm.records.comparisons import Comparison
from farm.records.metrics import METRICS_BY_KIND, Metric
from farm.records.series import Point
from farm.records.setting import NotNegative, Setting

# One of FAILURES, a metric's `kind`, or one that is only listed: `error` or `missing`.
ChangeKind = str
FAILURES: tuple[ChangeKind, ...] = ("crash", "mismatch", "non-finite", "constant", "delegation")
Cause = Literal["model", "runtime", "device", "suite", "unknown"]
# It stands for the reason in the `farm accept` command that reports suggest.
NOTE_PLACEHOLDER = "WHY"


def measured_metric(kind: ChangeKind) -> Metric | None:
    """The metric whose level moved, or None if a change of this kind is a failure."""
    return None if kind in FAILURES else METRICS_BY_KIND.get(kind)


@dataclass(frozen=True)
class HistorySettings(Setting):
    confirm_budget_s: NotNegative = 900.0  # for each device
    # A URL, or `$NAME` of the environment variable that holds one. Whoever has it can post.
    webhook: str | None = field(default=None, repr=False)
    report_url: str | None = None  # where the folder of reports is served, for links in messages


@dataclass(frozen=True)
class OperatorMove:
    type: str
    before_ms: float
    after_ms: float


@dataclass(frozen=True)
class Change:
    """`before` and `after` are the values of two results, and `change_percent` is between them."""

    key: CaseKey
    kind: ChangeKind
    date: datetime  # of the first result after the step
    before: float | None = None
    after: float | None = None
    change_percent: float | None = None
    confirmed: bool = False
    message: str = ""
    operators: tuple[OperatorMove, ...] = ()
    commit: str | None = None  # of the first result after the step
    incident: int | None = None
    ab_change: float | None = None  # what an A/B test found, as `Metric.change` gives it

    @property
    def metric(self) -> Metric | None:
        return METRICS_BY_KIND.get(self.kind)


@dataclass(frozen=True)
class Incident:
    """Changes with one cause. It is new in `opened_run`, and known after that."""

    id: int
    state: Literal["open", "accepted", "closed"]
    cause: Cause
    title: str
    advice: str
    opened_run: int
    opened_at: datetime
    changes: tuple[Change, ...]
    note: str = ""
    closed_run: int | None = None


@dataclass(frozen=True)
class Confirmation:
    """What measuring again said of a suspicion."""

    kind: ChangeKind
    verdict: Literal["confirmed", "cleared", "unsure"]
    message: str
    cause: Cause = "unknown"
    culprit: str = ""  # the name of the model, runtime or setting
    comparisons: dict[str, Comparison] = field(default_factory=dict)  # of its A/B test, by metric
    operators: tuple[OperatorMove, ...] = ()


@dataclass(frozen=True)
class Tracked:
    """A change that belongs to an incident, with what is needed to see it recover."""

    change: Change
    cause: Cause
    culprit: str
    good: Point | None  # the last result before it; None if the case never worked
    bad: Point  # the latest result that showed it
    id: int = 0  # the store's; 0 before it is stored
    accepted: bool = False
    recovered: bool = False
    start_id: int | None = None  # the result whose value is `change.before`, if not `good`
    levels: tuple[float, float] | None = None  # a metric's usual cost before and after the change
    scale: float = 1.0  # on a slow device, the cost of the files of `bad` over that of `good`'s
