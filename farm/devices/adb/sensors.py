"""A phone's health, from whichever sources it turns out to have."""

import json
import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from farm.devices import health
from farm.devices.adb import readings
from farm.devices.adb.shell import Shell
from farm.devices.clocks import UsualClocks
from farm.devices.cores import Processor
from farm.records.devices import Cluster, Health, Steady

SOURCES = {
    "thermal": "dumpsys thermalservice",
    "battery": "dumpsys battery",
    "screen": "dumpsys deviceidle get screen",
    # These two are slower, and only for phones where the ones above do not tell.
    "zones": """for z in /sys/class/thermal/thermal_zone*; do read -r kind <$z/type
        case $kind in *[cC][pP][uU]*|*core*|soc?therm*|*skin*|battery|BIG|MID|LITTLE)
        read -r value <$z/temp; echo ${z##*/} $kind $value;; esac; kind= value=; done""",
    "power": "dumpsys power | grep mWakefulness=",
}
_PROBE_S = 5  # the limit in phone.sh's `briefly`
_SETTLE_S, _FIXED_MODE_SETTLE_S = 5.0, 0.5
_CLOCKS_KEPT_S = 24 * 3600  # a limit not reached for so long was a boost, or the cap is new


def raw_replies(shell: Shell, names: Sequence[str] = tuple(SOURCES)) -> dict[str, str]:
    """What each source says. One that hangs says nothing."""
    script = "; mark; ".join(f"briefly {shlex.quote(SOURCES[name])}" for name in names)
    return dict(zip(names, shell.ask(script, _PROBE_S * len(names)), strict=True))


def clock_script(processor: Processor, name: str) -> str:
    """What prints the file `name` of each cluster's clock, in the form of `readings.numbers`."""
    return " ".join(["show", *(f"{folder}/{name}" for folder in processor.clock_folders.values())])


def _useful_sources(shell: Shell) -> list[str]:
    replies = raw_replies(shell, ("thermal", "battery", "screen"))
    if readings.thermal_service(replies["thermal"]).cpu_c is None:
        replies |= raw_replies(shell, ["zones"])
    if readings.screen_on(replies["screen"]) is None:
        replies |= raw_replies(shell, ["power"])
    return [name for name, reply in replies.items() if parse({name: reply}) != Health()]


def parse(replies: Mapping[str, str]) -> Health:
    """All but the clocks, from the replies of any of the SOURCES."""
    service = readings.thermal_service(replies.get("thermal", ""))
    zones = readings.thermal_zones(replies.get("zones", ""))
    battery = readings.battery(replies.get("battery", ""))
    return Health(
        thermal_status=service.status,
        temperature_c=_first(service.cpu_c, zones.cpu_c),
        skin_temperature_c=_first(service.skin_c, zones.skin_c),
        battery_temperature_c=_first(battery.temperature_c, service.battery_c, zones.battery_c),
        battery_percent=battery.percent,
        charging=battery.charging,
        screen_on=readings.screen_on(replies.get("screen") or replies.get("power", "")),
    )


def _first(*values: float | None) -> float | None:
    return next((value for value in values if value is not None), None)


class Sensors:
    """Defines the shell function `gather`, which starts writing the files `$READINGS`."""

    def __init__(
        self, shell: Shell, processor: Processor, build: str, steady: Steady, fixed_mode: bool
    ) -> None:
        self._shell, self._build, self._steady, self._fixed_mode = shell, build, steady, fixed_mode
        self.processor = processor
        self.scripts = {name: SOURCES[name] for name in _useful_sources(shell)}
        self.scripts["clocks"] = clock_script(processor, "scaling_max_freq")
        files = {f".reading-{name}": script for name, script in self.scripts.items()}
        # The system's services are asked side by side, since each takes a while to answer.
        body = "".join(
            f"{script} >$1/{file}{' &' if script.startswith('dumpsys') else ''}\n"
            for file, script in files.items()
        )
        (saved,) = shell.ask(
            f"READINGS='{' '.join(files)}'; gather() {{ {body} true; }}; first_line $FARM/clocks"
        )
        settle_s = min(_FIXED_MODE_SETTLE_S if fixed_mode else _SETTLE_S, steady.wait_s / 2)
        self._usual = UsualClocks({} if fixed_mode else self._restore(saved), settle_s)
        self._reached_usual = False

    def read(self) -> Health:
        script = "".join(f"; mark; {script}" for script in self.scripts.values())
        return self.interpret(self._shell.ask(f'[ -z "$LOCKED" ] || beat{script}')[1:])

    def interpret(self, sections: Sequence[str]) -> Health:
        """From what each of the `scripts` printed."""
        replies = dict(zip(self.scripts, sections, strict=True))
        reading, limits = parse(replies), readings.numbers(replies["clocks"])
        cool, clusters = not health.heat(reading, self._steady), []
        for cores, folder in self.processor.clock_folders.items():
            if (limit_khz := limits.get(f"{folder}/scaling_max_freq", 0)) > 0:
                top_khz, name = self.processor.top_khz[cores[0]], f"policy{cores[0]}"
                usual_khz = self._usual.learn(name, top_khz, limit_khz, cool, time.monotonic())
                clusters.append(Cluster(cores, top_khz, usual_khz, limit_khz))
        reading = health.on_cores(replace(reading, clusters=tuple(clusters)), ())
        self._reached_usual |= reading.clock_drop == 0
        return reading

    def save(self) -> None:
        """Leave the usual clocks on the phone, so that a run which starts throttled can tell."""
        if self._reached_usual and not self._fixed_mode:
            record = {"build": self._build, "at": time.time(), "khz": self._usual.khz}
            self._shell.ask(f"echo {shlex.quote(json.dumps(record))} >$FARM/clocks")

    def _restore(self, saved: str) -> dict[str, int]:
        try:
            record = json.loads(saved)
            current = record["build"] == self._build and time.time() - record["at"] < _CLOCKS_KEPT_S
            return dict(record["khz"]) if current else {}
        except (ValueError, KeyError, TypeError):
            return {}
