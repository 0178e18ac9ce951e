"""What incidents and their changes say to people."""

from collections.abc import Mapping, Sequence

from farm.policy.history.suspicions import Suspicion
from farm.records.comparisons import Comparison
from farm.records.devices import DeviceInfo
from farm.records.incidents import (
    Cause,
    Change,
    ChangeKind,
    Confirmation,
    Incident,
    Tracked,
    measured_metric,
)
from farm.records.metrics import LATENCY, Metric
from farm.records.runs import Run
from farm.records.series import Point
from farm.reports import units

_EFFECTS: dict[ChangeKind, str] = {
    "crash": "crashes or timeouts",
    "mismatch": "wrong outputs",
    "non-finite": "NaN or Inf outputs",
    "constant": "constant outputs",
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
    if all(one.change.kind == "mismatch" and not one.change.key.turn for one in group):
        advice = f"`farm explain` finds the operator. {advice}"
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
    effects = []
    for kind in dict.fromkeys(one.change.kind for one in group):
        alike = [one for one in group if one.change.kind == kind]
        if metric := measured_metric(kind):
            effects.append(_worsening(metric, [one.change for one in alike]))
        elif {one.bad.status for one in alike} == {"unsupported"}:
            effects.append("no longer supported")
        else:
            effects.append(_EFFECTS[kind])
    return " and ".join(effects)


def _worsening(metric: Metric, changes: Sequence[Change]) -> str:
    """The largest of the confirmed changes, by an A/B test where there was one."""
    sizes = [
        (abs(metric.change(one.before, one.after)), False)
        if one.ab_change is None
        else (abs(one.ab_change), True)
        for one in changes
        if one.confirmed and one.before is not None and one.after is not None
    ]
    direction = "less" if metric.higher_is_better else "more"
    effect = "slower" if metric.name == LATENCY else f"{direction} {metric.label}"
    if not sizes:
        return effect
    size, tested = max(sizes)
    amount = f"{size:,.1f} points" if metric.in_points else f"{size:,.1f}%"
    return f"{'up to ' if sizes[1:] else ''}{amount} {effect}{' (A/B)' if tested else ''}"


def _extent(group: Sequence[Tracked], infos: Mapping[str, DeviceInfo]) -> str:
    keys = list(dict.fromkeys(one.change.key for one in group))
    devices = [infos[name] for name in dict.fromkeys(key.device for key in keys)]
    what = f"{keys[0].title} with {keys[0].delegate}"
    if len({(key.title, key.delegate) for key in keys}) > 1:
        what = units.count(len(keys), "case")
        if len({key.delegate for key in keys}) == 1:
            what += f" with {keys[0].delegate}"
    if len(devices) > 1:
        return f"in {what} on {len(devices)} devices"
    device = devices[0]
    traits = "" if device.is_host else ", ".join(filter(None, (device.chip, device.build)))
    return f"in {what} on {device.serial}" + (f" ({traits})" if traits else "")


def regression(
    metric: Metric, showing: Sequence[Tracked], start: Point, tested: Comparison | None
) -> str:
    """The message of a result that confirmed changes make worse. The newest change comes last.

    Its figures are tonight's value, that of the result `start`, and tonight's A/B test, if any.
    """
    newest = showing[-1]
    before, now = start.metrics[metric.name], newest.bad.metrics[metric.name]
    message = (
        f"The {metric.label} is {units.figure(metric, now)}, "
        f"{units.metric_change(metric, metric.change(before, now))} from "
        f"{units.figure(metric, before)} in run {start.run}"
    )
    if not (metric.exact or newest.bad.is_in_state(start.device_state)):
        change = tested.change if tested else newest.change.ab_change
        worse = "worse" if change is None else units.metric_change(metric, change)
        message = (
            f"The {metric.label} is {units.figure(metric, now)}, {worse} against the files of "
            f"run {start.run} in the same state of the device"
        )
    elif tested:
        message += f" ({units.metric_change(metric, tested.change)} in an A/B test)"
    causes = [
        _CAUSES[one.cause] + (f" (incident {one.change.incident})" if one.id else "")
        for one in reversed(showing)
    ]
    message += f", because of {' and, before that, of '.join(causes)}."
    if newest.id:
        return message
    moved = ", ".join(
        f"{move.type} {units.number(move.before_ms)} to {units.duration(move.after_ms)}"
        for move in newest.change.operators
    )
    return f"{message} {newest.change.message}" + (f" Moved most: {moved}." if moved else "")


def suspicion(metric: Metric, suspected: Suspicion, found: Confirmation) -> str:
    """The message of a result that seemed worse, and was not confirmed to be."""
    assert suspected.good
    before, now = (p.metrics[metric.name] for p in (suspected.good, suspected.history.tonight))
    change = units.metric_change(metric, metric.change(before, now))
    state = "Cleared" if found.verdict == "cleared" else "Suspected, not confirmed"
    suspected_change = f"{metric.label} {change} against run {suspected.good.run}"
    return f"{state}: {suspected_change}. {found.message}".strip()
