"""The words by which a report names devices and says how a case went."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from farm.records.cases import CaseKey
from farm.records.devices import DeviceInfo
from farm.records.results import Result
from farm.records.runs import Run
from farm.reports import verdicts
from farm.store.series import IMPORTED

# Every state that a case can be in, worst first, with its tone.
TONES = {
    "crashed": "bad",
    "timeout": "bad",
    "mismatch": "bad",
    "over-budget": "bad",
    "slower": "bad",
    "regressed": "bad",
    "not-run": "warn",
    "speed-unclear": "unsure",
    "fallback": "warn",
    "undisclosed": "unsure",
    "unsupported": "quiet",
    "inconclusive": "unsure",
    "unverified": "unsure",
    "match": "good",
    "skipped": "quiet",
}
SEVERITY = {state: place for place, state in enumerate(TONES)}
# A search for one of these finds the rows in that state, and not those whose sentences have it.
SEARCHED_STATES = (
    *TONES,
    *("faster", "same", "not-slower", "fails", "excused", "new", "old", "mended"),
    *("passed", "failed", "no-verdict", "lost-cases", "failing", "hot", "noisy", "fine"),
)
_KINDS = {
    "experiment": "Experiment",
    "check": "Check",
    "noise": "Noise check",
    "compare": "Comparison",
    "confirm": "Confirmation",
    "bisect": "Bisection",
    "diff": "Diff",
    "import": "Import",
    "replay": "Replay",
}


@dataclass(frozen=True)
class DeviceLabel:
    name: str  # unique in its report
    info: DeviceInfo

    @property
    def traits(self) -> str:
        android = self.info.android and f"Android {self.info.android}"
        return " · ".join(filter(None, (self.info.model, self.info.chip, android)))


def states(result: Result) -> list[str]:
    """The states of TONES that apply to a case, worst first. There is always one."""
    if result.skipped:
        return ["skipped"]
    found_nothing = not (
        result.assessment.findings or result.assessment.comparisons or result.undecided
    )
    if found_nothing and result.status == "ok" and result.accuracy:  # nearly all cases, so be quick
        return [result.accuracy.verdict]
    found = [] if result.status == "ok" else [str(result.status)]
    if result.accuracy and (result.status == "ok" or result.accuracy.verdict == "mismatch"):
        found.append(result.accuracy.verdict)
    elif result.status == "ok":
        found.append("unverified")
    found += (verdicts.of_finding(finding).replace(" ", "-") for finding in result.findings)
    # A comparison goes by the candidates' times, so it needs no verdict on their differences.
    speed = None if result.assessment.candidacy else result.speed
    if result.undecided or (speed and speed.verdict == "inconclusive"):
        found.append("speed-unclear")
    return sorted(set(found), key=SEVERITY.__getitem__)


def excused_states(result: Result) -> set[str]:
    """Those of its states that fail nothing, because each finding behind them has an excuse."""
    excused: set[str] = set()
    failing: set[str] = set()
    for finding in result.findings:
        state = verdicts.of_finding(finding).replace(" ", "-")
        (excused if finding.excuse else failing).add(state)
    return excused - failing


def detail(key: CaseKey) -> str:
    """What tells a case from the same model's others on one delegate and device; often nothing."""
    named = replace(key, model="").title.strip()
    return " ".join(filter(None, (named, key.conditions, key.scope and f"of {key.scope}")))


def run_name(run: Run) -> str:
    return f"{_KINDS.get(run.kind, 'Run')} {run.id}"


def severity(result: Result) -> tuple[bool, int]:
    """Sorts the worst first, and excused findings after those that fail the run."""
    return not result.fails, SEVERITY[states(result)[0]]


def devices(infos: Mapping[str, DeviceInfo]) -> dict[str, DeviceLabel]:
    """A label for each device id. A serial that several devices have is followed by the id."""
    imported = {key for key in infos if key.startswith(IMPORTED)}
    uses = Counter(info.serial for key, info in infos.items() if key not in imported)

    def name(key: str, serial: str) -> str:
        if key in imported:
            return f"{serial} (imported)" if uses[serial] else serial
        return serial if uses[serial] == 1 else f"{serial} ({key})"

    return {key: DeviceLabel(name(key, info.serial), info) for key, info in infos.items()}
