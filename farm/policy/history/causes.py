"""From a suspicion to its cause, by running the last good files beside tonight's."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from statistics import median
from typing import Protocol

from farm.policy.history.case_history import MetricHistory
from farm.policy.history.suspicions import Suspicion
from farm.records.comparisons import Comparison
from farm.records.incidents import Cause, ChangeKind, Confirmation, OperatorMove
from farm.records.metrics import DELEGATED, LATENCY, Metric

# The gate's error rate is meant for one PR, and a farm confirms some thousand suspicions a month.
# Each is held to the rate of one case among so many.
COMPARISONS = 100
NO_TIME = "The device or the time for it ran out; history.confirm_budget_s sets how long."
PRECAUTION_PERCENT = 30.0  # the threshold of an A/B test without a suspicion, which must be quick
RECHECK_LAUNCHES = 10
_LUCKY_LAUNCHES = 1  # of those, so many may be as good as ever on a device that got worse


class Rerun(Protocol):
    """Runs a suspected case. `parts` are taken from tonight, the rest from the last good night."""

    @property
    def changed(self) -> Mapping[Cause, str]:
        """The parts that differ between the two nights, each with its name."""

    def compare(self, parts: Collection[Cause], metric: str) -> dict[str, Comparison]:
        """An A/B test against the last good files, until it has an answer for this metric."""

    def compare_nights(self, metric: str) -> Comparison | None:
        """Tonight's stored decisions against the last good night's, if their samples are alike."""

    def operators(self) -> tuple[OperatorMove, ...]:
        """The operators whose time moved most in the A/B test of all the changed parts."""

    def values(self, parts: Collection[Cause], metric: str) -> Iterator[float]:
        """The metric in each launch of these files: those of an A/B test, then new ones."""

    def fails(self, parts: Collection[Cause], kind: ChangeKind) -> bool | None:
        """Whether these files have the failure. None if they could not be tried."""

    def loses_delegation(self, compared: Mapping[str, Comparison]) -> bool:
        """Whether the policy calls tonight's smaller share a loss, given this A/B test."""


def confirm(suspicion: Suspicion, rerun: Rerun) -> Confirmation:
    if (past := suspicion.past) is None:
        return _failure(suspicion, rerun)
    if past.metric.scored:
        return _lower_score(suspicion, past.metric, rerun)
    if not rerun.changed:
        return _device(suspicion, past, rerun, {})
    compared = rerun.compare(rerun.changed, past.metric.name)
    found = compared[past.metric.name]
    if found.verdict == "worse":
        return _worse_files(past.metric, rerun, compared)
    if found.obstacle == "no base":
        return without_old_files(suspicion, rerun, found.message)
    if found.verdict == "inconclusive":
        message = (
            f"The A/B test against the last good files was inconclusive{_so_far(past, found)}."
        )
        if found.obstacle == "launches":
            message += " If a change of that size does not matter, raise the model's threshold."
        message = f"{message} {found.message}".strip()
        return Confirmation(suspicion.kind, "unsure", message, comparisons=compared)
    return _device(suspicion, past, rerun, compared)


def _lower_score(suspicion: Suspicion, metric: Metric, rerun: Rerun) -> Confirmation:
    """A score is the same each time, so it is compared sample by sample, and not repeated."""
    kind, nights = suspicion.kind, rerun.compare_nights(metric.name)
    compared = rerun.compare(rerun.changed, metric.name) if rerun.changed else {}
    files = compared.get(metric.name)
    if files and files.verdict == "worse":
        return _worse_files(metric, rerun, compared)
    if nights and nights.verdict == "worse":
        message = f"On the same {nights.samples:,} samples it changed by "
        message += f"{_size(metric, nights.change or 0)} since the last good night."
        found = Confirmation(kind, "confirmed", message, comparisons={metric.name: nights})
        if files and files.verdict == "inconclusive":
            return _blaming(found, list(rerun.changed), rerun)
        return replace(found, cause="device")
    last = files or nights
    if last and last.verdict != "inconclusive":
        message = "On the same samples, the last good files score no better."
        return Confirmation(kind, "cleared", message, comparisons={metric.name: last})
    message = (last and last.message) or "The last good files could not be scored."
    if last and last.obstacle == "samples":
        message = f"{last.samples:,} samples are too few to tell that from chance. Score more."
    return Confirmation(kind, "unsure", message, comparisons=compared)


def without_old_files(suspicion: Suspicion, rerun: Rerun, reason: str) -> Confirmation:
    """If the last good files are gone or no longer run, tonight's are held against history."""
    if (past := suspicion.past) is None or suspicion.precaution or past.metric.scored:
        return unmeasured(suspicion, rerun.changed, reason)
    assert suspicion.good
    if not past.is_in_tonights_state(suspicion.good):
        return unmeasured(suspicion, rerun.changed, f"{reason} The device's state differs too.")
    limit = max(
        suspicion.device_limit if suspicion.usual else 0,
        suspicion.before * past.failing_ratio(suspicion.good),
    )
    values = _consistently_above(past.metric, rerun.values(rerun.changed, past.metric.name), limit)
    if values is None:
        return Confirmation(suspicion.kind, "unsure", "It could not be measured again in full.")
    if not values:
        return Confirmation(suspicion.kind, "cleared", f"{reason} It was not worse when repeated.")
    message = f"{reason} The new files were worse than history in {len(values)} more launches."
    found = Confirmation(suspicion.kind, "confirmed", message)
    return _blaming(found, list(rerun.changed), rerun)


def unmeasured(suspicion: Suspicion, changed: Mapping[Cause, str], reason: str) -> Confirmation:
    """What can be said of a suspicion without the device."""
    if suspicion.past:
        return Confirmation(suspicion.kind, "unsure", reason)
    return _presumed(suspicion, changed)


