"""Which of tonight's results are worth measuring again.

Where the files changed, an A/B can tell for sure, so a small rise is enough for a suspicion. Where
they did not, history is the only witness, and it must be far beyond the series' noise.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from statistics import median

from farm.records.cases import CaseKey
from farm.records.incidents import ChangeKind, Tracked
from farm.records.series import LOST_SHARE, Point

WINDOW = 40  # the earlier results that a review looks at
MIN_BASELINE = 3  # with fewer, only new files or a system update can raise a suspicion
FAILURES: tuple[ChangeKind, ...] = ("crash", "mismatch", "non-finite", "delegation")

_LEVEL_RESULTS = 10
_RETRIES = 6  # nights for which new files stay under suspicion, unless an A/B clears them
# A few quiet nights do not show that a device is quiet: its noise is estimated as if there had been
# so many more, with this noise. A shared machine's neighbours come and go.
_PRIOR_NIGHTS = 2
_PRIOR_NOISE = 0.04
_PRIOR_NOISE_SHARED = 0.14
# In standard deviations of a night. A farm has some 300,000 case-nights a month, and measuring
# again cannot undo a whole night's bad luck, so a lone case must be far out.
_ALONE = 6.0
_AFTER_UPDATE = 3.5
_MOST_CASES = 3.0  # the median over a delegate's cases on a phone
_AMONG_MANY = 2.0
_MANY = 3
_STILL_SLOW = 0.75  # of the bound: single launches scatter more than a night's median


@dataclass(frozen=True)
class UsualLevel:
    """What a device usually makes of a case's files."""

    level_ms: float
    noise: float  # of the logarithm of one more night

    def distance(self, latency_ms: float) -> float:
        return math.log(latency_ms / self.level_ms) / self.noise

    def at_ms(self, distance: float) -> float:
        return self.level_ms * math.exp(distance * self.noise)


@dataclass(frozen=True)
class CaseHistory:
    """A case tonight, with its past."""

    key: CaseKey
    earlier: Sequence[Point]  # oldest first
    tonight: Point
    tracked: Sequence[Tracked] = ()
    shared: bool = False  # the device is a host or a stand-in, which does other work too

    def open(self, kind: ChangeKind) -> list[Tracked]:
        return [one for one in self.tracked if one.change.kind == kind and not one.accepted]

    def supersedes(self, known: Tracked) -> bool:
        """Whether tonight's new files are held to ones that were accepted on the slow device."""
        accepted = (one for one in self.tracked if one.accepted and one.change.kind == "latency")
        later = any(one.bad.measured_at > known.change.date for one in accepted)
        return later and known.cause == "device" and self.tonight.recipe != known.bad.recipe

    def since_accepted(self, kind: ChangeKind) -> list[Point]:
        """The measured results, from the one that the last acceptance made the baseline."""
        measured = [point for point in self.earlier if point.recipe]
        accepted = [one.bad for one in self.tracked if one.change.kind == kind and one.accepted]
        if kind == "latency" and not self.tonight.non_finite:
            accepted = [point for point in accepted if not point.non_finite]
        if not accepted:
            return measured
        start = max(accepted, key=lambda point: point.measured_at)
        return [start, *(point for point in measured if point.measured_at > start.measured_at)]

    @cached_property
    def trusted(self) -> list[Point]:
        """The results whose latency is a baseline: none that is slower, or still in doubt."""
        points = self.since_accepted("latency")
        accepted = {one.bad.result_id for one in self.tracked if one.accepted}
        doubted = {p.result_id for p in points[-_RETRIES:] if p.speed == "inconclusive"}
        return [
            point
            for point in points
            if timed(point)
            and (self.tonight.non_finite or not point.non_finite)
            and (
                point.result_id in accepted
                or (point.speed != "slower" and point.result_id not in doubted)
            )
        ]

    def baseline(self, good: Point) -> UsualLevel | None:
        """For the files of `good`. None if history is too short to tell."""
        alike = [point for point in self.trusted if point.method == self.tonight.method]
        by_files = defaultdict(list)
        for point in alike:
            by_files[point.recipe].append(math.log(_ms(point)))
        own = by_files.get(good.recipe)
        if not own or (len(alike) < MIN_BASELINE and alike[-1].build == self.tonight.build):
            return None
        # Files that are new have too few results of their own, and borrow those of earlier ones.
        logs = own if len(own) >= MIN_BASELINE else [math.log(_ms(point)) for point in alike]
        logs = logs[-_LEVEL_RESULTS:]
        level = max(median(logs), median(own[-_LEVEL_RESULTS:]))
        repeated = len(alike) - len(by_files) >= _LEVEL_RESULTS
        groups = list(by_files.values()) if repeated else [logs]
        squares = sum(sum(x * x for x in group) - sum(group) ** 2 / len(group) for group in groups)
        freedom = sum(len(group) - 1 for group in groups)
        prior = _PRIOR_NOISE_SHARED if self.shared else _PRIOR_NOISE
        variance = (squares + _PRIOR_NIGHTS * prior**2) / (freedom + _PRIOR_NIGHTS)
        return UsualLevel(math.exp(level), math.sqrt(variance * (1 + 1 / len(logs))))

    @cached_property
    def distance(self) -> float | None:
        """How far above its baseline tonight is, if its files have one."""
        usual = self.baseline(self.tonight) if timed(self.tonight) else None
        return usual.distance(_ms(self.tonight)) if usual else None

    def last_good(self, kind: ChangeKind) -> Point | None:
        """The result that a failure is a change from."""
        if known := self.open(kind):
            return known[0].good
        # Not simply the latest result: its run may have ended before anyone looked at it.
        if kind == "delegation":
            points = [point for point in self.since_accepted(kind) if point.status == "ok"]
            points = [point for point in points if point.reviewed] or points[:1]
        elif kind == "non-finite":
            points = [point for point in self.earlier if point.non_finite is False]
        else:
            points = [p for p in self.earlier if p.recipe and shows(kind, p, None) is False]
        return points[-1] if points else None


