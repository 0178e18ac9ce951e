"""What a night does to the incidents: which changes are new, go on or recover, and their groups."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from farm.policy.history.case_history import CaseHistory, MetricHistory
from farm.policy.history.suspicions import Suspicion, is_nearer_to_worse, still_worse, suspicions
from farm.records.comparisons import ComparisonVerdict
from farm.records.incidents import (
    Cause,
    Change,
    ChangeKind,
    Confirmation,
    Tracked,
    measured_metric,
)
from farm.records.series import Point

# A case that has left the suite cannot recover, and must not keep its incident open for ever.
_FORGOTTEN = timedelta(days=14)

Found = Mapping[tuple[int, ChangeKind], tuple[Suspicion, Confirmation]]  # by result id and kind
_Subject = tuple[Cause, str]


@dataclass
class Night:
    opened: list[list[Tracked]] = field(default_factory=list)  # the changes of each new incident
    updated: list[Tracked] = field(default_factory=list)  # those of older incidents
    closed: set[int] = field(default_factory=set)

    def showing(self) -> list[Tracked]:
        """The changes that have not recovered."""
        new = (one for group in self.opened for one in group)
        return [one for one in (*new, *self.updated) if not one.recovered]


def examine(
    histories: Sequence[CaseHistory], confirm: Callable[[Suspicion], Confirmation]
) -> Found:
    """One device's suspicions, in the order in which they get its time, with what came of each."""
    found = {}
    for suspicion in suspicions(histories):
        confirmation = confirm(suspicion)
        if confirmation.verdict == "confirmed" or not suspicion.precaution:
            found[suspicion.history.tonight.result_id, suspicion.kind] = suspicion, confirmation
    return found


def verdict(confirmation: Confirmation | None, still_showing: bool) -> ComparisonVerdict | None:
    """A metric's verdict in history, from tonight's confirmation and any confirmed change.

    None means that nothing was suspected.
    """
    if still_showing:
        return "worse"
    if confirmation is None or confirmation.verdict == "confirmed":
        return None
    return "inconclusive" if confirmation.verdict == "unsure" else "same"


def settle(histories: Iterable[CaseHistory], found: Found, tracked: Sequence[Tracked]) -> Night:
    """`tracked` has all live changes, also those of cases that were not measured tonight."""
    night, taken = Night(), set()
    for history in histories:
        for known in history.tracked:
            place = (history.tonight.result_id, known.change.kind)
            again = found[place][1] if place in found else None
            if again and (beneath := _still_beneath(known, history, again)):
                night.updated.append(beneath)
            elif now := _followed(known, history, again):
                night.updated.append(now)
                taken |= set() if now.recovered else {place}
    live = {one.id: one for one in (*tracked, *night.updated)}.values()
    joinable = [one for one in live if not one.accepted and not one.recovered]
    _group(night, [found[place] for place in found if place not in taken], joinable)
    night.closed = _closed(night, tracked)
    return night


def _still_beneath(known: Tracked, history: CaseHistory, again: Confirmation) -> Tracked | None:
    """A device's regression, if it is still there beneath what worse files add."""
    metric = measured_metric(known.change.kind)
    by_files = again.verdict == "confirmed" and again.cause not in ("device", "unknown")
    if not (metric and by_files) or known.cause != "device" or known.accepted:
        return None
    past = history.metrics[metric.name]
    if (ratio := _ab_ratio(past, again)) is None:
        return None
    scale = (known.scale if history.supersedes(known) else 1) * ratio
    moved = replace(known, bad=history.tonight, scale=scale)
    return moved if is_nearer_to_worse(moved, past.cost(history.tonight)) else None


def _ab_ratio(past: MetricHistory, found: Confirmation) -> float | None:
    """The ratio of costs that an A/B test confirmed."""
    compared = found.comparisons.get(past.metric.name)
    if compared is None or compared.change is None or found.verdict != "confirmed":
        return None
    return past.metric.cost_of_change(compared.change)


def _followed(known: Tracked, history: CaseHistory, again: Confirmation | None) -> Tracked | None:
    """A known change after tonight. None where tonight has nothing to do with it."""
    kind, tonight = known.change.kind, history.tonight
    if metric := measured_metric(kind):
        if known.accepted or not tonight.timed:
            return None  # an accepted level is the baseline
        if (past := history.metrics.get(metric.name)) is None:
            unlimited = metric.name not in history.rules.thresholds
            return replace(known, recovered=True) if unlimited else None
        if tonight.status == "ok" != known.bad.status:
            return replace(known, recovered=True)  # it was a fallback's, and there is none now
        return _followed_metric(known, past, again) if past.is_comparable(known.bad) else None
    usual = known.good.accuracy if known.good else "match"
    if kind == "mismatch" and tonight.accuracy == "inconclusive" != usual:
        return None  # outputs that can no longer be judged are not mended
    showing = history.shows(kind, tonight, known.good)
    accepted_loss = known.accepted and kind == "delegation"
    if showing is False or (accepted_loss and tonight.status == "ok" != known.bad.status):
        return replace(known, recovered=True)
    if accepted_loss and (tonight.status == "ok" or tonight.status != known.bad.status):
        return None  # an accepted share is the baseline, and only the accepted status is excused
    return replace(known, bad=tonight) if showing and not tonight.excused else None


