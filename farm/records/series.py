"""Series: one case's results over time."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from farm.records.comparisons import ComparisonVerdict
from farm.records.results import RAN

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# The codes of `Series.state`: a result's status, except that wrong outputs come first.
STATES = ("ok", "fallback", "undisclosed", "unsupported", "crashed", "timeout", "mismatch")


@dataclass(frozen=True, eq=False)
class Series:
    """Columns of equal length, oldest first. NaN stands for a value that was not measured."""

    result_id: "NDArray[np.int64]"
    run_id: "NDArray[np.int64]"
    time_s: "NDArray[np.int64]"  # since 1970
    state: "NDArray[np.int8]"  # an index into STATES
    error_ratio: "NDArray[np.float64]"
    metrics: "dict[str, NDArray[np.float64]]"  # may lack a metric that no result has

    def date(self, index: int) -> datetime:
        return datetime.fromtimestamp(float(self.time_s[index]), UTC)


@dataclass(frozen=True)
class Point:
    """As much of a result as the nightly review needs."""

    result_id: int
    measured_at: datetime
    status: str
    metrics: dict[str, float] = field(default_factory=dict)
    accuracy: str | None = None
    verdicts: dict[str, ComparisonVerdict] = field(default_factory=dict)  # by tested metric
    excused: bool = False
    fingerprint: str = ""  # of its case; empty if it was imported
    method: str = ""  # stands for the runner, how it is used, and the device's state
    device_state: str = ""  # empty if it was not recorded
    model_sha256: str = ""
    inputs_sha256: str = ""
    runtime_sha256: str = ""
    runtime_name: str = ""
    build: str = ""
    commit: str | None = None
    run: int = 0
    suite: str = ""
    non_finite: bool | None = None  # as in Result, like the next
    constant: bool | None = None
    reviewed: bool = True  # false if its run ended before it was compared with history

    @property
    def timed(self) -> bool:
        """Whether it has timings, with outputs that were not wrong."""
        return self.status in RAN and self.accuracy != "mismatch" and bool(self.metrics)

    @property
    def broken(self) -> bool:
        """Whether the model's outputs are useless on the desktop too."""
        return bool(self.non_finite or self.constant)

    def is_in_state(self, device_state: str) -> bool:
        """Whether its times can be compared with those from a device in that state."""
        return not (device_state and self.device_state) or device_state == self.device_state
