"""The energy of a sustained launch, or a note on why it has none and how to get it."""

from dataclasses import replace

from farm.records.launches import Measurement
from farm.records.metrics import ENERGY, Estimate
from farm.records.traces import Trace
from farm.statistics.energy import NoEnergy, estimate

_LONGER = "Sustain for longer."
_WHY_NONE: dict[NoEnergy, str] = {
    "no-battery": "the device tells of no battery. Use a phone that runs on its own.",
    "powered": "the phone had external power. Connect adb over Wi-Fi, and unplug the phone.",
    "no-current": "the phone does not tell its battery's current. Android 15 and later do.",
    "slept": "the phone slept meanwhile. Keep its screen on.",
    "too-short": f"there were too few readings. {_LONGER} Keep steady.idle_s at 5 or more.",
    "coarse-voltage": "the phone tells its battery's voltage too coarsely. Use another phone.",
    "coarse-counter": f"the charge counter is too coarse to check the current with. {_LONGER}",
    "disagrees": "the battery's current and its charge counter disagree. Sustain for longer, or "
    "use another phone.",
    "noisy": "the draw cannot be told from the idle draw. Close other apps, and raise the rate or "
    "steady.idle_s.",
}


def with_energy(found: Measurement, trace: Trace | None) -> Measurement:
    """A launch that was stopped early gets none, as it would not compare with a whole one."""
    if not (trace and (timeline := found.timeline)) or timeline.interrupted:
        return found
    energy = estimate(trace, timeline.began_ns, timeline.ended_ns, timeline.inferences)
    if isinstance(energy, Estimate):
        return replace(found, energy=energy)
    return replace(found, notes=(*found.notes, f"There is no {ENERGY}: {_WHY_NONE[energy]}"))
