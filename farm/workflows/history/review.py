"""The end of a nightly run: comparing it with history.

`confirm_device` needs one device and `conclude` needs none, so they can run on different hosts.
Each does only what is left to do, and so can be repeated.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from statistics import median

from farm.measuring.held_device import HeldDevice
from farm.notify import webhook
from farm.policy.history import causes, suspicions
from farm.policy.history.grouping import Found, Night, settle, speed
from farm.policy.history.suspicions import CaseHistory, Suspicion
from farm.records.cases import CaseKey
from farm.records.devices import DeviceInfo
from farm.records.incidents import ChangeKind, Confirmation, Tracked
from farm.records.results import Result
from farm.records.runs import Run
from farm.records.series import Point
from farm.records.suites import Suite
from farm.reports import units
from farm.store import Store, devices, incidents, results, runs, series
from farm.workflows.history import confirm, incident_wording

_ACCEPTED_SHOWN = timedelta(days=7)
_IMPORTED_COMPARED = 7


def suspects(store: Store, run_id: int, suite: Suite, device: DeviceInfo) -> list[Suspicion]:
    """What `confirm_device` has left to measure. Needs no device."""
    confirmed, concluded = incidents.reviewed(store, run_id)
    histories = _histories(store, run_id, device, incidents.tracked(store, device.id))
    return [
        one
        for one in suspicions.suspicions(histories, suite.gate.threshold_percent)
        if one.good
        and (result_id := one.history.tonight.result_id) not in concluded
        and one.kind not in {found.kind for found in confirmed.get(result_id, ())}
    ]


def confirm_device(store: Store, run_id: int, held: HeldDevice, spent_s: float) -> Iterator[None]:
    """Measure one device's suspected cases again while the budget lasts. Yields before each."""
    if not (queue := suspects(store, run_id, held.suite, held.info)):
        return
    confirmed, _ = incidents.reviewed(store, run_id)
    with confirm.Confirmer(store, run_id, held, spent_s) as confirmer:
        for suspicion in queue:
            if confirmer.over:
                break
            yield
            key, result_id = suspicion.history.key, suspicion.history.tonight.result_id
            held.progress.note(
                f"{held.info.serial}: {key.title} on {key.delegate}: running the last good files."
            )
            found = confirmer.confirm(suspicion)
            if not held.gone:
                confirmed[result_id] = (*confirmed.get(result_id, ()), found)
                incidents.save_confirmations(store, result_id, confirmed[result_id])


def conclude(store: Store, run_id: int, suite: Suite) -> list[str]:
    """Open, continue and close incidents, and tell the webhook. Returns notes for the run."""
    run, infos = runs.get(store, run_id), devices.known(store)
    planned = results.of_run(store, run_id, profiles=False)
    tracked = incidents.tracked(store)
    confirmed, concluded = incidents.reviewed(store, run_id)
    histories, found = [], {}
    for device_id in dict.fromkeys(result.key.device for result in planned):
        own = _histories(store, run_id, infos[device_id], tracked)
        histories += [one for one in own if one.tonight.result_id not in concluded]
        for suspicion in suspicions.suspicions(own, suite.gate.threshold_percent):
            if (result_id := suspicion.history.tonight.result_id) not in concluded:
                confirmation = _confirmation(store, suspicion, confirmed.get(result_id, ()))
                if confirmation.verdict == "confirmed" or not suspicion.precaution:
                    found[result_id, suspicion.kind] = (suspicion, confirmation)
    night = settle(histories, found, tracked)
    incidents.save_review(
        store,
        run_id,
        result_ids=[one.tonight.result_id for one in histories],
        judged=list(_judged(store, histories, found, night)),
        opened=[(incident_wording.opened(run, group, infos), group) for group in night.opened],
        updated=night.updated,
        seen=_seen(run, planned, tracked, night),
        closed=night.closed,
    )
    before = {one.id: one.change for one in tracked}
    grown = (one.change for one in night.updated if one.change != before.get(one.id))
    _retitle(store, {change.incident for change in grown}, infos)
    return [*_notes(histories, found), *webhook.announce(store, run, suite.history)]


def _retitle(store: Store, grown: set[int | None], infos: dict[str, DeviceInfo]) -> None:
    """A title tells the incident's size and extent, which change with its changes."""
    tracked = incidents.tracked(store) if grown else []
    for incident_id in filter(None, grown):
        if group := [one for one in tracked if one.change.incident == incident_id]:
            incidents.set_title(store, incident_id, incident_wording.title(group, infos))


def _histories(
    store: Store, run_id: int, device: DeviceInfo, tracked: Sequence[Tracked]
) -> list[CaseHistory]:
    by_case = defaultdict(list)
    for one in tracked:
        by_case[one.change.key].append(one)
    shared = device.is_host or device.simulated
    histories = []
    for key, points in series.recent(store, run_id, device.id, suspicions.WINDOW).items():
        known = [one for one in by_case[key] if not _outgrown(store, one, points[-1])]
        histories.append(CaseHistory(key, points[:-1], points[-1], known, shared))
    return histories


