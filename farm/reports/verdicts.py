"""A case's verdict in a word, and a change of speed with its interval."""

from farm.records.gate import Speed
from farm.records.results import Result
from farm.reports import units

WORST_FIRST = (
    *("crashed", "timeout", "mismatch", "regressed", "slower"),
    *("not-run", "inconclusive", "unsupported", "fallback"),
    *("faster", "not slower", "same", "ok", "skipped"),
)


def word(result: Result) -> str:
    """The worst thing that is true of the case, excused or not."""
    if result.skipped:
        return "skipped"
    true = {result.status, *result.findings, "regressed" if result.regressions else ""}
    if result.speed:
        true.add("not slower" if result.speed.is_unproven_gain else result.speed.verdict)
    return next(word for word in WORST_FIRST if word in true)


def change(speed: Speed | None) -> str:
    if speed is None or speed.change_percent is None:
        return ""
    estimate = units.change(speed.change_percent)
    if speed.low_percent is None:
        return estimate
    return f"{estimate} ({units.change(speed.low_percent)} to {units.change(speed.high_percent)})"
