"""From a suspicion to its cause, by running the last good files beside tonight's."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from statistics import median
from typing import Protocol

from farm.policy.history.suspicions import Suspicion
from farm.records.gate import Speed
from farm.records.incidents import Cause, ChangeKind, Confirmation, OperatorMove

# The gate's error rate is meant for one PR, and a farm confirms some thousand suspicions a month.
# Each is held to the rate of one case among so many.
COMPARISONS = 100
NO_TIME = "The device or the time for it ran out; history.confirm_budget_s sets how long."
PRECAUTION_PERCENT = 30.0  # the threshold of an A/B without a suspicion, which must be quick
_RECHECK_LAUNCHES = 10
_LUCKY_LAUNCHES = 1  # of those, so many may be fast on a slower device


class Rerun(Protocol):
    """Runs a suspected case. `parts` are taken from tonight, the rest from the last good night."""

    @property
    def changed(self) -> Mapping[Cause, str]:
        """The parts that differ between the two nights, each with its name."""

    def compare(self, parts: Collection[Cause]) -> Speed:
        """An A/B against the last good files."""

    def operators(self) -> tuple[OperatorMove, ...]:
        """Those whose time moved most in the last A/B."""

    def old_launches_ms(self) -> Iterator[float]:
        """Tonight's launches of the last good files: those of the last A/B, then new ones."""

    def fails(self, parts: Collection[Cause], kind: ChangeKind) -> bool | None:
        """None if it could not be tried."""


def confirm(suspicion: Suspicion, rerun: Rerun) -> Confirmation:
    if suspicion.kind != "latency":
        return _failure(suspicion, rerun)
    if not rerun.changed:
        return _device(suspicion, rerun, Speed("same"))
    speed = rerun.compare(rerun.changed)
    if speed.verdict == "slower":
        return _slower_files(rerun, speed)
    if speed.verdict == "inconclusive":
        message = f"The A/B against the last good files was inconclusive{_so_far(speed)}. "
        message += speed.message
        return Confirmation("latency", "unsure", message.strip(), speed=speed)
    return _device(suspicion, rerun, speed)


def _so_far(speed: Speed) -> str:
    if speed.change_percent is None:
        return ""
    return f": {speed.change_percent:+.1f}% in {speed.pairs} pairs, too few or too noisy for proof"


def _slower_files(rerun: Rerun, speed: Speed) -> Confirmation:
    operators = rerun.operators()
    message = f"An A/B of {speed.pairs} pairs against the last good files confirms it."
    guilty = list(rerun.changed)
    if len(guilty) > 1:
        alone = {part: rerun.compare([part]) for part in guilty}
        slower = [part for part in guilty if alone[part].verdict == "slower"]
        # A new model may not run on the old runtime at all; it is to blame if the rest is not.
        unclear = [part for part in guilty if alone[part].verdict == "inconclusive"]
        worst = sorted(slower, key=lambda part: alone[part].change_percent or 0)[-1:]
        guilty = worst or unclear
        message += " One at a time: " + "; ".join(_told(*item) for item in alone.items()) + "."
    found = Confirmation("latency", "confirmed", message, speed=speed, operators=operators)
    return _blaming(found, guilty, rerun)


def _told(part: Cause, speed: Speed) -> str:
    if speed.change_percent is None or speed.verdict == "inconclusive":
        return f"the new {part} is inconclusive"
    return f"the new {part} {speed.change_percent:+.1f}%"


def _blaming(found: Confirmation, guilty: list[Cause], rerun: Rerun) -> Confirmation:
    if len(guilty) != 1:
        return found
    return replace(found, cause=guilty[0], culprit=rerun.changed[guilty[0]])


def _device(suspicion: Suspicion, rerun: Rerun, speed: Speed) -> Confirmation:
    """The files are not to blame. Is the device slower with those that it used to run fast?"""
    cleared = (
        "An A/B against the last good files found no slowdown."
        if rerun.changed
        else "It was slow at first, but not when it was measured again."
    )
    if not suspicion.usual_ms:
        return Confirmation("latency", "cleared", cleared, speed=speed)
    launches_ms = []
    for latency_ms in islice(rerun.old_launches_ms(), _RECHECK_LAUNCHES):
        launches_ms.append(latency_ms)
        if sum(one < suspicion.slow_ms for one in launches_ms) > _LUCKY_LAUNCHES:
            return Confirmation("latency", "cleared", cleared, speed=speed)
    if len(launches_ms) < _RECHECK_LAUNCHES:
        return Confirmation("latency", "unsure", "It could not be measured again in full.")
    now_ms = median(launches_ms)
    message = (
        f"The same files took {suspicion.usual_ms:.4g} ms on this device, and take "
        f"{now_ms:.4g} ms in {len(launches_ms)} more launches."
    )
    slower = Speed("slower", change_percent=100 * (now_ms / suspicion.usual_ms - 1))
    return Confirmation("latency", "confirmed", message, "device", speed=slower)


def _failure(suspicion: Suspicion, rerun: Rerun) -> Confirmation:
    """A failure needs no confirming, only a cause."""
    kind, parts = suspicion.kind, list(rerun.changed)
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


def unmeasured(suspicion: Suspicion, changed: Mapping[Cause, str], reason: str) -> Confirmation:
    """What can be said of a suspicion without the device."""
    if suspicion.kind == "latency":
        return Confirmation("latency", "unsure", reason)
    return _presumed(suspicion, changed)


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
