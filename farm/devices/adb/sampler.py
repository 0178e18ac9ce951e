"""A second shell on a phone, which reads it during a long launch from cores that are not in use."""

import re

from farm.devices.adb import readings, sensors, tools
from farm.devices.adb.server import patience_s
from farm.devices.adb.shell import Shell
from farm.devices.cores import Processor
from farm.records.devices import DeviceInfo, Health
from farm.records.errors import DeviceError
from farm.records.traces import TraceReading

# Files are read by the shell itself. Asking a system service takes a process, so that is rarer.
_SERVICES_EVERY = 3
_SERVICES = ("thermal", "battery", "zones")
_SILENT_CONTROLLER = 4  # times the patience with a phone; then the phone ends the launch itself
_LEAST_SLEEP_NS = 500_000_000
_GAUGE_FILES = {"current": "current_now", "charge": "charge_counter", "voltage": "voltage_now"}
_FIND_GAUGE = """for supply in /sys/class/power_supply/*attery /sys/class/power_supply/*; do
    read -r kind <$supply/type && [ "$kind" = Battery ] && echo $supply && break; done"""
# From Android 15 on. It also makes the service ask the battery anew, which it seldom does itself.
_ASK_CURRENT = "dumpsys battery get -f current_now"
_UPTIME = "read -r now rest </proc/uptime; echo $now"


class Sampler:
    """`sources` are the scripts of the phone's `Sensors`, and `cpus` the launch's cores."""

    def __init__(
        self,
        shell: Shell,
        info: DeviceInfo,
        processor: Processor,
        sources: dict[str, str],
        cpus: tuple[int, ...],
    ) -> None:
        self._has_current_file = False
        self._shell, self._count, self._health = shell, 0, Health()
        self._services = {name: sources[name] for name in _SERVICES if name in sources}
        tools.use(shell, info)
        if cpus and (others := sorted(set(processor.cores) - set(cpus))):
            shell.ask(f"tool pin $$ {' '.join(map(str, others))}")
        clusters = processor.clock_folders.items()
        self._clocks = [folder for cores, folder in clusters if not cpus or set(cores) & set(cpus)]
        self._gauge, current = shell.ask(f"{_FIND_GAUGE}; mark; briefly '{_ASK_CURRENT}'", 5)
        files = [
            f"{clock}/scaling_{kind}_freq" for clock in self._clocks for kind in ("cur", "max")
        ]
        files += [f"{self._gauge}/{name}" for name in _GAUGE_FILES.values() if self._gauge]
        self._scripts = {"uptime": f"beat; {_UPTIME}", "files": " ".join(["show", *files])}
        self._offset_ns = self._clock_offset_ns()

        # Most recent phones keep their gauge's files from the shell, and tell it through a service.
        first = self.read()
        if first.charging is False and not self._has_current_file:
            if re.fullmatch(r"-?\d+", current):
                self._scripts["current"] = _ASK_CURRENT
            if "current" in self._scripts or first.current is not None:
                self._scripts["battery"] = self._services.pop("battery")

    def _clock_offset_ns(self) -> int:
        """The runner's clock minus /proc/uptime. Only the second runs on while the phone sleeps."""
        clock, uptime = self._shell.ask(f"tool clock; mark; {_UPTIME}")
        if not clock.isdecimal():
            raise DeviceError(f"{self._shell.transport.name}: our runner was removed or damaged.")
        return int(clock) - round(float(uptime) * 1e9)

    def now_ns(self) -> int:
        return round(float(self._shell.ask(_UPTIME)[0]) * 1e9) + self._offset_ns

    def slept(self) -> bool:
        return self._offset_ns - self._clock_offset_ns() > _LEAST_SLEEP_NS

    def read(self) -> TraceReading:
        services_due = self._count % _SERVICES_EVERY == 0
        scripts = self._scripts | self._services if services_due else self._scripts
        self._count += 1
        replies = dict(
            zip(scripts, self._shell.ask("; mark; ".join(scripts.values())), strict=True)
        )
        if services_due:
            self._health = sensors.parse(replies)
        health, files = self._health, readings.numbers(replies["files"])

        def highest_mhz(name: str) -> float | None:
            found = [files.get(f"{clock}/{name}", 0) / 1000 for clock in self._clocks]
            return max(found, default=0) or None

        told = readings.gauge(replies.get("battery", ""), replies.get("current", ""))
        shown = {key: files.get(f"{self._gauge}/{name}") for key, name in _GAUGE_FILES.items()}
        self._has_current_file = shown["current"] is not None
        gauge = told | {key: value for key, value in shown.items() if value is not None}
        return TraceReading(
            time_ns=round(float(replies["uptime"]) * 1e9) + self._offset_ns,
            thermal_status=health.thermal_status,
            temperature_c=health.temperature_c,
            skin_temperature_c=health.skin_temperature_c,
            battery_temperature_c=health.battery_temperature_c,
            clock_mhz=highest_mhz("scaling_cur_freq"),
            clock_limit_mhz=highest_mhz("scaling_max_freq"),
            battery_percent=health.battery_percent,
            charging=health.charging,
            current=gauge.get("current"),
            charge=gauge.get("charge"),
            voltage=gauge.get("voltage"),
        )

    def guard(self) -> None:
        """Have the phone end the launch if the readings stop, as when Wi-Fi drops unnoticed."""
        silence_s = round(_SILENT_CONTROLLER * patience_s())
        self._shell.ask(f"beat; guard {silence_s}")

    def end_guard(self) -> None:
        self._shell.ask("kill -9 $guard")

    def stop_launch(self) -> None:
        self._shell.ask("tool signal 15 FARM_LAUNCH=$ID")
