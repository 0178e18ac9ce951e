"""A phone's health, from whichever sources it turns out to have."""

import json
import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from farm.devices.adb import readings
from farm.devices.adb.shell import Shell
from farm.devices.clocks import UsualClocks
from farm.devices.health import heat
from farm.records.devices import Health, Steady

SOURCES = {
    "thermal": "dumpsys thermalservice",
    "battery": "dumpsys battery",
    "screen": "dumpsys deviceidle get screen",
    "clocks": """for p in /sys/devices/system/cpu/cpufreq/policy*; do
        read -r top <$p/cpuinfo_max_freq; read -r limit <$p/scaling_max_freq
        echo ${p##*/} $top $limit; top= limit=; done""",
    # These two are slower, and only for phones where the ones above do not tell.
    "zones": """for z in /sys/class/thermal/thermal_zone*; do read -r kind <$z/type
        case $kind in *[cC][pP][uU]*|*skin*|battery|BIG|MID|LITTLE)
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


def _useful_sources(shell: Shell) -> list[str]:
    replies = raw_replies(shell, ("thermal", "battery", "screen", "clocks"))
    if readings.thermal_service(replies["thermal"]).cpu_c is None:
        replies |= raw_replies(shell, ["zones"])
    if readings.screen_on(replies["screen"]) is None:
        replies |= raw_replies(shell, ["power"])
    return [name for name, reply in replies.items() if _parse({name: reply}) != Health()]


def _parse(replies: Mapping[str, str]) -> Health:
    service = readings.thermal_service(replies.get("thermal", ""))
    zones = readings.thermal_zones(replies.get("zones", ""))
    battery = readings.battery(replies.get("battery", ""))
    clocks = readings.clocks(replies.get("clocks", "")).values()
    return Health(
        thermal_status=service.status,
        temperature_c=_first(service.cpu_c, zones.cpu_c),
        skin_temperature_c=_first(service.skin_c, zones.skin_c),
        battery_temperature_c=_first(battery.temperature_c, service.battery_c, zones.battery_c),
        battery_percent=battery.percent,
        charging=battery.charging,
        clock_limit=min((clock.limit_khz / clock.top_khz for clock in clocks), default=None),
        screen_on=readings.screen_on(replies.get("screen") or replies.get("power", "")),
    )


def _first(*values: float | None) -> float | None:
    return next((value for value in values if value is not None), None)


class Sensors:
    """Defines the shell function `gather`, which starts writing the files `$READINGS`."""

    def __init__(self, shell: Shell, build: str, steady: Steady, fixed_mode: bool) -> None:
        self._shell, self._build, self._steady, self._fixed_mode = shell, build, steady, fixed_mode
        self._sources = _useful_sources(shell)
        files = {f".reading-{name}": SOURCES[name] for name in self._sources}
        # Side by side, since each waits for a system service.
        body = "".join(
            f"{script} >$1/{file}{' &' * script.startswith('dumpsys')}\n"
            for file, script in files.items()
        )
        (saved,) = shell.ask(
            f"READINGS='{' '.join(files)}'; gather() {{ {body} true; }}; cat $FARM/clocks"
        )
        settle_s = min(_FIXED_MODE_SETTLE_S if fixed_mode else _SETTLE_S, steady.wait_s / 2)
        self._usual = UsualClocks({} if fixed_mode else self._restore(saved), settle_s)
        self._reached_usual = False

    @property
    def sections(self) -> int:
        return len(self._sources)

    def read(self) -> Health:
        script = "".join(f"; mark; {SOURCES[name]}" for name in self._sources)
        return self.interpret(self._shell.ask(f'[ -z "$LOCKED" ] || beat{script}')[1:])

    def interpret(self, sections: Sequence[str]) -> Health:
        replies = dict(zip(self._sources, sections, strict=True))
        health = _parse(replies)
        clocks = readings.clocks(replies.get("clocks", ""))
        drop = self._usual.drop(clocks, not heat(health, self._steady), time.monotonic())
        self._reached_usual |= drop == 0
        return replace(health, clock_drop=drop)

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
