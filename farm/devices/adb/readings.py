"""Parsers for what a phone says of itself. None of them raises; what is not there is None."""

import re
from dataclasses import dataclass
from functools import lru_cache

_PLAUSIBLE_C = (-40.0, 150.0)  # outside are voltages, and marks for "no reading"
_HAL_TYPES = {"0": "cpu", "2": "battery", "3": "skin"}
_SENSOR = re.compile(r"Temperature\{mValue=(-?\d+\.?\d*), mType=(-?\d+), mName=([^,}]*)")
_ZONE_KINDS = {
    "cpu": re.compile(r"cpu|^(big|mid|little)(core|$)|^soc.therm", re.IGNORECASE),
    "battery": re.compile(r"^battery$"),
    "skin": re.compile(r"^(?!modem).*skin", re.IGNORECASE),
}
# From one launch to the next, a phone mostly says the same.
_remembered = lru_cache(maxsize=128)


@dataclass(frozen=True)
class Thermal:
    status: int | None = None
    cpu_c: float | None = None
    skin_c: float | None = None
    battery_c: float | None = None


@dataclass(frozen=True)
class Battery:
    percent: float | None = None
    temperature_c: float | None = None
    charging: bool | None = None


def properties(text: str) -> dict[str, str]:
    """From `getprop`. A value may span lines."""
    return dict(re.findall(r"(?ms)^\[([^\]\n]+)\]: \[(.*?)\]$", text.replace("\r", "")))


@_remembered
def thermal_service(text: str) -> Thermal:
    """From `dumpsys thermalservice`: the current readings, never the cached ones."""
    found = re.search(r"Thermal Status: (\d)", text)
    status = int(found[1]) if found else None
    if status == 0 and "HAL Ready: false" in text:
        status = None
    current = text.partition("Current temperatures from HAL:")[2].partition("Current cooling")[0]
    sensors = [
        # Samsung's own service numbers the types differently, and names its sensors by them.
        (name[5:].lower() if name.startswith("TYPE_") else _HAL_TYPES.get(kind), float(value))
        for value, kind, name in _SENSOR.findall(current)
    ]
    return _hottest(status, sensors)


@_remembered
def thermal_zones(text: str) -> Thermal:
    """From lines of a zone's folder, its `type` and its `temp`."""
    sensors: list[tuple[str | None, float]] = [
        (kind, int(value) / 1000 if abs(int(value)) >= 1000 else float(value))
        for name, value in re.findall(r"(?m)^\S+ (\S+) (-?\d{1,9})\r?$", text)
        for kind, pattern in _ZONE_KINDS.items()
        if pattern.search(name)
    ]
    return _hottest(None, sensors)


def _hottest(status: int | None, sensors: list[tuple[str | None, float]]) -> Thermal:
    low, high = _PLAUSIBLE_C

    def of(kind: str) -> float | None:
        return max((c for its, c in sensors if its == kind and low < c < high), default=None)

    return Thermal(status, of("cpu"), of("skin"), of("battery"))


@_remembered
def battery(text: str) -> Battery:
    """From `dumpsys battery`. An absent or stopped battery gives values that mean nothing."""
    values = dict(reversed(re.findall(r"(?m)^[ \t]*([\w ]+): (\S+)[ \r]*$", text)))
    if values.get("present") == "false" or "UPDATES STOPPED" in text:
        return Battery()
    numbers = {key: int(v) for key, v in values.items() if re.fullmatch(r"-?[0-9]{1,9}", v)}
    level, scale = numbers.get("level", -1), numbers.get("scale", 100)
    powered = [value == "true" for key, value in values.items() if key.endswith(" powered")]
    return Battery(
        percent=100 * level / scale if 0 <= level <= scale and scale else None,
        temperature_c=numbers["temperature"] / 10 if "temperature" in numbers else None,
        charging=any(powered) if powered else None,
    )


def screen_on(text: str) -> bool | None:
    """From `dumpsys deviceidle get screen`, or the wakefulness in `dumpsys power`."""
    found = re.search(r"\A(true|false)\s*\Z|mWakefulness=(\w+)", text)
    return (found[1] or found[2]) in ("true", "Awake", "Dreaming") if found else None


def numbers(text: str) -> dict[str, int]:
    """From lines of a file's path and the number in it."""
    return {path: int(n) for path, n in re.findall(r"(?m)^(\S+) (-?[0-9]{1,12})\r?$", text)}


def gauge(battery_text: str, current_text: str) -> dict[str, int]:
    """The `current`, `charge` and `voltage` that there are, in whatever units the phone uses.

    From `dumpsys battery`, to which some makers add the current, and its `get current_now`.
    """
    if battery(battery_text) == Battery():
        return {}
    keys = {"current now": "current", "Charge counter": "charge", "voltage": "voltage"}
    rows = re.findall(r"(?m)^[ \t]*([\w ]+): (-?[0-9]{1,12})[ \r]*$", battery_text)
    found = {keys[key]: int(value) for key, value in reversed(rows) if key in keys}
    if re.fullmatch(r"-?[0-9]{1,12}", current_text):
        found["current"] = int(current_text)
    return found
