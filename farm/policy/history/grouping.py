"""What a night does to the incidents: which changes are new, go on or recover, and their groups."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from farm.policy.history.suspicions import (
    CaseHistory,
    Suspicion,
    is_nearer_to_slow,
    shows,
    still_slow,
    timed,
)
from farm.records.gate import Speed
from farm.records.incidents import Cause, Change, ChangeKind, Confirmation, Tracked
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


def settle(histories: Iterable[CaseHistory], found: Found, tracked: Sequence[Tracked]) -> Night:
    """`tracked` has all live changes, also those of cases that were not measured tonight."""
    night, taken = Night(), set()
    for history in histories:
        for known in history.tracked:
            place = (history.tonight.result_id, known.change.kind)
            again = found[place][1] if place in found else None
            if again and (beneath := _still_beneath(known, history, again)):
                night.updated.append(beneath)
            elif now := _followed(known, history.tonight, again):
                night.updated.append(now)
                taken |= set() if now.recovered else {place}
    live = {one.id: one for one in (*tracked, *night.updated)}.values()
    joinable = [one for one in live if not one.accepted and not one.recovered]
    _group(night, [found[place] for place in found if place not in taken], joinable)
    night.closed = _closed(night, tracked)
    return night


def speed(found: Confirmation | None, known: Tracked | None) -> Speed | None:
    """A result's verdict, from tonight's confirmation and its slowdown that is still showing."""
    if known and known.change.confirmed:
        measured = found.speed if found and found.verdict == "confirmed" else None
        return measured or Speed("slower", known.change.change_percent)
    return (found.speed or Speed("inconclusive")) if found else None


def _still_beneath(known: Tracked, history: CaseHistory, again: Confirmation) -> Tracked | None:
    """A slow device's change, if it is still there beneath what slower files add."""
    percent = again.speed and again.speed.change_percent
    by_files = again.verdict == "confirmed" and again.cause not in ("device", "unknown")
    if known.cause != "device" or known.accepted or not (by_files and percent):
        return None
    scale = (known.scale if history.supersedes(known) else 1) * (1 + percent / 100)
    moved = replace(known, bad=history.tonight, scale=scale)
    return moved if is_nearer_to_slow(moved, history.tonight) else None


def _followed(known: Tracked, tonight: Point, again: Confirmation | None) -> Tracked | None:
    """A known change after tonight. None where tonight has nothing to do with it."""
    kind = known.change.kind
    if kind == "latency":
        followed = timed(tonight) and not known.accepted  # an accepted level is the baseline
        return _followed_latency(known, tonight, again) if followed else None
    usual = known.good.accuracy if known.good else "match"
    if kind == "mismatch" and tonight.accuracy == "inconclusive" != usual:
        return None  # outputs that can no longer be judged are not mended
    showing = shows(kind, tonight, known.good)
    accepted_loss = known.accepted and kind == "delegation"
    if showing is False or (accepted_loss and tonight.status == "ok" != known.bad.status):
        return replace(known, recovered=True)
    if accepted_loss and (tonight.status == "ok" or tonight.status != known.bad.status):
        return None  # an accepted share is the baseline, and only the accepted status is excused
    return replace(known, bad=tonight) if showing and not tonight.excused else None


def _followed_latency(known: Tracked, tonight: Point, again: Confirmation | None) -> Tracked:
    if again is None:
        if still_slow(known, tonight):
            return replace(known, bad=tonight)
        return replace(known, recovered=True)
    if again.verdict == "unsure":
        return known
    if again.verdict == "cleared" or again.cause not in (known.cause, "unknown"):
        return replace(known, recovered=True)
    change = _measured(known.change, tonight, again)
    return replace(known, change=change, bad=tonight, scale=1.0)


def _measured(change: Change, tonight: Point, found: Confirmation) -> Change:
    """With the confirmed size of a slowdown, which is surer than two nights' difference."""
    assert change.before and tonight.latency_ms
    percent = found.speed.change_percent if found.speed and found.verdict == "confirmed" else None
    after = tonight.latency_ms if percent is None else change.before * (1 + percent / 100)
    return replace(
        change,
        after=after,
        change_percent=100 * (after / change.before - 1),
        confirmed=found.verdict == "confirmed",
        message=found.message,
        operators=found.operators,
    )


def _new(suspicion: Suspicion, found: Confirmation) -> Tracked:
    history, tonight = suspicion.history, suspicion.history.tonight
    first = _first_bad(suspicion)
    change = Change(history.key, suspicion.kind, first.measured_at, commit=first.commit)
    if suspicion.kind == "latency":
        before_ms = suspicion.usual_ms if found.cause == "device" else suspicion.before_ms
        change = _measured(replace(change, before=before_ms), tonight, found)
    else:
        change = replace(change, confirmed=True, message=found.message)
    return Tracked(change, found.cause, found.culprit, suspicion.good, tonight)


def _first_bad(suspicion: Suspicion) -> Point:
    """A slowdown may be confirmed some nights after its files came."""
    first, good = suspicion.history.tonight, suspicion.good
    if suspicion.kind == "latency" and good:
        for point in reversed(suspicion.history.earlier):
            if point.recipe != first.recipe or point.measured_at <= good.measured_at:
                break
            first = point
    return first


def _group(
    night: Night, news: Sequence[tuple[Suspicion, Confirmation]], joinable: Sequence[Tracked]
) -> None:
    groups: dict[_Subject, list[Tracked]] = defaultdict(list)
    for one in (_new(*pair) for pair in news if pair[1].verdict == "confirmed"):
        groups[_subject(one)].append(one)
    # What there was no time to confirm goes with a confirmed slowdown of the same files, so that
    # accepting the incident covers it. By itself it opens nothing.
    for one in (_new(*pair) for pair in news if pair[1].verdict == "unsure"):
        for cause in _possible(one):
            group = groups.get(_subject(replace(one, cause=cause)), [])
            if any(other.change.kind == "latency" for other in group):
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
        "device": one.good.recipe == one.bad.recipe,
    }
    return [cause for cause, differs in changed.items() if differs]


def _subject(one: Tracked) -> _Subject:
    """Changes with the same subject are one incident."""
    key = one.change.key
    if one.cause == "model":
        return "model", key.model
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
    return versions.get(one.cause, one.bad.recipe)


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
