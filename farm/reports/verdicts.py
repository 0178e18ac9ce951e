"""A case's verdict in a word, and a change of speed with its interval."""

from farm.records.comparisons import Speed
from farm.records.findings import Finding
from farm.records.results import Result
from farm.records.runs import Outcome
from farm.reports import units

WORST_FIRST = (
    *("crashed", "timeout", "mismatch", "over budget", "regressed", "slower"),
    *("not-run", "inconclusive", "unsupported", "fallback", "undisclosed"),
    *("faster", "not slower", "same", "ok", "skipped"),
)


def of_finding(finding: Finding) -> str:
    """The word for a finding. Most kinds that come from a baseline are simply `regressed`."""
    return finding.kind if finding.kind in WORST_FIRST else "regressed"


def word(result: Result) -> str:
    """The worst thing that is true of the case, excused or not."""
    if result.skipped:
        return "skipped"
    true = {result.status, *map(of_finding, result.findings)}
    if result.undecided:
        true.add("inconclusive")
    if result.speed and not result.assessment.candidacy:
        true.add("not slower" if result.speed.is_unproven_gain else result.speed.verdict)
    return next(word for word in WORST_FIRST if word in true)


def worst_first(outcome: Outcome) -> list[Result]:
    """A run's cases: those that fail it, then the others, and last the excused and skipped ones."""

    def place(result: Result) -> tuple[bool, bool, int, float]:
        change = result.speed.change_percent if result.speed else None
        return (
            not outcome.is_failed_by(result),
            result.excused or result.skipped,
            WORST_FIRST.index(word(result)),
            -(change or 0),
        )

    return sorted(outcome.heads, key=place)


def change(speed: Speed | None) -> str:
    if speed is None or speed.change_percent is None:
        return ""
    estimate = units.change(speed.change_percent)
    if speed.low_percent is None:
        return estimate
    return f"{estimate} ({units.change(speed.low_percent)} to {units.change(speed.high_percent)})"
