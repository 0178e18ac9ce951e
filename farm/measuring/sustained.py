"""The metrics of sustained and paced launches, and what a result says about them."""

from collections.abc import Iterator, Sequence

from farm.records.launches import Launch, Measurement
from farm.records.metrics import ENERGY, LATE, LATENCY, SUSTAINED, THROTTLE, Estimate
from farm.records.usage import Usage, spell_span
from farm.statistics import intervals
from farm.statistics.sustained import LatencyCurve

_WHY_STOPPED = {"hot": "the device got severely hot", "battery": "the device's battery ran low"}


def values(found: Measurement) -> dict[str, float]:
    """The metrics that a launch has because it is sustained or paced.

    A launch that was stopped early has none that depend on its length. They would flatter the
    model, and could not be compared with those of other nights.
    """
    own = {}
    whole = not (found.timeline and found.timeline.interrupted)
    if found.timeline:
        curve = LatencyCurve.of_launch(found)
        own[LATENCY] = curve.opening_ns / 1e6
        if whole:
            own[SUSTAINED] = curve.last_quarter_ns / 1e6
        if (throttled_ns := curve.throttled_at_ns) is not None:
            own[THROTTLE] = throttled_ns / 1e9
    if found.energy:
        own[ENERGY] = found.energy.value
    if found.ticks and whole:
        own[LATE] = 100 * found.late_ticks / found.ticks
    return own


def late_share(launches: Sequence[Launch], by_launch: Sequence[float]) -> Estimate:
    """The share of all the ticks. A median would hide lateness that only some launches have."""
    found = [launch.measurement for launch in launches]
    share = 100 * sum(one.late_ticks for one in found) / sum(one.ticks for one in found)
    spread = intervals.median(by_launch)
    if spread.low is None or spread.high is None:
        return Estimate(share)
    return Estimate(share, min(spread.low, share), max(spread.high, share))


def energy(launches: Sequence[Launch], by_launch: Sequence[float]) -> Estimate:
    """The median energy. Its interval holds that of each launch, since a gauge may be biased."""
    own = [one.measurement.energy for one in launches if one.measurement.energy]
    ends = [end for one in own for end in (one.low, one.high) if end is not None]
    return Estimate(intervals.median(by_launch).value, min(ends), max(ends))


def notes(launches: Sequence[Launch], usage: Usage) -> Iterator[str]:
    """A note for each sustained launch that the device stopped."""
    for launch in launches:
        timeline = launch.measurement.timeline
        if not (usage.sustain_s and timeline and timeline.interrupted and launch.trace):
            continue
        latest_ms = LatencyCurve.of_launch(launch.measurement).last_quarter_ns / 1e6
        yield (
            f"The launch was stopped after {timeline.length_ns / 1e9:.0f} s of its "
            f"{spell_span(usage.sustain_s)}, because {_WHY_STOPPED[launch.trace.stopped]}. "
            f"So it has no {SUSTAINED}; by then an inference took {latest_ms:.3g} ms."
        )