@dataclass(frozen=True)
class Suspicion:
    history: CaseHistory
    kind: ChangeKind
    good: Point | None  # None for a failure of a case that never worked
    before_ms: float = 0  # of a latency, as are the next two
    usual_ms: float = 0  # of the old files on this device
    slow_ms: float = math.inf  # where the old files take longer, the device is slower
    precaution: bool = False  # nothing points to it, so only its confirmation is worth telling

    @property
    def ratio(self) -> float:
        return _ms(self.history.tonight) / self.before_ms if self.kind == "latency" else math.inf


def timed(point: Point) -> bool:
    return point.sound and bool(point.latency_ms)


def shows(kind: ChangeKind, point: Point, good: Point | None) -> bool | None:
    """Whether a result has a failure of this kind. None if it cannot tell."""
    crashed = point.status in ("crashed", "timeout")
    if kind == "crash":
        return crashed or (None if point.status == "unsupported" and good else False)
    if kind == "mismatch":
        return None if point.accuracy is None else point.accuracy == "mismatch"
    if kind == "non-finite":
        return point.non_finite if good else None  # from the start, it is only inconclusive
    if crashed or good is None:
        return None
    if point.status != "ok":
        return True
    return point.share is not None and (good.share or 0) - point.share >= LOST_SHARE


def is_nearer_to_slow(known: Tracked, tonight: Point) -> bool:
    """Than to the level before the slowdown."""
    assert known.change.before and known.change.after
    return _ms(tonight) > known.scale * math.sqrt(known.change.before * known.change.after)


def still_slow(known: Tracked, tonight: Point) -> bool | None:
    """Whether a known slowdown is still there. None if only measuring again can tell."""
    assert known.good
    if known.cause != "device" and tonight.recipe == known.good.recipe:
        return False
    if tonight.recipe != known.bad.recipe:
        return None
    if is_nearer_to_slow(known, tonight):
        return True if known.change.confirmed else None
    return False if known.cause == "device" else None


def suspicions(histories: Sequence[CaseHistory], threshold_percent: float) -> list[Suspicion]:
    """Of one device's cases; those that are new first, and the worst of them first."""
    floor = 1 + threshold_percent / 100
    slowed = _slowed_delegates(histories)
    found: list[Suspicion] = []
    for history in histories:
        if history.tonight.excused:
            continue
        found += _failures(history)
        if timed(history.tonight):
            bound = _AMONG_MANY if history.key.delegate in slowed else _ALONE
            found += _slowdown(history, floor, bound)
    return sorted(found, key=lambda one: (bool(one.history.open(one.kind)), -one.ratio))


