"""A night is finite: what goes first, and how long it will take."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from statistics import median

from farm.records.cases import Case, CaseKey
from farm.records.launches import Sizing
from farm.store.latest import Latest

_NEVER = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class CaseDuration:
    key: CaseKey
    duration_s: float
    from_history: bool


def stalest_first(cases: Sequence[Case], latest: Mapping[CaseKey, Latest]) -> list[Case]:
    """Cases with an unconfirmed suspicion come first, then those measured longest ago."""

    def turn(case: Case) -> tuple[bool, datetime]:
        last = latest.get(case.key)
        return (not last.unconfirmed, last.measured_at) if last else (True, _NEVER)

    return sorted(cases, key=turn)


def estimates(
    cases: Sequence[Case], latest: Mapping[CaseKey, Latest], sizing: Sizing
) -> list[CaseDuration]:
    """A case's last duration; for a new one, that of its model elsewhere, or else the sizing's."""
    known = {key: last.duration_s for key, last in latest.items() if last.duration_s}
    by_model = defaultdict(list)
    for key, duration_s in known.items():
        by_model[key.model, key.usage].append(duration_s)
    guesses = {alike: median(durations) for alike, durations in by_model.items()}

    def guess(case: Case) -> float:
        key, own = case.key, replace(sizing, launches=case.model.launches or sizing.launches)
        nominal_s = own.launches_for(key.usage) * (sizing.planned_s(key.usage) + sizing.warmup_s)
        return guesses.get((key.model, key.usage), nominal_s)

    return [
        CaseDuration(case.key, known.get(case.key) or guess(case), case.key in known)
        for case in cases
        if not case.problem
    ]


def total_s(estimates: Sequence[CaseDuration]) -> float:
    """Devices work in parallel, so the busiest one's time."""
    by_device: defaultdict[str, float] = defaultdict(float)
    for estimate in estimates:
        by_device[estimate.key.device] += estimate.duration_s
    return max(by_device.values(), default=0.0)
