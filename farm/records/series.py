"""Series: one case's results over time."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# The codes of `Series.state`: a result's status, except that wrong outputs come first.
STATES = ("ok", "fallback", "unsupported", "crashed", "timeout", "mismatch")
LOST_SHARE = 0.1  # of the operators


@dataclass(frozen=True, eq=False)
class Series:
    """Columns of equal length, oldest first. NaN stands for a value that was not measured."""

    result_id: "NDArray[np.float64]"
    time_s: "NDArray[np.float64]"  # since 1970
    state: "NDArray[np.float64]"  # an index into STATES
    latency_ms: "NDArray[np.float64]"
    load_ms: "NDArray[np.float64]"
    memory_bytes: "NDArray[np.float64]"
    error_ratio: "NDArray[np.float64]"
    share: "NDArray[np.float64]"  # of the operators that the delegate took

    def date(self, index: int) -> datetime:
        return datetime.fromtimestamp(float(self.time_s[index]), UTC)


@dataclass(frozen=True)
class Point:
    """As much of a result as the nightly review needs."""

    result_id: int
    measured_at: datetime
    status: str
    latency_ms: float | None = None
    accuracy: str | None = None
    speed: str | None = None
    share: float | None = None
    excused: bool = False
    recipe: str = ""  # stands for all of its files and options; empty if it was imported
    method: str = ""  # stands for the runner's binary and the size of a launch
    model_sha256: str = ""
    inputs_sha256: str = ""
    runtime_sha256: str = ""
    runtime_name: str = ""
    build: str = ""
    commit: str | None = None
    suite: str = ""
    non_finite: bool | None = None  # on the desktop too
    reviewed: bool = True  # false if its run ended before it was compared with history

    @property
    def sound(self) -> bool:
        """Whether it ran where it was asked to, with outputs that were not wrong."""
        return self.status == "ok" and self.accuracy != "mismatch"
