"""The words by which a report names devices and says how a case went."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from farm.records.devices import DeviceInfo
from farm.records.results import Result
from farm.reports import verdicts, wording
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
    "unsupported": "quiet",
    "inconclusive": "unsure",
    "unverified": "unsure",
    "match": "good",
    "skipped": "quiet",
}
SEVERITY = {state: place for place, state in enumerate(TONES)}


@dataclass(frozen=True)
class DeviceLabel:
    name: str  # unique in its report
    info: DeviceInfo

    @property
    def traits(self) -> str:
        android = self.info.android and f"Android {self.info.android}"
        return " · ".join(filter(None, (self.info.model, self.info.chip, android)))


def states(result: Result) -> list[str]:
    """Those of TONES that apply, worst first. There is always one."""
    if result.skipped:
        return ["skipped"]
    found = [] if result.status == "ok" else [str(result.status)]
    if result.accuracy and (result.status == "ok" or result.accuracy.verdict == "mismatch"):
        found.append(result.accuracy.verdict)
    elif result.status == "ok":
        found.append("unverified")
    found += (verdicts.of_finding(finding).replace(" ", "-") for finding in result.findings)
    if result.undecided or (result.speed and result.speed.verdict == "inconclusive"):
        found.append("speed-unclear")
    return sorted(set(found), key=SEVERITY.__getitem__)


def gist(result: Result) -> str:
    """Its summary, with a wrong output's effect and cause before the figures, which may be cut."""
    task = result.accuracy.task if result.accuracy and result.has("mismatch") else None
    first = [part.message for part in (task, result.explanation) if part and part.message]
    rest = wording.summary(result)
    for sentence in first:
        rest = rest.replace(sentence, "", 1)
    return " ".join([*first, *rest.split()])


def severity(result: Result) -> tuple[bool, int]:
    """Sorts the worst first, and excused findings after those that fail the run."""
    return not result.fails, SEVERITY[states(result)[0]]


def devices(infos: Mapping[str, DeviceInfo]) -> dict[str, DeviceLabel]:
    """By id. Serials collide, so one that does is followed by its device's id."""
    imported = {key for key in infos if key.startswith(IMPORTED)}
    uses = Counter(info.serial for key, info in infos.items() if key not in imported)

    def name(key: str, serial: str) -> str:
        if key in imported:
            return f"{serial} (imported)" if uses[serial] else serial
        return serial if uses[serial] == 1 else f"{serial} ({key})"

    return {key: DeviceLabel(name(key, info.serial), info) for key, info in infos.items()}
