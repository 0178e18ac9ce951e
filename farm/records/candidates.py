"""How a model on a delegate fares in `farm compare`."""

from dataclasses import dataclass
from typing import Literal

ObjectionKind = Literal[
    "status",  # it did not run where it was asked to
    "finding",  # such as a mismatch, a broken budget or a proven loss of quality
    "doubt",  # such as a loss of quality that is too large, though not proven
    "unverified",  # its outputs could be neither judged nor scored
    "near chance",
    "no baseline",  # the first model did not run, so its quality is not known
    "first delegate",  # it loses too much against the first model on the first delegate
]


@dataclass(frozen=True)
class Objection:
    """Why a candidate cannot be recommended."""

    kind: ObjectionKind
    metric: str | None = None
    change: float | None = None

    @property
    def is_final(self) -> bool:
        """Whether measuring more could not lift it."""
        return self.kind not in ("doubt", "unverified", "no baseline")


@dataclass(frozen=True)
class Candidacy:
    choice: int  # Candidates with the same number are alternatives for one job on one device.
    objections: tuple[Objection, ...] = ()
    beaten_by: tuple[int, ...] = ()  # the ids of results that are no worse on any count
    best_of_delegate: bool = False  # the fastest without an objection, on its delegate
    recommended: bool = False  # the same, on any delegate
    tied_with: tuple[int, ...] = ()  # if recommended: results that are as fast within noise
