"""Runs, and the verdict on a whole one."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from farm.records.devices import DeviceInfo
from farm.records.incidents import Incident
from farm.records.results import Result

# Only `nightly` and `import` runs feed series.
RunKind = Literal["nightly", "check", "noise", "confirm", "bisect", "diff", "replay", "import"]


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

    @property
    def verdict(self) -> tuple[int, str]:
        """The exit code, and the reason for it in a sentence."""
        tried = [result for result in self.heads if not result.skipped]
        counted = [result for result in tried if not result.advisory]
        if failing := sum(result.fails for result in tried):
            return 1, f"Findings in {_cases(failing)} of {len(tried)}."
        if incidents := sum(incident.state == "open" for incident in self.incidents):
            return 1, f"Open incidents: {incidents}. Mend or accept them."
        if self.run.strict and (doubtful := sum(map(_doubtful, counted))):
            return 1, f"Strict: fallback, unsupported or inconclusive in {_cases(doubtful)}."
        if missing := sum(result.status == "not-run" for result in counted):
            return 3, f"No verdict: {_cases(missing)} of {len(tried)} did not run."
        if self.run.kind in ("check", "noise") and (unsure := sum(r.undecided for r in counted)):
            return 3, f"No verdict: the speed of {_cases(unsure)} is inconclusive."
        if tried and not any(result.status == "ok" for result in tried):
            return 3, "No verdict: no case ran where it was asked to."
        return 0, "Nothing to act on." if tried else "No case changed."

    @property
    def exit_code(self) -> int:
        return self.verdict[0]


def _doubtful(result: Result) -> bool:
    unjudged = result.accuracy is not None and result.accuracy.verdict == "inconclusive"
    excused = result.excuse and result.tolerated
    return not excused and (unjudged or result.status in ("fallback", "unsupported"))


def _cases(count: int) -> str:
    return f"{count} case" if count == 1 else f"{count} cases"
