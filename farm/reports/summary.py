"""The first screen: the verdict, what broke and what did not run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace

from farm.records.cases import CaseKey
from farm.records.incidents import Change, Incident
from farm.records.results import Result
from farm.records.runs import Outcome
from farm.reports import labels, wording

Groups = list[list[Result]]

# The state in which each kind of change leaves its case.
_FINDINGS = {
    "latency": "slower",
    "mismatch": "mismatch",
    "crash": "crashed",
}
_REMARKS = ("speed-unclear", "fallback", "undisclosed", "unsupported", "inconclusive")


@dataclass(frozen=True)
class Verdict:
    tone: str
    headline: str
    reason: str

    @property
    def severity(self) -> int:
        """A number that sorts the worst verdict first."""
        return ("bad", "warn", "good", "quiet").index(self.tone)


@dataclass(frozen=True)
class Summary:
    """Each list of groups is worst first. The results of one group tell the same story."""

    counts: dict[str, int]
    excused_states: set[str]  # every case in one of these has an excuse for it
    results: dict[CaseKey, Result]
    new: list[Incident]
    known: list[Incident]
    settled: list[Incident]  # accepted, or closed by this run
    accepted_since: list[int]  # the incidents that failed this run, and were accepted after it
    findings: Groups  # those that no incident tells of
    slower: list[Result]  # than their base, with no other finding
    excused: Groups
    not_run: Groups
    remarks: Groups  # fallbacks, refusals, what could not be judged, and notes

    def shows(self, change: Change) -> bool:
        """Whether its case has that failure in this run."""
        states = labels.states(self.results[change.key]) if change.key in self.results else []
        return _state_of(change) in states or (change.kind == "crash" and "timeout" in states)


def verdict(outcome: Outcome) -> Verdict:
    if outcome.run.kind == "import":
        return Verdict("quiet", "Imported", "These results were measured elsewhere.")
    if outcome.run.kind in ("confirm", "bisect"):
        reason = "These are the measurements behind a confirmation or a bisection."
        return Verdict("quiet", "Evidence", reason)
    code, reason = outcome.judgement
    if code == 1:
        return Verdict("bad", "Failed", reason)
    if code:
        return Verdict("warn", "No verdict", reason[:1].upper() + reason[1:])
    if outcome.run.finished_at is None:
        return Verdict("warn", "Not finished", "No finding so far.")
    return Verdict("good", "Passed", reason)


def counts(outcome: Outcome) -> dict[str, int]:
    """The number of cases in each state that occurs, worst first."""
    found = Counter(state for head in outcome.heads for state in labels.states(head))
    return {state: found[state] for state in labels.TONES if found[state]}


def summarise(outcome: Outcome) -> Summary:
    heads = sorted(outcome.heads, key=labels.severity)
    tried = [head for head in heads if not head.skipped]
    incidents = [_worst_first(incident) for incident in outcome.incidents]
    unresolved = [incident for incident in incidents if incident.state == "open"]
    tellers = {
        (change.key, _state_of(change)): incident
        for incident in outcome.incidents
        if incident.state != "closed"
        for change in incident.changes
    }
    failing = [(head, tellers.get((head.key, _worst(head)))) for head in tried if head.fails]
    untold = [head for head, teller in failing if not teller]
    slower = []
    if any(result.side == "base" for result in outcome.results):
        slower = [head for head in untold if _is_only_slower(head)]
        untold = [head for head in untold if not _is_only_slower(head)]
    noted = outcome.run.kind in ("nightly", "experiment")
    remarks = [
        head
        for head in tried
        if not head.findings
        and (_worst(head) in _REMARKS or (noted and (head.notes or head.assessment.notes)))
    ]
    return Summary(
        counts=counts(outcome),
        excused_states=_excused_states(tried),
        results={head.key: head for head in heads},
        new=[incident for incident in unresolved if incident.opened_run == outcome.run.id],
        known=[incident for incident in unresolved if incident.opened_run != outcome.run.id],
        settled=[incident for incident in incidents if incident.state != "open"],
        accepted_since=sorted({one.id for _, one in failing if one and one.state == "accepted"}),
        findings=_grouped(untold, _story),
        slower=sorted(slower, key=lambda head: -((head.speed and head.speed.change_percent) or 0)),
        excused=_grouped((head for head in tried if head.findings and head.excused), _story),
        not_run=_grouped((head for head in tried if head.status == "not-run"), _cause),
        remarks=_grouped(remarks, _remark),
    )


def _excused_states(heads: Iterable[Result]) -> set[str]:
    excused: set[str] = set()
    others: set[str] = set()
    for head in (head for head in heads if head.findings):
        own = labels.excused_states(head)
        excused |= own
        others |= set(labels.states(head)) - own
    return excused - others


def _worst_first(incident: Incident) -> Incident:
    def rank(change: Change) -> tuple[bool, int, float]:
        place = labels.SEVERITY[_state_of(change)]
        return not change.confirmed, place, -(change.change_percent or 0)

    return replace(incident, changes=tuple(sorted(incident.changes, key=rank)))


def _state_of(change: Change) -> str:
    return _FINDINGS.get(change.kind, "regressed")


def _is_only_slower(result: Result) -> bool:
    return [finding.kind for finding in result.findings] == ["slower"]


def _worst(result: Result) -> str:
    return labels.states(result)[0]


def _story(result: Result) -> Hashable:
    return result.key.title, result.key.delegate, _worst(result)


def _cause(result: Result) -> Hashable:
    return result.not_run


def _remark(result: Result) -> Hashable:
    return result.key.delegate, _worst(result), wording.summary(result)


def _grouped(results: Iterable[Result], key: Callable[[Result], Hashable]) -> Groups:
    groups = defaultdict(list)
    for result in results:
        groups[key(result)].append(result)
    return list(groups.values())
