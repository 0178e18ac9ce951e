"""The delegate to ship on each chip."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from farm.records.cases import CaseKey
from farm.records.findings import BudgetCheck
from farm.records.results import Result
from farm.records.runs import Outcome
from farm.reports import labels
from farm.reports.labels import DeviceLabel
from farm.reports.ranking import Ranking, counts, fault, rank


@dataclass(frozen=True)
class Choice:
    chip: str  # or the device's name, if its chip is not known
    detail: str  # the signature or whatever else tells this choice from the model's others
    devices: list[DeviceLabel]
    delegate: str = ""
    times_ms: Sequence[float] = ()  # on each device, fastest first
    obstacle: str = ""  # why there is no delegate
    warnings: Sequence[str] = ()
    remarks: Sequence[str] = ()


def choices(latest: Outcome, devices: Mapping[str, DeviceLabel]) -> list[Choice]:
    """One choice for each chip and each way in which the model is called."""
    groups = defaultdict(list)
    for ranking in rank(latest):
        device = devices[ranking.key.device]
        groups[device.info.chip or device.name, labels.detail(ranking.key)].append(ranking)
    # An app ships the whole file, so a fault on one signature or input set rules a delegate out.
    faults = {result.key.family: words for result in latest.heads if (words := fault(result))}
    return [
        _choose(Choice(*place, [devices[one.key.device] for one in rankings]), rankings, faults)
        for place, rankings in sorted(groups.items())
    ]


def _choose(choice: Choice, rankings: Sequence[Ranking], faults: Mapping[CaseKey, str]) -> Choice:
    complete = {ranking.key.device for ranking in rankings if not ranking.unmeasured}
    if not complete:
        return replace(choice, obstacle="Not all delegates were measured.")
    objections: dict[str, str] = {}
    timed = defaultdict(list)
    for result in (result for ranking in rankings for result in ranking.results):
        if result.status != "not-run" and (objection := _objection(result, faults)):
            objections.setdefault(result.key.delegate, objection)
        if result.key.device in complete and result.ranked_ms:
            timed[result.key.delegate].append(result)
    for name in (name for name, results in timed.items() if len(results) < len(complete)):
        objections.setdefault(name, "it was not measured on all of these devices")
    # The order is that of the geometric mean, so that no one device decides it.
    order = sorted(timed, key=lambda name: _mean_log(timed[name]))
    sound = [name for name in order if name not in objections]
    if not sound:
        return replace(choice, obstacle="No delegate is known to be correct.")
    over = _over_budget({name: timed[name] for name in sound})
    best = next((name for name in sound if name not in over), sound[0])
    remarks = [
        f"Not {name}: {objections.get(name, 'it is over a budget')}."
        for name in order[: order.index(best)]
    ]
    caveats = {one.caveat for one in rankings if one.best and one.best.key.delegate == best}
    remarks += (f"Note: {text}." for text in sorted(caveats - {""}))
    warnings = ["It is over a budget that no correct delegate keeps."] if best in over else []
    times_ms = sorted(_time_ms(result) for result in timed[best])
    return replace(choice, delegate=best, times_ms=times_ms, warnings=warnings, remarks=remarks)


def _over_budget(timed: Mapping[str, Sequence[Result]]) -> set[str]:
    """The delegates that break a budget, or that have none and are beyond that same limit."""
    broken: dict[str, list[BudgetCheck]] = defaultdict(list)
    for result in (result for results in timed.values() for result in results):
        broken[result.key.device] += (one for one in result.assessment.budgets if one.kept is False)

    def is_over(result: Result) -> bool:
        own = {one.metric for one in result.assessment.budgets}
        values = ((one, result.value(one.metric)) for one in broken[result.key.device])
        return result.has("over budget") or any(
            value > one.limit if one.bound == "max" else value < one.limit
            for one, value in values
            if value is not None and one.metric not in own
        )

    return {name for name, results in timed.items() if any(map(is_over, results))}


def _objection(result: Result, faults: Mapping[CaseKey, str]) -> str:
    if result.has("mismatch"):
        return "its output is wrong"
    if not counts(result):
        return "it fell back" if result.status == "fallback" else f"its status is {result.status}"
    if result.key.family in faults:
        return f"it {faults[result.key.family]} on another signature or input set"
    verified = result.accuracy is not None and result.accuracy.verdict == "match"
    return "" if verified else "its output could not be verified"


def _mean_log(results: Sequence[Result]) -> float:
    return sum(math.log(_time_ms(result)) for result in results) / len(results)


def _time_ms(result: Result) -> float:
    return result.ranked_ms or math.inf