def _slowed_delegates(histories: Sequence[CaseHistory]) -> set[str]:
    """Those with which most of a phone's cases are slower, though their files are the same."""
    distances = defaultdict(list)
    for history in histories:
        if not history.shared and history.distance is not None:
            distances[history.key.delegate].append(history.distance)
    return {
        delegate
        for delegate, found in distances.items()
        if len(found) >= _MANY and median(found) >= _MOST_CASES
    }


def _failures(history: CaseHistory) -> Iterator[Suspicion]:
    known = {one.change.kind for one in history.tracked if one.change.kind != "delegation"}
    for kind in FAILURES:
        if kind in known or history.open(kind):
            continue
        if kind in ("non-finite", "delegation") or shows(kind, history.tonight, None):
            good = history.last_good(kind)
            if shows(kind, history.tonight, good):
                yield Suspicion(history, kind, good)


def _slowdown(history: CaseHistory, floor: float, bound: float) -> Iterator[Suspicion]:
    tonight = history.tonight
    if known := [one for one in history.open("latency") if not history.supersedes(one)]:
        good, before_ms = known[0].good, known[0].change.before
        if good and before_ms and still_slow(known[0], tonight) is None:
            bound = _AMONG_MANY if known[0].cause == "device" else _ALONE
            yield _suspicion(history, good, before_ms, floor, bound)
    elif rise := _rise_with_new_files(history, floor):
        yield _suspicion(history, *rise, floor, _ALONE)
    elif history.shared and history.trusted and history.trusted[-1].recipe != tonight.recipe:
        # A busy neighbour on the earlier night can hide even a doubling, which an A/B cannot miss.
        good = history.trusted[-1]
        yield Suspicion(history, "latency", good, _ms(good), precaution=True)
    elif history.distance is not None:
        good = [p for p in history.trusted if p.recipe == tonight.recipe][-1]
        if good.build != tonight.build and not history.shared:
            bound = min(bound, _AFTER_UPDATE)
        if history.distance >= bound and (usual := history.baseline(good)):
            suspicion = _suspicion(history, good, usual.level_ms, floor, bound)
            if suspicion.ratio >= floor:
                yield suspicion


def _suspicion(
    history: CaseHistory, good: Point, before_ms: float, floor: float, bound: float
) -> Suspicion:
    usual = history.baseline(good)
    if usual is None:
        return Suspicion(history, "latency", good, before_ms)
    # The old files are measured only once, so for them nothing is taken off the bound.
    bound *= _STILL_SLOW if good.recipe == history.tonight.recipe else 1
    slow_ms = max(usual.at_ms(bound), usual.level_ms * math.sqrt(floor))
    return Suspicion(history, "latency", good, before_ms, usual.level_ms, slow_ms)


def _rise_with_new_files(history: CaseHistory, floor: float) -> tuple[Point, float] | None:
    """The last good result and the level before, if the files are new and seem slower."""
    tonight, trusted = history.tonight, history.trusted
    since = list(takewhile(lambda point: point.recipe == tonight.recipe, reversed(trusted)))
    before = trusted[: len(trusted) - len(since)][-_LEVEL_RESULTS:]
    if not before or len(since) >= _RETRIES or any(point.speed for point in since):
        return None
    now_ms = median(_ms(point) for point in (*since, tonight))
    last_files_ms = median(_ms(point) for point in before if point.recipe == before[-1].recipe)
    # Noise only ever adds time, so the lower quartile is what slow nights hide least.
    low_ms = min(sorted(map(_ms, before))[len(before) // 4], last_files_ms)
    if now_ms < low_ms * floor:
        return None
    # Not simply the latest, or small slowdowns could add up unseen.
    fast = [point for point in before if _ms(point) <= math.sqrt(low_ms * now_ms)]
    return fast[-1], median(_ms(point) for point in before if point.recipe == fast[-1].recipe)


def _ms(point: Point) -> float:
    assert point.latency_ms
    return point.latency_ms
