"""History: changes in series, and the incidents that group them by cause."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from farm.records.cases import CaseKey
from farm.records.setting import NotNegative, Setting

ChangeKind = Literal[
    "latency", "load", "memory", "error", "mismatch", "delegation", "crash", "missing"
]
Cause = Literal["model", "runtime", "device", "suite", "unknown"]


@dataclass(frozen=True)
class History(Setting):
    confirm_budget_s: NotNegative = 900.0
    webhook: str | None = None  # a URL, or `$NAME` of the environment variable that holds one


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
