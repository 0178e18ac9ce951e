"""Results: what one run found for one case.

A result is stored in parts, each by the code that makes it: a trial writes what was measured, the
policy writes the `assessment`, and `farm explain` writes the `explanation`.
"""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal

from farm.records.accuracy import Accuracy
from farm.records.cases import CaseKey
from farm.records.comparisons import Speed
from farm.records.datasets import Scoring
from farm.records.delegates import Delegation
from farm.records.explanations import Explanation
from farm.records.findings import Assessment, Finding, FindingKind
from farm.records.launches import OperatorTime
from farm.records.metrics import LATENCY, Estimate
from farm.records.tensors import TensorSpec

Status = Literal["ok", "fallback", "undisclosed", "unsupported", "crashed", "timeout", "not-run"]
# A check has two results for a case. Every other run has only the head.
Side = Literal["head", "base"]
NotRunKind = Literal[
    "deadline",
    "cancelled",
    "replaced",  # by a newer check of the same PR
    "unusable",  # the model cannot be read, or no runner fits the device
    "detached",
    "unserved",  # no worker had the device
    "out of service",
    "quarantined",
    "unsteady",  # the device was too hot, or its battery too low
    "full",
    "busy",
    "lost",  # the device stopped answering
    "fault",  # any other fault of the farm
]

# The statuses of a case that has timings.
RAN = ("ok", "fallback", "undisclosed")
# The reasons that say nothing of the device.
BLAMELESS: tuple[NotRunKind, ...] = ("deadline", "cancelled", "replaced", "unusable")
_RUINED = ("non-finite", "zeros", "shape")


@dataclass(frozen=True)
class NotRun:
    """Why a case did not run."""

    kind: NotRunKind
    detail: str = ""  # the error's own text, or the number of the run that replaced this one


@dataclass(frozen=True)
class Provenance:
    """What a result was measured with."""

    model_sha256: str = ""
    runtime_sha256: str = ""
    runner_sha256: str = ""
    inputs_sha256: str = ""
    runtime_name: str = ""
    runtime_version: str = ""
    api: str = ""
    build: str = ""
    device_state: str = ""  # of its timed launches; history compares only timings of one state
    method: str = ""  # what farm does differently from its first release; likewise


@dataclass(frozen=True)
class Result:
    key: CaseKey
    status: Status = "not-run"
    message: str = ""  # why a case that ran is not `ok`
    side: Side = "head"
    id: int = 0  # the store's; 0 before it is stored
    run: int = 0
    measured_at: datetime | None = None  # None while the case is only planned
    not_run: NotRun | None = None

    launches: int = 0  # valid timed ones
    metrics: dict[str, Estimate] = field(default_factory=dict)
    mean_only: bool = False  # each launch's mean stands in for its median
    accuracy: Accuracy | None = None
    scoring: Scoring | None = None
    delegation: Delegation | None = None
    profile: tuple[OperatorTime, ...] = ()
    outputs: tuple[TensorSpec, ...] = ()
    provenance: Provenance = Provenance()
    stage: str = ""
    signal: str = ""
    log: str = ""
    notes: tuple[str, ...] = ()

    assessment: Assessment = field(default_factory=Assessment)
    explanation: Explanation | None = None

    def value(self, metric: str) -> float | None:
        return self.metrics[metric].value if metric in self.metrics else None

    @property
    def values(self) -> dict[str, float]:
        return {name: estimate.value for name, estimate in self.metrics.items()}

    @property
    def ranked_ms(self) -> float | None:
        """The time by which delegates are ranked, which for a sustained case is its last."""
        return self.value("sustained_ms") if self.key.usage.sustain_s else self.latency_ms

    @property
    def latency_ms(self) -> float | None:
        return self.value(LATENCY)

    @cached_property
    def speed(self) -> Speed | None:
        latency = self.assessment.comparisons.get(LATENCY)
        return Speed.of(latency) if latency else None

    @property
    def skipped(self) -> bool:
        return self.assessment.skipped

    @property
    def failures(self) -> tuple[FindingKind, ...]:
        """The kinds of finding that need neither a baseline nor a rule."""
        found: list[FindingKind] = []
        if self.status == "crashed" or self.status == "timeout":
            found.append(self.status)
        if self.accuracy and self.accuracy.verdict == "mismatch":
            found.append("mismatch")
        return tuple(found)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What is wrong with the case, excused or not. A failure counts even if unassessed."""
        return self.assessment.findings or tuple(map(Finding, self.failures))

    def has(self, kind: FindingKind) -> bool:
        return any(finding.kind == kind for finding in self.findings)

    @property
    def fails(self) -> bool:
        return self.side == "head" and any(not finding.excuse for finding in self.findings)

    @property
    def excused(self) -> bool:
        """Whether something is amiss, and all of that is excused."""
        known = self.findings or self.assessment.tolerated or self.assessment.advisory
        return bool(known) and all(finding.excuse for finding in self.findings)

    @property
    def undecided(self) -> bool:
        """Whether it ran and still has no verdict."""
        return bool(self.assessment.doubts)

    @property
    def wrong_outputs(self) -> set[tuple[int, str]]:
        """The mismatched outputs by position, since a converter may rename them.

        -1 stands for the outputs as a whole. An output that is NaN, zeros or of another shape is
        listed twice, since a known small error does not excuse that.
        """
        if not self.accuracy or self.accuracy.verdict != "mismatch":
            return set()
        kinds = {
            at: o.kind for at, o in enumerate(self.accuracy.outputs) if o.verdict == "mismatch"
        }
        ruined = {(at, "ruined") for at in kinds if kinds[at] in _RUINED}
        return {(at, "wrong") for at in kinds or (-1,)} | ruined

    @property
    def non_finite_outputs(self) -> set[int]:
        """The positions of outputs with NaN or Inf on the desktop too, which is no mismatch."""
        outputs = enumerate(self.accuracy.outputs if self.accuracy else ())
        return {
            at for at, one in outputs if (one.verdict, one.kind) == ("inconclusive", "non-finite")
        }

    @property
    def non_finite(self) -> bool | None:
        """Whether any output is NaN or Inf on the desktop too. None if none was compared."""
        return bool(self.non_finite_outputs) if self.accuracy and self.accuracy.outputs else None

    @property
    def constant(self) -> bool | None:
        """Whether the outputs ignore the inputs, on the desktop too. None if that is not known."""
        found = self.accuracy
        known = found and (found.constant or found.outputs or found.verdict != "inconclusive")
        return found.constant if found and known else None
