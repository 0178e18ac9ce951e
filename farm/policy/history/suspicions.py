"""Which of tonight's results are worth measuring again.

Where the files changed, an A/B test can tell for sure, so a small rise is enough for a suspicion.
Where they did not, only history can tell, and the rise must be far beyond the series' noise.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import median

from farm.policy.history.case_history import LEVEL_RESULTS, CaseHistory, MetricHistory
from farm.records.incidents import FAILURES, ChangeKind, Tracked, measured_metric
from farm.records.metrics import LATENCY
from farm.records.series import Point

_WATCHED_NIGHTS = (
    6  # for so many nights, new files that seemed no worse can still raise a suspicion
)
# In standard deviations of a night. A farm has some 300,000 case-nights a month, and measuring
# again cannot undo a whole night's bad luck, so a lone case must be far out.
_ALONE = 6.0
_AFTER_UPDATE = 3.5
_MOST_CASES = 3.0  # the median over a delegate's cases on a phone
_AMONG_MANY = 2.0
_MANY = 3
_STILL_WORSE = 0.75  # of the bound: single launches scatter more than a night's median


@dataclass(frozen=True)
class Suspicion:
    history: CaseHistory
    kind: ChangeKind
    good: Point | None  # None for a failure of a case that never worked
    # The next three are costs, and belong to a metric's suspicion only.
    before: float = 0  # the level that tonight is held against
    usual: float = 0  # the old files' level on this device; 0 if history is too short
    device_limit: float = math.inf  # if the old files now cost more, the device got worse
    precaution: bool = False  # nothing points to it, so only its confirmation is worth telling

    @property
    def past(self) -> MetricHistory | None:
        """The history of the suspected metric, or None for a failure."""
        metric = measured_metric(self.kind)
        return self.history.metrics[metric.name] if metric else None

    @property
    def ratio(self) -> float:
        return self.past.cost(self.history.tonight) / self.before if self.past else math.inf


def suspicions(histories: Sequence[CaseHistory]) -> list[Suspicion]:
    """The suspicions among one device's cases. Those of known incidents come after the others.

    Those of sustained cases come last of all, since they take far longer to confirm.
    """
    widespread = _widespread(histories)
    found: list[Suspicion] = []
    for history in histories:
        if not history.tonight.excused:
            found += _failures(history)
        for name, past in history.metrics.items():
            bound = _AMONG_MANY if (history.key.delegate, name) in widespread else _ALONE
            found += _regression(past, bound) if past.threshold else ()
    found.sort(
        key=lambda one: (bool(one.history.open(one.kind)), not one.history.waiting, -one.ratio)
    )
    # One case's suspicions go together, so that they can share an A/B test.
    turns = {key: at for at, key in enumerate(dict.fromkeys(one.history.key for one in found))}
    keys = {key: (bool(key.usage.sustain_s), turn) for key, turn in turns.items()}
    return sorted(found, key=lambda one: keys[one.history.key])


def is_nearer_to_worse(known: Tracked, cost: float) -> bool:
    """Whether a cost is nearer to the level after a known change than to the level before it."""
    assert known.levels
    return cost > known.scale * math.sqrt(math.prod(known.levels))


def still_worse(known: Tracked, past: MetricHistory) -> bool | None:
    """Whether a known regression is still there. None if only measuring again can tell."""
    tonight = past.case.tonight
    assert known.good
    if past.threshold is None:
        return False
    if known.cause != "device" and tonight.fingerprint == known.good.fingerprint:
        return False
    if tonight.fingerprint != known.bad.fingerprint:
        return None
    if known.cause == "device" and not past.is_in_tonights_state(known.bad):
        return None if past.usual(known.good) else True  # without a level, tonight proves nothing
    if is_nearer_to_worse(known, past.cost(tonight)):
        return True if known.change.confirmed else None
    return False if known.cause == "device" else None


def _widespread(histories: Sequence[CaseHistory]) -> set[tuple[str, str]]:
    """The delegates and metrics for which most of a phone's cases are worse with the same files."""
    distances = defaultdict(list)
    for history in histories:
        for name, past in history.metrics.items():
            if not history.shared and past.distance is not None:
                distances[history.key.delegate, name].append(past.distance)
    return {
        subject
        for subject, found in distances.items()
        if len(found) >= _MANY and median(found) >= _MOST_CASES
    }


