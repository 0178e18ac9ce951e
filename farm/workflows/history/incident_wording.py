"""What incidents and their changes say to people."""

from collections.abc import Mapping, Sequence

from farm.policy.history.suspicions import Suspicion
from farm.records.devices import DeviceInfo
from farm.records.incidents import Cause, ChangeKind, Confirmation, Incident, Tracked
from farm.records.runs import Run
from farm.reports import units

_EFFECTS: dict[ChangeKind, str] = {
    "latency": "slower",
    "crash": "crashes or timeouts",
    "mismatch": "wrong outputs",
    "non-finite": "NaN or Inf outputs",
    "delegation": "lost delegation",
}
_CAUSES: dict[Cause, str] = {
    "model": "the new model",
    "runtime": "the new runtime",
    "device": "the device",
    "suite": "the suite's settings",
    "unknown": "several changes together",
}
_ADVICE: dict[Cause, str] = {
    "model": "Go back to the last good model, or find the first bad one with `farm bisect`.",
    "runtime": "Go back to the last good runtime, or find the first bad one with `farm bisect`.",
    "device": "The files are not to blame. Check the device for a system update, heat, a worn "
    "battery or other work; `farm devices` shows its state.",
    "suite": "Look at what changed in the suite.",
    "unknown": "No single change explains it. The case's page has its log and how to repeat it.",
}
_NEVER_GOOD = "A case's page has its log and how to repeat it."


def opened(run: Run, group: Sequence[Tracked], infos: Mapping[str, DeviceInfo]) -> Incident:
    """A new incident, not yet stored."""
    cause = group[0].cause
    advice = _ADVICE[cause] if cause != "unknown" or group[0].good else _NEVER_GOOD
    if all(one.change.kind == "mismatch" for one in group):
        advice = f"`farm explain` finds the operator. {advice}"
    if others := {one.good.suite for one in group if one.good and one.good.suite != one.bad.suite}:
        advice += (
            f" The last good result is from the suite {min(others)}. If that has another model of "
            "this name, give one of them a `name` of its own."
        )
    return Incident(
        id=0,
        state="open",
        cause=cause,
        title=title(group, infos),
        advice=f"{advice} To live with it, use `farm accept`.",
        opened_run=run.id,
        opened_at=min(one.bad.measured_at for one in group),
        changes=tuple(one.change for one in group),
    )


def title(group: Sequence[Tracked], infos: Mapping[str, DeviceInfo]) -> str:
    return f"{_subject(group, infos)}: {_effects(group)} {_extent(group, infos)}"


def _subject(group: Sequence[Tracked], infos: Mapping[str, DeviceInfo]) -> str:
    first = group[0]
    if first.cause in ("model", "runtime", "suite"):
        noun = "" if first.cause == "suite" else first.cause
        return " ".join(word for word in ("New", noun, first.culprit) if word)
    if first.cause == "unknown":
        return "Cause unknown" if first.good else "Failing from the start"
    if first.good and first.good.build != first.bad.build:
        return f"System update to {first.bad.build}"
    return f"Device {infos[first.change.key.device].serial}, with the same files"


def _effects(group: Sequence[Tracked]) -> str:
    effects = {one.change.kind: _EFFECTS[one.change.kind] for one in group}
    if {one.bad.status for one in group if one.change.kind == "delegation"} == {"unsupported"}:
        effects["delegation"] = "no longer supported"
    changes = [one.change for one in group if one.change.confirmed]
    if sizes := [one.change_percent for one in changes if one.change_percent is not None]:
        effects["latency"] = f"{'up to ' * (len(sizes) > 1)}{max(sizes):,.1f}% slower"
    return " and ".join(effects.values())


def _extent(group: Sequence[Tracked], infos: Mapping[str, DeviceInfo]) -> str:
    keys = list(dict.fromkeys(one.change.key for one in group))
    devices = [infos[name] for name in dict.fromkeys(key.device for key in keys)]
    what = f"{keys[0].title} with {keys[0].delegate}"
    if len({(key.title, key.delegate) for key in keys}) > 1:
        one_delegate = len({key.delegate for key in keys}) == 1
        what = units.count(len(keys), "case") + f" with {keys[0].delegate}" * one_delegate
    if len(devices) > 1:
        return f"in {what} on {len(devices)} devices"
    device = devices[0]
    traits = ", ".join(filter(None, (device.chip, device.build))) * (not device.is_host)
    return f"in {what} on {device.serial}" + (f" ({traits})" if traits else "")


def slowdown(one: Tracked) -> str:
    """The message of a result that a confirmed change makes `slower`."""
    change = one.change
    known = f"Known from incident {change.incident}. " if one.id else ""
    message = (
        f"{known}{units.change(change.change_percent)} from {units.duration(change.before)}, "
        f"because of {_CAUSES[one.cause]}."
    )
    if one.id:
        return message
    moved = ", ".join(
        f"{move.type} {units.number(move.before_ms)} to {units.duration(move.after_ms)}"
        for move in change.operators
    )
    return f"{message} {change.message}" + (f" Moved most: {moved}." if moved else "")


def suspicion(suspected: Suspicion, found: Confirmation) -> str:
    """The message of a result that seemed slower, and was not confirmed to be."""
    change = units.versus(suspected.history.tonight.latency_ms, suspected.before_ms)
    state = "Cleared" if found.verdict == "cleared" else "Suspected, not confirmed"
    return f"{state}: {change} against history. {found.message}"


def loss(one: Tracked) -> str:
    """The finding of a result that has lost its numbers, its delegate or a part of that."""
    assert one.good
    since = units.day(one.good.measured_at)
    if one.change.kind == "non-finite":
        return f"Its outputs have NaN or Inf on the desktop too, and had none on {since}."
    if one.bad.status != "ok":
        return f"Lost: the status was ok on {since}, and is {one.bad.status}."
    return (
        f"Lost delegation: {one.change.key.delegate} takes {units.share(one.bad.share)} of the "
        f"operators, and took {units.share(one.good.share)} on {since}."
    )