def is_smaller_share(suspicion: Suspicion) -> bool:
    """Whether the delegate still runs the case, and only takes less of it."""
    return suspicion.kind == "delegation" and suspicion.history.tonight.status == "ok"


def no_loss(compared: Mapping[str, Comparison]) -> Confirmation:
    """The answer for a smaller share that the policy does not count as a loss."""
    comparisons = {**compared, DELEGATED: Comparison("same")}
    return Confirmation("delegation", "cleared", "", comparisons=comparisons)


def _so_far(past: MetricHistory, found: Comparison) -> str:
    if found.change is None:
        return ""
    size = _size(past.metric, found.change)
    return f": {size} in {found.pairs} pairs, too few or too noisy for proof"


def _size(metric: Metric, change: float) -> str:
    return f"{change:+.1f} points" if metric.in_points else f"{change:+.1f}%"


def _worse_files(metric: Metric, rerun: Rerun, compared: dict[str, Comparison]) -> Confirmation:
    pairs = compared[metric.name].pairs
    test = f"An A/B test of {pairs} pairs" if pairs else "An A/B test"
    if samples := compared[metric.name].samples:
        test = f"A comparison on {samples:,} samples"
    message = f"{test} against the last good files confirms it."
    operators = rerun.operators() if metric.kind == "latency" else ()
    guilty = list(rerun.changed)
    if len(guilty) > 1:
        alone = {part: rerun.compare([part], metric.name)[metric.name] for part in guilty}
        worse = [part for part in guilty if alone[part].verdict == "worse"]
        # A new model may not run on the old runtime at all; it is to blame if the rest is not.
        unclear = [part for part in guilty if alone[part].verdict == "inconclusive"]
        guilty = sorted(worse, key=lambda part: abs(alone[part].change or 0))[-1:] or unclear
        message += f" One at a time: {'; '.join(_told(metric, *one) for one in alone.items())}."
    found = Confirmation(
        metric.kind, "confirmed", message, comparisons=compared, operators=operators
    )
    return _blaming(found, guilty, rerun)


def _told(metric: Metric, part: Cause, found: Comparison) -> str:
    if found.change is None or found.verdict == "inconclusive":
        return f"the new {part} is inconclusive"
    return f"the new {part} {_size(metric, found.change)}"


def _blaming(found: Confirmation, guilty: list[Cause], rerun: Rerun) -> Confirmation:
    if len(guilty) != 1:
        return found
    return replace(found, cause=guilty[0], culprit=rerun.changed[guilty[0]])


def _device(
    suspicion: Suspicion, past: MetricHistory, rerun: Rerun, compared: dict[str, Comparison]
) -> Confirmation:
    """The files are not to blame, so this asks whether the device got worse with the old ones."""
    metric, kind = past.metric, suspicion.kind
    values: list[float] | None = []
    if suspicion.usual:
        values = _consistently_above(metric, rerun.values([], metric.name), suspicion.device_limit)
    if values is None:
        return Confirmation(kind, "unsure", "It could not be measured again in full.")
    if not values:
        message = "It was worse at first, but not when it was measured again."
        if rerun.changed:
            message = "An A/B test against the last good files found no regression."
        return Confirmation(kind, "cleared", message, comparisons=compared)
    assert suspicion.good
    message = (
        f"The same files had {past.value(suspicion.good):.4g} {metric.unit} on this device, and "
        f"have {median(values):.4g} {metric.unit} in {len(values)} more launches."
    )
    return Confirmation(kind, "confirmed", message, "device")


def _consistently_above(
    metric: Metric, values: Iterator[float], limit: float
) -> list[float] | None:
    """Ten values if their costs are above the limit, or none if not. None if they ran out."""
    taken = []
    for value in islice(values, RECHECK_LAUNCHES):
        taken.append(value)
        if sum(metric.cost(one) < limit for one in taken) > _LUCKY_LAUNCHES:
            return []
    return taken if len(taken) == RECHECK_LAUNCHES else None


def _failure(suspicion: Suspicion, rerun: Rerun) -> Confirmation:
    """A failure needs no confirming, only a cause."""
    kind, parts = suspicion.kind, list(rerun.changed)
    if is_smaller_share(suspicion):
        timed = "model" in parts and rerun.loses_delegation({})
        compared = rerun.compare(parts, LATENCY) if timed else {}
        if not rerun.loses_delegation(compared):
            return no_loss(compared)
    old_fails = rerun.fails([], kind) if parts else None
    if old_fails is None:
        return _presumed(suspicion, rerun.changed)
    if old_fails:
        return Confirmation(kind, "confirmed", "The last good files now fail too.", "device")
    if len(parts) > 1:
        alone = {part: rerun.fails([part], kind) for part in parts}
        parts = [part for part in parts if alone[part] is not False]
    return _blaming(
        Confirmation(kind, "confirmed", "The last good files still work."), parts, rerun
    )


def _presumed(suspicion: Suspicion, changed: Mapping[Cause, str]) -> Confirmation:
    """The cause of a failure by what changed alone, where nothing can be run again."""
    kind, good = suspicion.kind, suspicion.good
    if good is None:
        return Confirmation(kind, "confirmed", "No earlier result shows it working.")
    updated = good.build != suspicion.history.tonight.build
    if not changed:
        since = "The system was updated" if updated else "No file has changed"
        message = f"{since} since it last worked."
        return Confirmation(kind, "confirmed", message, "device" if updated else "unknown")
    message = f"New since it last worked: {', '.join(changed)}. The old files were not run again."
    if len(changed) > 1 or updated:
        return Confirmation(kind, "confirmed", message)
    ((cause, culprit),) = changed.items()
    return Confirmation(kind, "confirmed", message, cause, culprit)
