"""Runs, and the verdict on a whole one."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from farm.records.devices import DeviceInfo
from farm.records.incidents import Incident
from farm.records.results import Result

# Only `nightly` and `import` runs feed series. An `experiment` is `farm run --no-history`.
RunKind = Literal[
    "nightly",
    "experiment",
    "check",
    "compare",
    "noise",
    "confirm",
    "bisect",
    "diff",
    "replay",
    "import",
]


@dataclass(frozen=True)
class Run:
    kind: RunKind
    suite: str
    started_at: datetime
    id: int = 0  # the store's; 0 before it is stored
    finished_at: datetime | None = None
    commit: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    strict: bool = False
    notes: tuple[str, ...] = ()  # about the whole run, such as models added or removed


@dataclass(frozen=True)
class Outcome:
    """A run with all that is needed to judge and show it."""

    run: Run
    results: tuple[Result, ...]
    devices: dict[str, DeviceInfo]  # by id
    incidents: tuple[Incident, ...] = ()  # those that touch its cases

    @property
    def heads(self) -> tuple[Result, ...]:
        return tuple(result for result in self.results if result.side == "head")

    def is_failed_by(self, result: Result) -> bool:
        """Whether this case alone would fail the run."""
        counted = not (result.skipped or result.assessment.advisory)
        return result.fails or (self.run.strict and counted and _fails_strictly(result))

    @property
    def verdict(self) -> tuple[int, str]:
        """The exit code, and the reason for it in a sentence."""
        code, reason = self.judgement
        return code, f"No verdict: {reason}" if code == 3 else reason

    @property
    def judgement(self) -> tuple[int, str]:
        """The same as `verdict`, for a place where a headline says that there is no verdict."""
        tried = [result for result in self.heads if not result.skipped]
        counted = [result for result in tried if not result.assessment.advisory]
        if self.run.kind == "compare":
            return _recommendation(tried)
        if failing := sum(result.fails for result in tried):
            return 1, f"Findings in {_cases(failing)} of {len(tried)}."
        if incidents := sum(incident.state == "open" for incident in self.incidents):
            return 1, f"Open incidents: {incidents}. Mend or accept them."
        if self.run.strict and (doubtful := sum(map(_fails_strictly, counted))):
            return 1, f"Strict: fallback, unsupported or inconclusive in {_cases(doubtful)}."
        if missing := sum(result.status == "not-run" for result in counted):
            return 3, f"{_cases(missing)} of {len(tried)} did not run."
        if unsure := [result.assessment.doubts[0] for result in counted if result.undecided]:
            reason = _DOUBTS[unsure[0].kind] if len(set(unsure)) == 1 else _DOUBTS["unclear"]
            return 3, f"{reason} in {_cases(len(unsure))}."
        if tried and not any(result.status == "ok" for result in tried):
            return 3, "no case ran where it was asked to."
        return 0, "Nothing to act on." if tried else "No case changed."

    @property
    def exit_code(self) -> int:
        return self.verdict[0]


_DOUBTS = {
    "unclear": "a comparison is inconclusive",
    "unconfirmed": "a suspected regression is not confirmed yet",
    "unmeasured": "a metric that has a limit was not measured",
    "outputs": "the outputs cannot be compared",
}


def _recommendation(results: list[Result]) -> tuple[int, str]:
    """A comparison succeeds if it recommends a candidate wherever there is a choice."""
    if missing := sum(result.status == "not-run" for result in results):
        return 3, f"{_cases(missing)} of {len(results)} did not run."
    found = [(one.key, one.assessment.candidacy) for one in results if one.assessment.candidacy]
    winners = {one.choice: key for key, one in found if one.recommended}
    if rest := [one for _, one in found if one.choice not in winners]:
        places = len({one.choice for one in rest})
        where = f" on {places} of {places + len(winners)} devices or jobs" if winners else ""
        if all(any(objection.is_final for objection in one.objections) for one in rest):
            return 1, f"No candidate can be recommended{where}."
        return 3, f"no candidate is known to be good enough{where}."
    names = dict.fromkeys(f"{key.model} on {key.delegate}" for key in winners.values())
    return 0, f"Recommended: {'; '.join(names)}."


def _fails_strictly(result: Result) -> bool:
    unjudged = result.accuracy is not None and result.accuracy.verdict == "inconclusive"
    amiss = unjudged or result.status in ("fallback", "undisclosed", "unsupported")
    return amiss and not result.assessment.tolerated


def _cases(count: int) -> str:
    return f"{count} case" if count == 1 else f"{count} cases"