def _failures(history: CaseHistory) -> Iterator[Suspicion]:
    known = {one.change.kind for one in history.tracked if one.change.kind != "delegation"}
    for kind in FAILURES:
        if kind in known or history.open(kind):
            continue
        if kind in ("crash", "mismatch") and not history.shows(kind, history.tonight):
            continue
        good = history.last_good(kind)
        if history.shows(kind, history.tonight, good):
            yield Suspicion(history, kind, good)


def _regression(past: MetricHistory, bound: float) -> Iterator[Suspicion]:
    history, tonight, kind = past.case, past.case.tonight, past.metric.kind
    last = past.trusted[-1] if past.trusted else None
    known = [one for one in history.open(kind) if past.is_comparable(one.bad)]
    if known := [one for one in known if not history.supersedes(one)]:
        good, levels = known[0].good, known[0].levels
        if good and levels and still_worse(known[0], past) is None:
            yield _suspicion(
                past, good, levels[0], _AMONG_MANY if known[0].cause == "device" else _ALONE
            )
    elif last and last.fingerprint != tonight.fingerprint and not past.is_in_tonights_state(last):
        # Another state of the device can hide a rise as well as feign one. An A/B test can tell.
        yield _suspicion(past, last, past.cost(last), _ALONE)
    elif rise := _rise_with_new_files(past):
        yield _suspicion(past, *rise, _ALONE)
    elif last and last.fingerprint != tonight.fingerprint and history.shared and kind == "latency":
        # On a shared machine a busy earlier night can hide even a doubling. An A/B test sees it.
        yield Suspicion(history, kind, last, past.cost(last), precaution=True)
    else:
        yield from _worse_device(past, bound)


def _worse_device(past: MetricHistory, bound: float) -> Iterator[Suspicion]:
    """A suspicion if tonight's files cost far more than they used to."""
    tonight = past.case.tonight
    if past.distance is None:
        return
    good = [point for point in past.trusted if point.fingerprint == tonight.fingerprint][-1]
    if good.build != tonight.build and not past.case.shared:
        bound = min(bound, _AFTER_UPDATE)
    if past.distance >= bound and (usual := past.usual(good)):
        suspicion = _suspicion(past, good, usual.cost, bound)
        if suspicion.ratio >= past.failing_ratio(good):
            yield suspicion


def _suspicion(past: MetricHistory, good: Point, before: float, bound: float) -> Suspicion:
    history, usual = past.case, past.usual(good)
    if usual is None:
        return Suspicion(history, past.metric.kind, good, before)
    # The old files are measured only once, so for them nothing is taken off the bound.
    bound *= _STILL_WORSE if good.fingerprint == history.tonight.fingerprint else 1
    # As in the gate, half of the threshold may count for latency, and for no other metric.
    least = past.failing_ratio(good) ** (0.5 if past.metric.name == LATENCY else 1)
    limit = max(usual.at(bound), usual.cost * least)
    return Suspicion(history, past.metric.kind, good, before, usual.cost, limit)


def _rise_with_new_files(past: MetricHistory) -> tuple[Point, float] | None:
    """The last good result and the level before, if the files are new and seem worse."""
    tonight, name = past.case.tonight, past.metric.name
    trusted = list(filter(past.is_in_tonights_state, past.trusted))
    since = list(takewhile(lambda p: p.fingerprint == tonight.fingerprint, reversed(trusted)))
    before = trusted[: len(trusted) - len(since)][-LEVEL_RESULTS:]
    if not before or len(since) >= _WATCHED_NIGHTS or any(name in p.verdicts for p in since):
        return None
    last_files = [point for point in before if point.fingerprint == before[-1].fingerprint]
    # Noise only ever adds time, so the lower quartile is what slow nights hide least.
    low = min(sorted(map(past.cost, before))[len(before) // 4], median(map(past.cost, last_files)))
    now = median(map(past.cost, (*since, tonight)))
    best = min(before, key=lambda point: abs(past.cost(point) - low))
    if now < low * past.failing_ratio(best):
        return None
    # The last result that was still near the low level, so that small rises cannot add up unseen.
    good = [point for point in before if past.cost(point) <= math.sqrt(low * now)][-1]
    alike = [point for point in before if point.fingerprint == good.fingerprint]
    return good, median(map(past.cost, alike))