def _outgrown(store: Store, known: Tracked, tonight: Point) -> bool:
    """Accepted outputs do not cover what else new files or a new system break."""
    kind = known.change.kind
    shown = {"mismatch": tonight.accuracy == "mismatch", "non-finite": tonight.non_finite}
    if not (known.accepted and shown.get(kind)):
        return False
    if (tonight.recipe, tonight.build) == (known.bad.recipe, known.bad.build):
        return False
    then, now = (results.get(store, point.result_id) for point in (known.bad, tonight))
    if kind == "non-finite":
        return not now.non_finite_outputs <= then.non_finite_outputs
    return not now.wrong_outputs <= then.wrong_outputs


def _confirmation(
    store: Store, suspicion: Suspicion, stored: Sequence[Confirmation]
) -> Confirmation:
    for found in stored:
        if found.kind == suspicion.kind:
            return found
    changed = confirm.changed(*confirm.cases_of(store, suspicion))
    return causes.unmeasured(suspicion, changed, causes.NO_TIME)


def _judged(
    store: Store, histories: Sequence[CaseHistory], found: Found, night: Night
) -> Iterator[Result]:
    """The results of which history has something to say, with that added."""
    showing: dict[CaseKey, dict[ChangeKind, Tracked]] = defaultdict(dict)
    for one in night.showing():
        showing[one.change.key][one.change.kind] = one
    for history in histories:
        timing = found.get((history.tonight.result_id, "latency"))
        imported = _against_imported(history)
        if timing or imported or history.key in showing:
            result = results.get(store, history.tonight.result_id)
            result = replace(result, notes=(*result.notes, *imported))
            result = _with_speed(result, timing, showing[history.key].get("latency"))
            yield _with_failures(result, showing[history.key])


def _with_speed(
    result: Result, timing: tuple[Suspicion, Confirmation] | None, known: Tracked | None
) -> Result:
    verdict = speed(timing[1] if timing else None, known)
    if verdict is None:
        return result
    if known and known.change.confirmed:
        message = incident_wording.slowdown(known)
    else:
        assert timing
        message = incident_wording.suspicion(*timing)
    return replace(result, speed=replace(verdict, message=message))


def _with_failures(result: Result, showing: dict[ChangeKind, Tracked]) -> Result:
    for lost in (showing[kind] for kind in ("non-finite", "delegation") if kind in showing):
        result = replace(result, regressions=(*result.regressions, incident_wording.loss(lost)))
    accepted = [one for one in showing.values() if one.accepted]
    if accepted and len(accepted) >= len(result.findings):
        numbers = ", ".join(sorted({str(one.change.incident) for one in accepted}))
        excuse = f"Accepted in incident {numbers}."
        return replace(result, excuse=excuse, tolerated=excuse)
    return result


def _against_imported(history: CaseHistory) -> list[str]:
    """Imported results have no files to run again, and were timed another way: only a note."""
    imported = [p.latency_ms for p in history.earlier if not p.recipe and p.latency_ms]
    imported, tonight_ms = imported[-_IMPORTED_COMPARED:], history.tonight.latency_ms
    if history.trusted or not (imported and tonight_ms) or tonight_ms <= max(imported):
        return []
    change = units.versus(tonight_ms, median(imported))
    return [
        f"{change} against the end of its imported history, which has no files to confirm it with."
    ]


def _seen(
    run: Run, planned: Sequence[Result], tracked: Sequence[Tracked], night: Night
) -> set[int]:
    """The older incidents that hold for this run's cases. One that was not run is not mended."""
    keys = {result.key for result in planned if not result.excuse}
    handled = {one.id for one in night.updated}
    untouched = [
        one
        for one in tracked
        if one.id not in handled
        and one.change.key in keys
        and (not one.accepted or run.started_at - one.bad.measured_at < _ACCEPTED_SHOWN)
    ]
    holding = [one.change for one in (*untouched, *night.showing()) if one.change.confirmed]
    return {change.incident for change in holding if change.incident}


def _notes(histories: Sequence[CaseHistory], found: Found) -> Iterator[str]:
    short = sum(
        suspicions.timed(one.tonight) and len(one.trusted) < suspicions.MIN_BASELINE
        for one in histories
        if not one.tracked
    )
    if short:
        yield (
            f"The history of {units.count(short, 'case')} is too short to tell whether the device "
            "got slower. New files are still compared with the last good ones."
        )
    if unsure := sum(confirmation.verdict == "unsure" for _, confirmation in found.values()):
        yield (
            f"{units.count(unsure, 'suspected slowdown')} could not be confirmed, which fails "
            "nothing. The next run tries again."
        )
