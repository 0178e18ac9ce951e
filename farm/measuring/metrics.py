"""Where the value of each metric comes from."""

from collections.abc import Sequence
from statistics import median

from farm.measuring import language, sustained
from farm.records.cases import Case
from farm.records.delegates import Delegation
from farm.records.launches import Launch, Measurement
from farm.records.metrics import DELEGATED, ENERGY, LATE, LATENCY, METRICS, Estimate, Metric
from farm.statistics import intervals

# The metrics that are not simply the median of their launches' values.
_POOLED = {LATE: sustained.late_share, ENERGY: sustained.energy}


def of_measurement(found: Measurement) -> dict[str, float]:
    """The metrics that each timed launch has a value of its own for."""
    millionths = {
        "load_ms": found.load_ns,
        "first_ms": found.first_ns,
        "peak_memory_mb": found.peak_memory_bytes,
    }
    values = {name: value / 1e6 for name, value in millionths.items() if value is not None}
    if found.timeline is None:
        values[LATENCY] = median(found.samples_ns) / 1e6
    return values | sustained.values(found) | language.values(found)


def of_case(case: Case, delegation: Delegation | None) -> dict[str, float]:
    """The metrics that are the same in every launch."""
    return {"size_mb": case.model.path.size / 1e6, **of_delegation(delegation)}


def of_delegation(delegation: Delegation | None) -> dict[str, float]:
    share = delegation.share if delegation else None
    return {} if share is None else {DELEGATED: 100 * share}


def percentile(metric: Metric, launches: Sequence[Launch]) -> Estimate | None:
    """A percentile of the launches' iterations, or None if they are too few for it."""
    assert metric.percentile
    samples = [one.measurement.samples_ns for one in launches if not one.measurement.mean_only]
    found = intervals.percentile(samples, metric.percentile)
    if found is None:
        return None
    low, high = (end and end / 1e6 for end in (found.low, found.high))
    return Estimate(found.value / 1e6, low, high)


def summarise(launches: Sequence[Launch], exact: dict[str, float]) -> dict[str, Estimate]:
    """Every metric of a case that its timed launches and its `exact` values give."""
    by_launch = [of_measurement(launch.measurement) for launch in launches]
    found: dict[str, Estimate | None] = {}
    for name, metric in METRICS.items():
        if values := [one[name] for one in by_launch if name in one]:
            pooled = _POOLED.get(name)
            found[name] = pooled(launches, values) if pooled else intervals.median(values)
        elif metric.percentile:
            found[name] = percentile(metric, launches)
        elif name in exact:
            found[name] = Estimate(exact[name])
    return {name: estimate for name, estimate in found.items() if estimate}
