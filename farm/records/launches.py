"""Launches: one process of the runner each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from statistics import median
from typing import Literal

from farm.records.delegates import Delegation
from farm.records.devices import DeviceState, Health
from farm.records.metrics import Estimate
from farm.records.setting import Count, Positive, Setting
from farm.records.tensors import Sample
from farm.records.texts import TurnTimes
from farm.records.traces import Trace
from farm.records.usage import Usage

LaunchKind = Literal["timed", "accuracy", "profiled", "sustained"]
TIMED_KINDS = ("timed", "sustained")

# A launch that is given neither a duration nor a count ends at the first of these two.
DEFAULT_LAUNCH_S = 0.3
DEFAULT_MAX_ITERATIONS = 2000
DEFAULT_PACED_S = 2.0  # A paced launch has far fewer inferences a second, so it is longer.


@dataclass(frozen=True)
class Sizing(Setting):
    """How many launches a case gets, and how long each is."""

    launches: Count = 5
    iterations: Count | None = None  # exactly so many; without it, as many as fit in `launch_s`
    launch_s: Positive | None = None
    warmup_s: Positive = 1.0  # at most: warm-up ends as soon as times are steady
    timeout_s: Positive = 300.0  # how long a launch may take beyond the time that it was given
    profile: bool = True

    @property
    def duration_s(self) -> float:
        return self.launch_s or DEFAULT_LAUNCH_S

    def planned_s(self, usage: Usage) -> float:
        """How long the timed part of a launch is meant to take."""
        if usage.sustain_s:
            return usage.sustain_s
        if usage.rate and self.iterations:
            return self.iterations / usage.rate
        return self.launch_s or (DEFAULT_PACED_S if usage.rate else DEFAULT_LAUNCH_S)

    def launches_for(self, usage: Usage) -> int:
        return 1 if usage.sustain_s else self.launches

    def time_limit_s(self, kind: LaunchKind, usage: Usage = Usage()) -> float:
        """When a launch is stopped. The time that it was asked to run for is no sign of a hang."""
        given_s = self.warmup_s + self.planned_s(usage) if kind in TIMED_KINDS else 0
        return self.timeout_s + given_s


@dataclass(frozen=True)
class OperatorTime:
    """The mean time of an operator, or of a delegate's partition, in one inference."""

    index: int
    type: str
    time_ns: float
    delegated: bool = False


@dataclass(frozen=True)
class Timeline:
    """When the inferences of a sustained launch ran, on the clock of the launch's `Trace`."""

    began_ns: int
    ended_ns: int
    inferences: int  # all of them, even if only some were recorded
    interrupted: bool = False  # it was asked to end early
    starts_ns: Sequence[int] = ()  # of each of the measurement's samples, counted from `began_ns`

    @property
    def length_ns(self) -> int:
        return self.ended_ns - self.began_ns


@dataclass(frozen=True)
class Measurement:
    """What a runner left behind. Only an `ok` one is complete."""

    status: Literal["ok", "unsupported", "crashed", "timeout", "not-run"]
    message: str = ""
    stage: str = ""  # the last one reached
    signal: str = ""
    log: str = ""
    notes: tuple[str, ...] = ()  # worth showing though nothing failed, such as an ignored flag
    runtime_version: str = ""
    api: str = ""
    load_ns: int | None = None
    first_ns: int | None = None
    warmup_ns: tuple[int, ...] = ()
    samples_ns: Sequence[int] = ()  # every timed inference, unless a note says otherwise
    mean_only: bool = False  # the runner gives no iterations, and `samples_ns` holds their mean
    peak_memory_bytes: int | None = None
    cpus: tuple[int, ...] = ()  # where the process was allowed to run when it ended
    delegation: Delegation | None = None
    profile: tuple[OperatorTime, ...] = ()
    outputs: tuple[Sample, ...] = ()  # of an accuracy launch: one for each input sample
    turns: TurnTimes | None = None  # of a language model
    no_outputs: str = ""  # why an accuracy launch has none
    collected: dict[str, bytes] = field(default_factory=dict)
    timeline: Timeline | None = None  # of a sustained launch
    ticks: int = 0  # of a paced launch
    late_ticks: int = 0  # those that were skipped, or whose inference ended after the next
    energy: Estimate | None = None  # in mJ for each inference of a sustained launch


@dataclass(frozen=True)
class Launch:
    kind: LaunchKind
    started_at: datetime
    duration_s: float
    measurement: Measurement
    before: Health = Health()
    after: Health = Health()
    pinned: bool | None = None
    discarded: str = ""  # why it is kept but left out of all statistics, such as throttling
    lost_in: str = ""  # the boot of the device, if the device was lost before the launch ended
    state: DeviceState | None = None  # in which a timed launch began
    state_changed: bool = False  # whether it ended in a state unlike that
    trace: Trace | None = None  # of a sustained launch

    @property
    def valid(self) -> bool:
        return self.kind in TIMED_KINDS and self.measurement.status == "ok" and not self.discarded

    @property
    def latency_ms(self) -> float:
        return median(self.measurement.samples_ns) / 1e6
