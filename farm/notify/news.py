"""What a night has to tell: troubles that hold, and troubles that have ended."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass

from farm.records.cases import CaseKey
from farm.records.devices import DeviceInfo
from farm.records.incidents import Incident
from farm.records.metrics import METRICS
from farm.records.results import Result
from farm.records.runs import Outcome
from farm.reports import units, wording

_LITTLE = 0.5  # A night is news if fewer than this share of its cases ran.
_MOST_PHONES = 8


@dataclass(frozen=True)
class News:
    """The state of one subject tonight. It is told only when that state is new to a recipient."""

    subject: str
    trouble: bool
    text: str
    devices: tuple[str, ...] = ()  # by id


def of_night(outcome: Outcome, own: Sequence[Result], incidents: Sequence[Incident]) -> list[News]:
    """The news for someone who owns these results and incidents."""
    of_cases = (news for find in (_budgets, _delegates, _coverage) for news in find(outcome, own))
    return [*map(_incident, incidents), *of_cases]


def message(outcome: Outcome, news: Sequence[News], link: str, most: int = 20) -> tuple[str, str]:
    """A message's title and body."""
    run, (_, verdict) = outcome.run, outcome.verdict
    lines = [one.text for one in sorted(news, key=lambda one: not one.trouble)]
    if len(lines) > most:
        lines[most:] = [f"And {len(lines) - most} more; see the report."]
    ids = dict.fromkeys(device for one in news for device in one.devices)
    phones = [_phone(outcome.devices.get(device), device) for device in ids]
    more = f" and {len(phones) - _MOST_PHONES} more" if phones[_MOST_PHONES:] else ""
    facts = {
        "Verdict": verdict,
        "Commit": run.commit,
        "Phones": ", ".join(phones[:_MOST_PHONES]) + more,
        "Report": link,
    }
    lines += (f"{label}: {value}" for label, value in facts.items() if value)
    state = "needs attention" if any(one.trouble for one in news) else "has recovered"
    return f"farm: {run.suite} {state} in run {run.id}", "\n".join(lines)


def _incident(incident: Incident) -> News:
    devices = tuple(dict.fromkeys(change.key.device for change in incident.changes))
    subject = f"incident {incident.id}"
    if incident.state == "closed":
        text = f"Recovered: incident {incident.id} is closed ({incident.title})."
        return News(subject, False, text, devices)
    commit = next(filter(None, (change.commit for change in incident.changes)), None)
    since = f" First seen at commit {commit}." if commit else ""
    text = f"Incident {incident.id}: {incident.title}. Cause: {incident.cause}.{since}"
    return News(subject, True, text, devices)


def _budgets(outcome: Outcome, own: Sequence[Result]) -> Iterator[News]:
    for result in own:
        broken = {
            (one.metric, one.limit): one for one in result.findings if one.kind == "over budget"
        }
        case = _case(result.key, outcome.devices)
        for budget in result.assessment.budgets:
            if budget.kept is None:
                continue
            subject = f"budget {budget.metric} {budget.bound} {astuple(result.key)}"
            # Of several limits on one metric, a broken one speaks for all.
            finding = next(
                (one for (name, _), one in broken.items() if name == budget.metric), None
            )
            metric = METRICS[budget.metric]
            value = units.figure(metric, result.value(metric.name))
            text = (
                f"Recovered: {case} is within its budget again, with a {metric.label} of {value}."
            )
            if finding:
                text = f"{case}: {wording.finding(finding, result)}"
            yield News(subject, finding is not None, text, (result.key.device,))


def _delegates(outcome: Outcome, own: Sequence[Result]) -> Iterator[News]:
    """Whether each delegate keeps the quality that another has on the same samples."""
    for result in own:
        if not (against := result.scoring and result.scoring.against):
            continue
        lost = [one for one in result.findings if one.kind == "lost quality" and not one.excuse]
        case = _case(result.key, outcome.devices)
        text = f"Recovered: {case} no longer fails against the score of {against.delegate}."
        if lost:
            text = f"{case}: {wording.finding(lost[0], result)}"
        yield News(f"quality {astuple(result.key)}", bool(lost), text, (result.key.device,))


def _coverage(outcome: Outcome, own: Sequence[Result]) -> Iterator[News]:
    """Whether most of the cases ran, and whether those that ran have a verdict."""
    run, lost = outcome.run, [result for result in own if result.status == "not-run"]
    devices = tuple(dict.fromkeys(result.key.device for result in lost or own))
    ran = f"{len(own) - len(lost)} of {units.count(len(own), 'case')} ran"
    if len(own) - len(lost) < _LITTLE * len(own):
        reasons = defaultdict(list)
        for result in lost:
            reasons[result.not_run and result.not_run.kind].append(result)
        usual = wording.message(max(reasons.values(), key=len)[0])
        # Each such night is news, or a farm that has stopped would be silent from its second on.
        yield News(f"little ran {run.suite} {run.id}", True, f"Only {ran}. {usual}", devices)
        yield News(f"little ran {run.suite}", True, "", devices)
    elif own:
        yield News(f"little ran {run.suite}", False, f"Recovered: {ran}.", devices)
    subject = f"undecided {run.suite}"
    if undecided := [result for result in own if result.undecided]:
        first = undecided[0]
        reason = wording.doubt(first.assessment.doubts[0], first)
        case = _case(first.key, outcome.devices)
        text = f"No verdict for {units.count(len(undecided), 'case')}. {case}: {reason}"
        yield News(subject, True, text, tuple(result.key.device for result in undecided))
    elif own and not lost:
        yield News(subject, False, "")


def _case(key: CaseKey, devices: Mapping[str, DeviceInfo]) -> str:
    return f"{key.title} with {key.delegate} on {devices[key.device].serial}"


def _phone(info: DeviceInfo | None, device_id: str) -> str:
    if info is None:
        return device_id
    traits = "" if info.is_host else ", ".join(filter(None, (info.model, info.chip)))
    return f"{info.serial} ({traits})" if traits else info.serial
