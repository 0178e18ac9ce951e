"""History: changes in series, and the incidents that group them by cause."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from farm.records.cases import CaseKey
from farm.records.gate import Speed
from farm.records.series import Point
from farm.records.setting import NotNegative, Setting

ChangeKind = Literal[
    "latency", "load", "memory", "error", "mismatch", "non-finite", "delegation", "crash", "missing"
]
Cause = Literal["model", "runtime", "device", "suite", "unknown"]


@dataclass(frozen=True)
class HistorySettings(Setting):
    confirm_budget_s: NotNegative = 900.0  # for each device
    # A URL, or `$NAME` of the environment variable that holds one. Whoever has it can post.
    webhook: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class OperatorMove:
    type: str
    before_ms: float
    after_ms: float


@dataclass(frozen=True)
class Change:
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
    speed: Speed | None = None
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
    scale: float = 1.0  # on a slow device, the time of the files of `bad` over that of `good`'s
