"""Reading a device during a long launch, and deciding when that must end early."""

from collections.abc import Callable

from farm.devices import health
from farm.records.devices import Steady
from farm.records.traces import StopReason, Trace, TraceReading

PERIOD_S = 1.0
GRACE_S = 10.0  # for a process to end once it is asked to
# For a device that tells no thermal status. Phones stop charging a battery at about 45 °C, and
# processors shut down at 105 to 115 °C.
_SEVERE_C = {"battery_temperature_c": 48, "skin_temperature_c": 50, "temperature_c": 100}


class Monitor:
    """Collects what `read` returns, and calls `stop` once if the launch must end."""

    def __init__(
        self, steady: Steady, read: Callable[[], TraceReading], stop: Callable[[], None]
    ) -> None:
        self._steady, self._read, self._stop = steady, read, stop
        self.readings: list[TraceReading] = []
        self.stopped: StopReason = ""

    def record(self) -> TraceReading:
        """Take a reading while no process runs."""
        self.readings.append(self._read())
        return self.readings[-1]

    def watch(self) -> None:
        """Take a reading while the process runs."""
        reading = self.record()
        if not self.stopped and (reason := stop_reason(reading, self._steady)):
            self.stopped = reason
            self._stop()

    def trace(self, started_ns: int, ended_ns: int, slept: bool = False) -> Trace:
        return Trace(tuple(self.readings), started_ns, ended_ns, self.stopped, slept)


def stop_reason(reading: TraceReading, steady: Steady) -> StopReason:
    """Throttling is what a long launch is for, so only severe heat ends it."""
    if reading.thermal_status is not None:
        hot = reading.thermal_status >= max(health.SEVERE, steady.max_thermal_status + 1)
    else:
        hot = any((getattr(reading, name) or 0) >= limit_c for name, limit_c in _SEVERE_C.items())
    if hot:
        return "hot"
    percent = reading.battery_percent
    return "battery" if percent is not None and percent < steady.min_battery_percent else ""
