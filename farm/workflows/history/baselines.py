"""What history makes of each of a night's results: its baseline, and so its assessment."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from farm.policy import comparing
from farm.policy.assessing import Baseline, assess
from farm.policy.budgets import EarlierBudgets
from farm.policy.history.case_history import CaseHistory
from farm.policy.history.grouping import Found, Night, verdict
from farm.records.comparisons import Comparison
from farm.records.incidents import Tracked, measured_metric
from farm.records.metrics import DELEGATED, LATENCY, METRICS, Estimate, Metric
from farm.records.results import Result
from farm.records.series import Point
from farm.reports import units
from farm.store import Store, points, results
from farm.workflows.history import incident_wording

_IMPORTED_COMPARED = 7


def assess_all(
    store: Store,
    measured: Sequence[Result],
    histories: Sequence[CaseHistory],
    found: Found,
    night: Night,
) -> list[Result]:
    """The results of these histories, assessed again now that history has been heard."""
    by_id, showing = {result.id: result for result in measured}, defaultdict(list)
    for one in sorted(night.showing(), key=lambda one: one.change.date):
        if one.change.confirmed:
            showing[one.change.key].append(one)
    assessed = []
    for history in histories:
        result = by_id[history.tonight.result_id]
        baseline = _baseline(store, history, found, showing[history.key])
        # The verdicts on its budgets were reached when it was measured, and they stand.
        budgets = result.assessment.budgets
        again = assess(
            result, history.rules, replace(baseline, budgets=EarlierBudgets(budgets, True))
        )
        notes = (*again.notes, *_against_imported(history), *_new_state(history))
        again = replace(again, budgets=budgets or again.budgets, notes=notes)
        assessed.append(replace(result, assessment=again))
    return assessed


def _baseline(
    store: Store, history: CaseHistory, found: Found, showing: Sequence[Tracked]
) -> Baseline:
    worse = [one for one in showing if measured_metric(one.change.kind)]
    trusted = history.metrics[LATENCY].trusted if LATENCY in history.metrics else []
    alike = [point for point in trusted if history.tonight.is_in_state(point.device_state)]
    start = _start(store, worse[-1]) if worse else next(reversed(alike or trusted), None)
    comparisons = _shown(history, found, start)
    for metric in METRICS.values():
        own = [one for one in worse if one.change.kind == metric.kind]
        if compared := _compared(store, history, metric, found, own):
            comparisons[metric.name] = compared
    failures = [one for one in showing if one not in worse]
    return Baseline(
        "history",
        _as_result(history, start) if start else None,
        comparisons,
        before_failures={
            one.change.kind: results.get(store, one.good.result_id) for one in failures if one.good
        },
        accepted={one.change.kind: one.change.incident or 0 for one in failures if one.accepted},
    )


def _start(store: Store, known: Tracked) -> Point:
    """The result from which a change is counted."""
    assert known.good
    return points.by_id(store, [known.start_id])[known.start_id] if known.start_id else known.good


def _as_result(history: CaseHistory, point: Point) -> Result:
    """A baseline for tonight. From another state of the device, only exact metrics can be one."""
    alike = history.tonight.is_in_state(point.device_state)
    exact = {name for name, metric in METRICS.items() if metric.exact}
    metrics = {name: Estimate(v) for name, v in point.metrics.items() if alike or name in exact}
    return Result(history.key, "ok", id=point.result_id, run=point.run, metrics=metrics)


def _shown(history: CaseHistory, found: Found, start: Point | None) -> dict[str, Comparison]:
    """Changes that no suspicion was about: those of exact metrics, and what an A/B test saw."""
    shown, tonight = {}, history.tonight
    for name, metric in METRICS.items():
        before, now = start.metrics.get(name) if start else None, tonight.metrics.get(name)
        if metric.exact and before is not None and now is not None and now != before:
            shown[name] = comparing.of_values(metric, None, before, now)
    for metric in METRICS.values():
        if (place := (tonight.result_id, metric.kind)) in found:
            tested = found[place][1].comparisons.items()
            shown |= {name: one for name, one in tested if one.verdict in ("same", "better")}
    # In history, `same` for the share means that a smaller one was cleared, and is the baseline.
    shown.pop(DELEGATED, None)
    return shown


def _compared(
    store: Store, history: CaseHistory, metric: Metric, found: Found, showing: Sequence[Tracked]
) -> Comparison | None:
    """The verdict on a metric that is suspected, or has a confirmed change that still shows."""
    suspicion, confirmation = found.get((history.tonight.result_id, metric.kind), (None, None))
    tested = confirmation.comparisons.get(metric.name) if confirmation else None
    word = verdict(confirmation, bool(showing))
    if word == "worse":
        start = _start(store, showing[-1])
        tested = tested if tested and tested.verdict == "worse" else None
        current = [replace(one, bad=history.tonight) for one in showing]
        message = incident_wording.regression(metric, current, start, tested)
        change = metric.change(start.metrics[metric.name], history.tonight.metrics[metric.name])
        if not (metric.exact or history.tonight.is_in_state(start.device_state)):
            return replace(
                tested or Comparison("worse", showing[-1].change.ab_change), message=message
            )
        return replace(tested or Comparison("worse", change), message=message)
    if not (word and suspicion and confirmation):
        return None
    if metric.name == DELEGATED and word == "same":
        before, now = (p.metrics[DELEGATED] for p in (suspicion.good, history.tonight) if p)
        return comparing.of_values(metric, None, before, now)
    message = incident_wording.suspicion(metric, suspicion, confirmation)
    if word == "inconclusive":
        return replace(
            tested or Comparison("inconclusive"), verdict="inconclusive", message=message
        )
    return replace(tested or Comparison("same"), message=message)


def _against_imported(history: CaseHistory) -> list[str]:
    """Imported results have no files to run again and were timed another way, so give a note."""
    past = history.metrics.get(LATENCY)
    imported = [
        p.metrics[LATENCY] for p in history.earlier if not p.fingerprint and LATENCY in p.metrics
    ]
    imported = imported[-_IMPORTED_COMPARED:]
    if not (past and imported) or past.trusted or past.value(history.tonight) <= max(imported):
        return []
    change = units.versus(past.value(history.tonight), median(imported))
    return [
        f"{change} against the end of its imported history, which has no files to confirm it with."
    ]


def _new_state(history: CaseHistory) -> list[str]:
    """A note if the device was in another state than the last time."""
    tonight, timed = history.tonight, [point for point in history.earlier if point.timed]
    if not timed or tonight.is_in_state(timed[-1].device_state):
        return []
    return [
        f"The device's state ({tonight.device_state}) differs from that of run {timed[-1].run} "
        f"({timed[-1].device_state}), so their times are not compared."
    ]
