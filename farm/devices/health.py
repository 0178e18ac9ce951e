"""Whether a reading allows a timing to count. An unknown value never stands in the way."""

from farm.records.devices import Completed, Health, Steady

_THERMAL_STATUSES = ("none", "light", "moderate", "severe", "critical", "emergency", "shutdown")


def heat(health: Health, steady: Steady) -> str:
    """Why the device is too hot, or ""."""
    status, temperature_c = health.thermal_status, health.temperature_c
    if status is not None and status > steady.max_thermal_status:
        name = _THERMAL_STATUSES[min(status, len(_THERMAL_STATUSES) - 1)]
        return f"too hot: thermal status {status} ({name})"
    limit_c = steady.max_temperature_c
    if temperature_c is not None and limit_c is not None and temperature_c > limit_c:
        return f"too hot: {temperature_c:.1f} °C, above {limit_c:g} °C"
    return ""


def slowed(health: Health, steady: Steady) -> str:
    """Why the device's clocks are too low, or ""."""
    drop_percent = 100 * (health.clock_drop or 0)
    if drop_percent > steady.max_clock_drop_percent:
        return f"throttled: clock limit {drop_percent:.0f}% below its usual"
    return ""


def drained(health: Health, steady: Steady) -> str:
    """Why the battery is too low, or ""."""
    percent = health.battery_percent
    if percent is None or percent >= steady.min_battery_percent:
        return ""
    unplugged = " and not charging" if health.charging is False else ""
    return f"battery at {percent:.0f}%, below {steady.min_battery_percent:g}%{unplugged}"


def unsteady(health: Health, steady: Steady) -> str:
    """Why a launch should not start yet, or ""."""
    return heat(health, steady) or slowed(health, steady) or drained(health, steady)


def throttled(completed: Completed, steady: Steady) -> str:
    """Why a finished launch must be left out of the statistics, or ""."""
    for health in (completed.before, completed.after):
        if reason := heat(health, steady) or slowed(health, steady):
            return reason
    if completed.pinned is False:
        return "it did not stay on the cores that it was pinned to"
    return ""
