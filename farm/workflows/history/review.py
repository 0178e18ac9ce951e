"""The end of a nightly run: comparing it with history.

`confirm_device` needs one device and `conclude` needs none, so they can run on different hosts.
Each does only what is left to do, and so can be repeated.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from functools import partial

from farm.measuring.held_device import HeldDevice
from farm.policy.history import causes
from farm.policy.history.case_history import MIN_BASELINE, WINDOW, CaseHistory
from farm.policy.history.grouping import Found, Night, examine, settle
from farm.policy.history.suspicions import Suspicion, suspicions
from farm.records.comparisons import Comparison
from farm.records.devices import DeviceInfo
from farm.records.incidents import ChangeKind, Confirmation, Tracked
from farm.records.metrics import LATENCY
from farm.records.results import Result
from farm.records.runs import Run
from farm.records.series import Point
from farm.records.suites import Suite
from farm.reports import units
from farm.store import Store, devices, incidents, points, results, runs
from farm.workflows import case_rules
from farm.workflows.history import baselines, confirm, incident_wording

_ACCEPTED_SHOWN = timedelta(days=7)


def suspects(store: Store, run_id: int, suite: Suite, device: DeviceInfo) -> list[Suspicion]:
    """What `confirm_device` has left to measure. Needs no device."""
    confirmed, concluded = incidents.reviewed(store, run_id)
    histories = _histories(store, run_id, suite, device, incidents.tracked(store, device.id))
    return [
        one
        for one in suspicions(histories)
        if one.good
        and (result_id := one.history.tonight.result_id) not in concluded
        and one.kind not in {found.kind for found in confirmed.get(result_id, ())}
    ]


def confirm_device(
    store: Store, run_id: int, held: HeldDevice, spent_s: float, only: int | None = None
) -> Iterator[None]:
    """Measure one device's suspected cases again while the budget lasts. Yields before each.

    `only` is the id of the one result to confirm.
    """
    queue = suspects(store, run_id, held.suite, held.info)
    if not (queue := [one for one in queue if only in (None, one.history.tonight.result_id)]):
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
    """Open, continue and close incidents. Returns notes for the run."""
    run, infos = runs.get(store, run_id), devices.known(store)
    planned = results.of_run(store, run_id, profiles=False)
    tracked = incidents.tracked(store)
    confirmed, concluded = incidents.reviewed(store, run_id)
    histories: list[CaseHistory] = []
    found: dict[tuple[int, ChangeKind], tuple[Suspicion, Confirmation]] = {}
    for device_id in dict.fromkeys(result.key.device for result in planned):
        own = _histories(store, run_id, suite, infos[device_id], tracked)
        histories += [one for one in own if one.tonight.result_id not in concluded]
        examined = examine(own, partial(_confirmation, store, confirmed))
        found |= {place: pair for place, pair in examined.items() if place[0] not in concluded}
    night = settle(histories, found, tracked)
    incidents.save_review(
        store,
        run_id,
        result_ids=[one.tonight.result_id for one in histories],
        assessed=baselines.assess_all(store, planned, histories, found, night),
        opened=[(incident_wording.opened(run, group, infos), group) for group in night.opened],
        updated=night.updated,
        seen=_seen(run, planned, tracked, night),
        closed=night.closed,
    )
    before = {one.id: one.change for one in tracked}
    grown = (one.change for one in night.updated if one.change != before.get(one.id))
    _retitle(store, {change.incident for change in grown}, infos)
    return list(_notes(histories, found))


def _retitle(store: Store, grown: set[int | None], infos: dict[str, DeviceInfo]) -> None:
    """A title tells the incident's size and extent, which change with its changes."""
    tracked = incidents.tracked(store) if grown else []
    for incident_id in filter(None, grown):
        if group := [one for one in tracked if one.change.incident == incident_id]:
            incidents.set_title(store, incident_id, incident_wording.title(group, infos))


def _histories(
    store: Store, run_id: int, suite: Suite, device: DeviceInfo, tracked: Sequence[Tracked]
) -> list[CaseHistory]:
    by_case = defaultdict(list)
    for one in tracked:
        by_case[one.change.key].append(one)
    shared = device.is_host or device.simulated
    histories, rules_of = [], case_rules.on_device(store, suite, device)
    for key, (*earlier, tonight) in points.recent(store, run_id, device.id, WINDOW).items():
        known = [one for one in by_case[key] if not _outgrown(store, one, tonight)]
        histories.append(CaseHistory(key, earlier, tonight, known, shared, rules_of(key)))
    return histories


def _outgrown(store: Store, known: Tracked, tonight: Point) -> bool:
    """Accepted outputs do not cover what else new files or a new system break."""
    kind = known.change.kind
    shown = {"mismatch": tonight.accuracy == "mismatch", "non-finite": tonight.non_finite}
    if not (known.accepted and shown.get(kind)):
        return False
    if (tonight.fingerprint, tonight.build) == (known.bad.fingerprint, known.bad.build):
        return False
    then, now = (results.get(store, point.result_id) for point in (known.bad, tonight))
    if kind == "non-finite":
        return not now.non_finite_outputs <= then.non_finite_outputs
    return not now.wrong_outputs <= then.wrong_outputs


def _confirmation(
    store: Store, stored: Mapping[int, Sequence[Confirmation]], suspicion: Suspicion
) -> Confirmation:
    """What measuring again said of a suspicion or, if it never came to that, what can be said."""
    for found in stored.get(suspicion.history.tonight.result_id, ()):
        if found.kind == suspicion.kind:
            return found
    changed = confirm.changed(*confirm.cases_of(store, suspicion))
    if causes.is_smaller_share(suspicion) and suspicion.good:
        if not confirm.loses_delegation(store, suspicion, {}):
            return causes.no_loss({})
        # Only an A/B test can tell whether a model that seems faster has made up for its loss.
        before, now = (
            p.metrics.get(LATENCY, 0) for p in (suspicion.good, suspicion.history.tonight)
        )
        as_gain = {LATENCY: Comparison("better")}
        if now < before and not confirm.loses_delegation(store, suspicion, as_gain):
            return Confirmation(suspicion.kind, "unsure", causes.NO_TIME)
    return causes.unmeasured(suspicion, changed, causes.NO_TIME)


def _seen(
    run: Run, planned: Sequence[Result], tracked: Sequence[Tracked], night: Night
) -> set[int]:
    """The older incidents that hold for this run's cases. One that was not run is not mended."""
    keys = {result.key for result in planned if not result.assessment.tolerated}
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
        LATENCY in one.metrics and len(one.metrics[LATENCY].trusted) < MIN_BASELINE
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
            f"{units.count(unsure, 'suspected regression')} could not be confirmed, so there is no "
            "verdict yet. The next run confirms first."
        )