def _followed_metric(known: Tracked, past: MetricHistory, again: Confirmation | None) -> Tracked:
    if again is None:
        if still_worse(known, past):
            return replace(known, bad=past.case.tonight)
        return replace(known, recovered=True)
    if again.verdict == "unsure":
        return known
    if again.verdict == "cleared" or again.cause not in (known.cause, "unknown"):
        return replace(known, recovered=True)
    assert known.levels
    return _sized(replace(known, bad=past.case.tonight, scale=1.0), past, known.levels[0], again)


def _sized(one: Tracked, past: MetricHistory, level: float, found: Confirmation) -> Tracked:
    """The change with tonight's value as its end, and with what an A/B test found beside that."""
    metric, tonight = past.metric, past.case.tonight
    before, after = one.change.before, past.value(tonight)
    ratio = _ab_ratio(past, found)
    change = replace(
        one.change,
        after=after,
        change_percent=100 * (after / before - 1) if before else None,
        ab_change=None if ratio is None else metric.change_of_cost(ratio),
        confirmed=found.verdict == "confirmed",
        message=found.message,
        operators=found.operators,
    )
    # An A/B test's ratio is surer than the difference of two nights.
    levels = level, past.cost(tonight) if ratio is None else level * ratio
    return replace(one, change=change, levels=levels)


def _new(suspicion: Suspicion, found: Confirmation) -> Tracked:
    history, past, good = suspicion.history, suspicion.past, suspicion.good
    first = _first_bad(suspicion)
    change = Change(history.key, suspicion.kind, first.measured_at, commit=first.commit)
    one = Tracked(change, found.cause, found.culprit, good, history.tonight)
    if past is None or good is None:
        return replace(one, change=replace(change, confirmed=True, message=found.message))
    if found.cause == "device":
        level, start = suspicion.usual, good
    else:
        # The old files' latest result holds whatever the device has lost since they were good.
        old = [p for p in history.earlier if p.fingerprint == good.fingerprint]
        level, start = suspicion.before, [good, *filter(past.is_comparable, old)][-1]
    if not past.is_in_tonights_state(start) and (ratio := _ab_ratio(past, found)):
        # Only the A/B test has seen the old files in tonight's state.
        level = past.cost(history.tonight) / ratio
    one = replace(one, change=replace(change, before=past.value(start)), start_id=start.result_id)
    return _sized(one, past, level, found)


def _first_bad(suspicion: Suspicion) -> Point:
    """A regression may be confirmed some nights after its files came."""
    first, good = suspicion.history.tonight, suspicion.good
    if suspicion.past and good:
        for point in reversed(suspicion.history.earlier):
            if point.fingerprint != first.fingerprint or point.measured_at <= good.measured_at:
                break
            first = point
    return first


def _group(
    night: Night, news: Sequence[tuple[Suspicion, Confirmation]], joinable: Sequence[Tracked]
) -> None:
    groups: dict[_Subject, list[Tracked]] = defaultdict(list)
    for one in (_new(*pair) for pair in news if pair[1].verdict == "confirmed"):
        groups[_subject(one)].append(one)
    # What there was no time to confirm goes with a confirmed regression of the same files, so
    # that accepting the incident covers it. By itself it opens nothing.
    for one in (_new(*pair) for pair in news if pair[1].verdict == "unsure"):
        for cause in _possible(one):
            group = groups.get(_subject(replace(one, cause=cause)), [])
            if any(other.change.kind == one.change.kind for other in group):
                group.append(replace(one, cause=cause, culprit=group[0].culprit))
                break
    known = {(_subject(one), _version(one)): one.change.incident for one in joinable}
    for subject, group in groups.items():
        older = {known.get((subject, _version(one))) for one in group} - {None}
        if incident := min(filter(None, older), default=None):
            night.updated += [
                replace(one, change=replace(one.change, incident=incident)) for one in group
            ]
        else:
            night.opened.append(group)


def _possible(one: Tracked) -> list[Cause]:
    assert one.good
    changed: dict[Cause, bool] = {
        "runtime": one.good.runtime_sha256 != one.bad.runtime_sha256,
        "model": one.good.model_sha256 != one.bad.model_sha256,
        "device": one.good.fingerprint == one.bad.fingerprint,
    }
    return [cause for cause, differs in changed.items() if differs]


def _subject(one: Tracked) -> _Subject:
    """Changes with the same subject are one incident."""
    key = one.change.key
    if one.cause == "model":
        return "model", f"{key.model} {key.scope}"
    if one.cause == "runtime":
        return "runtime", key.runtime
    if one.cause == "device":
        updated = one.good and one.good.build != one.bad.build
        return "device", f"update {one.bad.build}" if updated else key.device
    if one.cause == "suite":
        return "suite", one.culprit
    return "unknown", f"{one.change.kind} {key.delegate} {one.good is None}"


def _version(one: Tracked) -> str:
    """A later night's change joins an incident only if this is the same as well."""
    versions = {"model": one.bad.model_sha256, "runtime": one.bad.runtime_sha256, "device": ""}
    return versions.get(one.cause, one.bad.fingerprint)


def _closed(night: Night, tracked: Sequence[Tracked]) -> set[int]:
    recovered = [one for one in night.updated if one.recovered]
    if not recovered:
        return set()
    latest = max(one.bad.measured_at for one in (*tracked, *night.updated))
    handled = {one.id for one in night.updated}
    untouched = [
        one
        for one in tracked
        if one.id not in handled and (one.accepted or latest - one.bad.measured_at < _FORGOTTEN)
    ]
    held = {one.change.incident for one in (*untouched, *night.showing()) if one.change.confirmed}
    return {one.change.incident for one in recovered if one.change.incident} - held
