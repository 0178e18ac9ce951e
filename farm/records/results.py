"""Results: what one run found for one case."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from farm.records.accuracy import Accuracy
from farm.records.cases import CaseKey
from farm.records.delegates import Delegation
from farm.records.explanations import Explanation
from farm.records.gate import Speed
from farm.records.launches import OperatorTime
from farm.records.tensors import TensorSpec

Status = Literal["ok", "fallback", "unsupported", "crashed", "timeout", "not-run"]
# A check has two results for a case. Every other run has only the head.
Side = Literal["head", "base"]

# Why a case was not run, where its device is not to blame.
TOO_LATE = "The deadline passed before its turn; next time it goes first."
CANCELLED = "The run was cancelled."
REPLACED = "After a newer push, it was replaced"
BLAMELESS = (TOO_LATE, CANCELLED, REPLACED)


@dataclass(frozen=True)
class Result:
    key: CaseKey
    status: Status = "not-run"
    message: str = ""  # why the status is not `ok`
    side: Side = "head"
    id: int = 0  # the store's; 0 before it is stored
    run: int = 0
    measured_at: datetime | None = None  # None while the case is only planned

    launches: int = 0  # valid timed ones
    latency_ms: float | None = None  # the median of the launches' medians
    latency_low_ms: float | None = None
    latency_high_ms: float | None = None
    mean_only: bool = False  # each launch's mean stands in for its median
    load_ms: float | None = None
    first_ms: float | None = None
    peak_memory_bytes: int | None = None

    accuracy: Accuracy | None = None
    speed: Speed | None = None
    delegation: Delegation | None = None
    profile: tuple[OperatorTime, ...] = ()
    outputs: tuple[TensorSpec, ...] = ()
    explanation: Explanation | None = None

    model_sha256: str = ""
    runtime_sha256: str = ""
    runner_sha256: str = ""
    inputs_sha256: str = ""
    runtime_name: str = ""
    runtime_version: str = ""
    api: str = ""
    build: str = ""

    stage: str = ""
    signal: str = ""
    log: str = ""
    notes: tuple[str, ...] = ()
    regressions: tuple[str, ...] = ()  # findings beyond the verdicts: a broken budget, a lost `ok`
    excuse: str = ""  # why its findings fail nothing: expected, accepted, advisory or allowed
    tolerated: str = ""  # why it may fall back or be wrong, if that is expected or accepted
    advisory: bool = False  # its device can neither fail a check nor leave it without a verdict
    skipped: str = ""  # why a check had no need to measure it

    @property
    def findings(self) -> tuple[str, ...]:
        """What is wrong with the case, excused or not."""
        found: list[str] = [self.status] if self.status in ("crashed", "timeout") else []
        if self.accuracy and self.accuracy.verdict == "mismatch":
            found.append("mismatch")
        if self.speed and self.speed.verdict == "slower":
            found.append("slower")
        return (*found, *self.regressions)

    @property
    def wrong_outputs(self) -> set[tuple[int, str]]:
        """By position, since a converter may rename them. -1 stands for the outputs as a whole.

        One that is ruined is there twice, since a small error does not excuse that.
        """
        if not self.accuracy or self.accuracy.verdict != "mismatch":
            return set()
        kinds = {
            at: o.kind for at, o in enumerate(self.accuracy.outputs) if o.verdict == "mismatch"
        }
        ruined = {(at, "ruined") for at in kinds if kinds[at] in ("non-finite", "zeros", "shape")}
        return {(at, "wrong") for at in kinds or (-1,)} | ruined

    @property
    def non_finite_outputs(self) -> set[int]:
        """Those with NaN or Inf on the desktop too: no mismatch, and broken all the same."""
        outputs = enumerate(self.accuracy.outputs if self.accuracy else ())
        return {
            at for at, one in outputs if (one.verdict, one.kind) == ("inconclusive", "non-finite")
        }

    @property
    def non_finite(self) -> bool | None:
        """None if no output was compared."""
        return bool(self.non_finite_outputs) if self.accuracy and self.accuracy.outputs else None

    @property
    def undecided(self) -> bool:
        """Its speed is inconclusive, and matters."""
        return bool(self.speed and self.speed.verdict == "inconclusive" and not self.speed.allowed)

    @property
    def fails(self) -> bool:
        return self.side == "head" and bool(self.findings) and not self.excuse

    @property
    def summary(self) -> str:
        """Everything that needs saying about the case, as one line of text."""
        parts = (
            self.message,
            self.accuracy.message if self.accuracy else "",
            self.speed.message if self.speed else "",
            *self.regressions,
            self.explanation.message if self.explanation else "",
            *self.notes,
            self.excuse,
            self.skipped,
        )
        return " ".join(part for part in parts if part)
