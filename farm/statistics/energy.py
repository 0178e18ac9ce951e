"""The energy of one inference, from a battery's readings around a long launch.

docs/methods/energy.md has the method and its limits.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from farm.records.metrics import Estimate
from farm.records.traces import Trace, TraceReading

NoEnergy = Literal[
    "no-battery",  # such as the host, or a board
    "powered",
    "no-current",
    "slept",
    "too-short",
    "coarse-voltage",
    "coarse-counter",  # the charge counter moved too seldom to check the current
    "disagrees",  # the current and the charge counter do
    "noisy",  # the launch's draw cannot be told from the idle draw
]
Values = NDArray[np.float64]

_UNSUPPORTED = -(2**31)  # what Android gives for a value that the battery does not have
# Phones use units a thousand times apart. These values begin the one span of that width, in
# amperes, ampere-hours and volts, that a working phone can be in.
_LEAST_CURRENT_A, _LEAST_CHARGE_AH, _LEAST_VOLTAGE_V = 0.015, 0.03, 1.0
_LAG_S = 2.0  # after a change of load, a gauge still shows the earlier draw for about so long
_LEAST_READINGS = 4  # of the launch, and of each idle time half as many
_BATCHES = 10
_LEAST_COUNTER_STEPS = 4
_MOST_DISAGREEMENT = 0.2
_WIDEST_MARGIN = 0.5  # of the figure
# Student's t for 95%, by degrees of freedom.
_T = {3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45, 7: 2.36, 8: 2.31, 9: 2.26}


def estimate(trace: Trace, began_ns: int, ended_ns: int, inferences: int) -> Estimate | NoEnergy:
    """The mJ above the idle draw of each inference between two times, or why there is no figure."""
    if any(reading.charging for reading in trace.readings):
        return "powered"
    if not any(reading.charging is False for reading in trace.readings):
        return "no-battery"
    times_s, current = _column(trace.readings, "current")
    if not current.any():
        return "no-current"
    if trace.slept:
        return "slept"
    busy = (times_s >= began_ns / 1e9 + _LAG_S) & (times_s <= ended_ns / 1e9)
    before = (times_s >= times_s[0] + _LAG_S) & (times_s <= trace.started_ns / 1e9)
    after = times_s >= trace.ended_ns / 1e9 + _LAG_S
    if min(busy.sum(), 2 * before.sum(), 2 * after.sum()) < _LEAST_READINGS or not inferences:
        return "too-short"
    if not (typical := float(np.median(current[busy]))):
        return "no-current"
    current_a = current * np.sign(typical) * _unit(abs(typical), _LEAST_CURRENT_A)

    voltage_times_s, voltage = _column(trace.readings, "voltage")
    if not len(voltage) or (unit_v := _unit(voltage.max(), _LEAST_VOLTAGE_V)) >= 1:
        return "coarse-voltage"
    power_w = current_a * np.interp(times_s, voltage_times_s, voltage * unit_v)

    agreement = _counter_over_current(trace.readings, times_s, current_a)
    if agreement is None:
        return "coarse-counter"
    if abs(agreement - 1) > _MOST_DISAGREEMENT:
        return "disagrees"

    busy_w = [part.mean() for part in np.array_split(power_w[busy], min(_BATCHES, busy.sum()))]
    idle_w = [half.mean() for idle in (before, after) for half in np.array_split(power_w[idle], 2)]
    net_w = float(power_w[busy].mean() - np.mean(idle_w))
    # Neighbouring batches are compared, since a draw that falls with throttling is not noise.
    busy_margin_w = _margin(float(np.mean(np.diff(busy_w) ** 2) / 2), len(busy_w))
    margin_w = float(np.hypot(busy_margin_w, _margin(float(np.var(idle_w, ddof=1)), len(idle_w))))
    if margin_w >= _WIDEST_MARGIN * net_w:
        return "noisy"
    mj_per_w = (ended_ns - began_ns) / 1e6 / inferences
    return Estimate(
        net_w * mj_per_w,
        (net_w - margin_w) * min(agreement, 1) * mj_per_w,
        (net_w + margin_w) * max(agreement, 1) * mj_per_w,
    )


def _column(readings: Sequence[TraceReading], name: str) -> tuple[Values, Values]:
    """The times in seconds at which the battery told this value, and the values."""
    rows = [(one.time_ns / 1e9, getattr(one, name)) for one in readings]
    known = np.array([row for row in rows if row[1] not in (None, _UNSUPPORTED)], float)
    times_s, values = known.reshape(-1, 2).T
    return times_s, values


def _unit(value: float, least: float) -> float:
    """The power of a thousand that brings a value to between `least` and a thousand times that."""
    return float(1000 ** -np.floor(np.log10(max(value, 1) / least) / 3))


def _counter_over_current(
    readings: Sequence[TraceReading], times_s: Values, current_a: Values
) -> float | None:
    """The charge that the counter lost, over the charge that the current adds up to.

    A counter moves in steps and is right at the moment of one, so only whole steps are used.
    """
    counter_times_s, counter = _column(readings, "charge")
    steps = np.flatnonzero(np.diff(counter)) + 1
    if len(steps) < _LEAST_COUNTER_STEPS:
        return None
    first, last = steps[0], steps[-1]
    lost_as = 3600 * (counter[first] - counter[last]) * _unit(counter.max(), _LEAST_CHARGE_AH)
    drawn_as = np.cumsum([0, *(np.diff(times_s) * (current_a[1:] + current_a[:-1]) / 2)])
    start_as, end_as = np.interp(counter_times_s[[first, last]], times_s, drawn_as)
    return float(lost_as / (end_as - start_as)) if end_as > start_as else 0.0


def _margin(variance: float, count: int) -> float:
    """Half of the 95% interval for the mean of so many values."""
    return float(_T[count - 1] * np.sqrt(variance / count))
