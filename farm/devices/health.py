"""What a reading of a device's health means for its timings. An unknown value is no obstacle.

A device is measured in its ideal state if it reaches that, and otherwise in one that is stable.
"""

from collections.abc import Collection
from dataclasses import replace

from farm.records.devices import DeviceState, Health, Steady

SEVERE = 3  # from this thermal status on, Android throttles so hard that users notice
_THERMAL_STATUSES = ("none", "light", "moderate", "severe", "critical", "emergency", "shutdown")
# A fall of so many degrees shows that a device is cooling. A core's sensor is the noisiest.
_COOLING_C = {"temperature_c": 2.0, "skin_temperature_c": 0.5, "battery_temperature_c": 0.5}


def on_cores(health: Health, cpus: Collection[int]) -> Health:
    """The reading with only the clocks of the clusters that hold `cpus`; with none, of all."""
    used = tuple(one for one in health.clusters if not cpus or set(one.cores) & set(cpus))
    return replace(
        health,
        clusters=used,
        clock_limit=min((one.limit_khz / one.top_khz for one in used), default=None),
        clock_drop=max((max(0, 1 - one.limit_khz / one.usual_khz) for one in used), default=None),
    )


def state_of(health: Health, steady: Steady, cpus: tuple[int, ...]) -> DeviceState:
    health = on_cores(health, cpus)
    limits_khz = tuple(cluster.limit_khz for cluster in health.clusters)
    return DeviceState(cpus, health.thermal_status or 0, limits_khz, not not_ideal(health, steady))


def too_hot(health: Health, steady: Steady) -> str:
    """Why the device is too hot for any timing to count, however stable it is; or ""."""
    status, temperature_c = health.thermal_status or 0, health.temperature_c
    if status >= SEVERE and status > steady.max_thermal_status:
        return f"too hot: {_status(status)}"
    limit_c = steady.max_temperature_c
    if temperature_c is not None and limit_c is not None and temperature_c > limit_c:
        return f"too hot: {temperature_c:.1f} °C, above {limit_c:g} °C"
    return ""


def heat(health: Health, steady: Steady) -> str:
    """Why the device is warmer than is ideal, or ""."""
    status = health.thermal_status or 0
    warm = f"warm: {_status(status)}" if status > steady.max_thermal_status else ""
    return too_hot(health, steady) or warm


def not_ideal(health: Health, steady: Steady) -> str:
    """How heat or the clocks fall short of the suite's limits, or ""."""
    drop_percent = 100 * (health.clock_drop or 0)
    slowed = f"throttled: clock limit {drop_percent:.0f}% below its usual"
    return heat(health, steady) or (slowed if drop_percent > steady.max_clock_drop_percent else "")


def drained(health: Health, steady: Steady) -> str:
    """Why the battery is too low, or ""."""
    percent = health.battery_percent
    if percent is None or percent >= steady.min_battery_percent:
        return ""
    unplugged = " and not charging" if health.charging is False else ""
    return f"battery at {percent:.0f}%, below {steady.min_battery_percent:g}%{unplugged}"


def obstacle(health: Health, steady: Steady) -> str:
    """Why no timed launch may start, however stable the device is; or ""."""
    demanded = not_ideal(health, steady) if steady.require_ideal else too_hot(health, steady)
    return demanded or drained(health, steady)


def cooled(earlier: Health, later: Health) -> bool:
    """Whether any of the device's temperatures has fallen by more than its noise."""
    for name, noise_c in _COOLING_C.items():
        before_c, after_c = getattr(earlier, name), getattr(later, name)
        if before_c is not None and after_c is not None and before_c - after_c >= noise_c:
            return True
    return False


def _status(status: int) -> str:
    return f"thermal status {status} ({_THERMAL_STATUSES[min(status, len(_THERMAL_STATUSES) - 1)]})"
