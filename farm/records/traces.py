"""What a device tells of itself during a long launch."""

from dataclasses import dataclass
from typing import Literal

StopReason = Literal["", "hot", "battery"]


@dataclass(frozen=True)
class TraceReading:
    """One moment. None is a value that the device does not offer."""

    time_ns: int  # on the clock with which the runner times inferences
    thermal_status: int | None = None
    temperature_c: float | None = None  # of the hottest core
    skin_temperature_c: float | None = None
    battery_temperature_c: float | None = None
    clock_mhz: float | None = None  # the highest among the cores in use
    clock_limit_mhz: float | None = None
    battery_percent: float | None = None
    charging: bool | None = None
    # These three are as the battery gave them: their units and signs differ among phones.
    current: int | None = None
    charge: int | None = None
    voltage: int | None = None


@dataclass(frozen=True)
class Trace:
    """About one reading a second. A phone on its battery is also read idle, before and after."""

    readings: tuple[TraceReading, ...] = ()
    started_ns: int = 0  # when the process was started
    ended_ns: int = 0
    stopped: StopReason = ""  # why the process was asked to end early
    slept: bool = False  # whether the device was suspended meanwhile
