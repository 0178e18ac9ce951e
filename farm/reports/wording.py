"""The sentences for findings, doubts, excuses and the reasons why a case did not run.

They are made here and nowhere read: code decides by the kinds and fields of the records.
"""

from collections.abc import Collection, Iterator

from farm.records.comparisons import Comparison
from farm.records.findings import Doubt, Excuse, Finding
from farm.records.metrics import AGREEMENT, DELEGATED, LATENCY, METRICS, SUSTAINED, THROTTLE, Metric
from farm.records.results import NotRun, NotRunKind, Result
from farm.reports import quality_wording, units
from farm.statistics import intervals

SKIPPED = "Skipped: its files and settings are identical on both sides."
_NOT_RUN: dict[NotRunKind, str] = {
    "deadline": "The deadline passed before its turn; next time it goes first.",
    "cancelled": "The run was cancelled.",
    "replaced": "After a newer push, it was replaced by run {}.",
    "detached": "The device is not attached. Check its cable.",
    "unserved": "No worker served the device. Check its cable, and its host's `farm worker`.",
    "out of service": "The device was taken out of service: {}.",
    "quarantined": "The device is quarantined until {}",
}
_EXCUSES = {
    "accepted": "Accepted in incident {}.",
    "advisory": "{} is advisory, and cannot fail the check.",
    "allowed": "This slowdown is allowed.",
    "wrong base": "The base's outputs were wrong, so its figures are no baseline.",
    "recorded": "{}",
}
_UNLIKE = (
    "It has none of the base's signatures or steps, so there is no time to compare with. "
    "--allow-slower lets it through."
)


def summary(result: Result) -> str:
    """Everything that needs saying about a case, as one line. What fails the run comes first."""
    return " ".join(_sentences(result))


def gist(result: Result) -> str:
    """The same as `summary`, with the sentences of `decisive` first."""
    return " ".join(dict.fromkeys([*decisive(result), *_sentences(result)]))


def decisive(result: Result) -> list[str]:
    """The sentences that say why a case fails, has no verdict, or is excused."""
    findings, found = result.findings, result.assessment
    parts = [finding(one, result) for one in findings if not one.excuse]
    if parts and result.explanation:
        parts.insert(0, result.explanation.message)
    if result.not_run:
        parts.append(not_run(result.not_run))
    parts += (doubt(one, result) for one in found.doubts)
    parts += (excuse(one) for one in (*(f.excuse for f in findings), found.tolerated) if one)
    return list(dict.fromkeys(filter(None, parts)))


def cautions(result: Result) -> list[str]:
    """What was assumed or left out in measuring a case."""
    return [*result.notes, *(result.scoring.notes if result.scoring else ())]


def further(result: Result, told: Collection[str]) -> str:
    """The rest of its summary, once the sentences in `told` have been shown."""
    return " ".join(sentence for sentence in _sentences(result) if sentence not in told)


def _sentences(result: Result) -> list[str]:
    found = result.assessment
    findings = sorted(result.findings, key=lambda one: one.excuse is not None)
    excuses = (*(one.excuse for one in findings), found.tolerated)
    parts = (
        *(finding(one, result) for one in findings if not one.excuse),
        quality_wording.losses(found.sample_changes) if _lost_quality(result) else "",
        quality_wording.delegate_losses(result),
        message(result),
        result.accuracy.message if result.accuracy else "",
        *(finding(one, result) for one in findings),
        *(doubt(one, result) for one in found.doubts),
        *quality_wording.remarks(result),
        *_changes(result),
        result.explanation.message if result.explanation else "",
        *result.notes,
        *found.notes,
        *(excuse(one) for one in excuses if one),
        SKIPPED if found.skipped else "",
    )
    return list(dict.fromkeys(filter(None, parts)))


def _lost_quality(result: Result) -> bool:
    compared = result.assessment.comparisons.items()
    return any(
        METRICS[n].scored and one.verdict in ("worse", "inconclusive") for n, one in compared
    )


def message(result: Result) -> str:
    """Why the status is not `ok`."""
    return not_run(result.not_run) if result.not_run else result.message


def not_run(reason: NotRun) -> str:
    return _NOT_RUN.get(reason.kind, "{}").format(reason.detail or "no reason given")


def excuse(one: Excuse) -> str:
    if one.kind == "expected":
        return f"Expected until {one.until}: {one.detail}"
    if one.kind == "not new" and one.detail == "mismatch":
        return "Not new: the base has this mismatch too."
    if one.kind == "not new":
        return f"Not new: the base's status is {one.detail}."
    return _EXCUSES[one.kind].format(one.detail)


def finding(one: Finding, result: Result) -> str:
    baseline = "the base" if one.baseline_run is None else f"run {one.baseline_run}"
    match one.kind:
        case "crashed" | "timeout":
            return result.message
        case "mismatch":
            return result.accuracy.message if result.accuracy else ""
        case "non-finite":
            return (
                f"Lost numbers: it has NaN or Inf on the desktop too, and had none in {baseline}."
            )
        case "constant":
            return (
                "Its outputs are constant: they are the same for every input, on the desktop too, "
                f"and were not in {baseline}."
            )
        case "lost delegation" if one.metric is None:
            return f"Lost: the status was {one.detail} in {baseline}, and is {result.status}."
        case "lost delegation":
            now, then = (units.figure(METRICS[DELEGATED], v) for v in (one.value, one.before))
            taker = result.key.delegate
            return (
                f"Lost delegation: {taker} takes {now} of the operators, and {then} in {baseline}."
            )
        case "lost quality":
            assert one.metric and result.scoring and result.scoring.against
            return quality_wording.against_delegate(result.scoring.against, one.metric)
        case "over budget":
            return _over_budget(one, result)
        case "slower" | "regressed":
            return _regression(one, result, baseline)
        case "outputs moved":
            return f"{_moved(one.value)}; the limit is {one.limit:g}%."
        case "recorded":
            return one.detail


def doubt(one: Doubt, result: Result) -> str:
    if one.metric is None:
        return ""  # The notes say why the outputs cannot be compared.
    metric = METRICS[one.metric]
    if one.kind != "unmeasured":
        return _why_unclear(metric, result.assessment.comparisons[metric.name])
    if metric.needs and result.key.usage.sustain_s and SUSTAINED not in result.metrics:
        return "Its sustained launch did not reach its end, so there is no verdict on it."
    reason = "this case does not measure it. Limit it only for those that do"
    if metric.name == THROTTLE:
        reason = "the launch ended sooner, without throttling. Sustain it for longer"
    if metric.percentile and not result.mean_only:
        needed = intervals.samples_needed(metric.percentile)
        reason = f"that needs {needed} inferences. Raise --launches or measure.launch_s"
    return f"There is a limit for {metric.name}, but {reason}."


def change(metric: Metric, found: Comparison) -> str:
    """The size of a change, with its interval if it has one."""
    if found.change is None:
        return ""
    return units.change_with_interval(metric, found.change, found.low, found.high)


def _over_budget(one: Finding, result: Result) -> str:
    assert one.metric and one.limit is not None
    metric = METRICS[one.metric]
    subject = f"Over budget: {metric.label} is {units.figure(metric, one.value)}"
    limit = f"{one.limit:g}{'' if metric.in_points else ' '}{metric.unit}"
    beyond = (one.value or 0) > one.limit if one.detail == "max" else (one.value or 0) < one.limit
    if not beyond:
        return f"{subject}, too near its budget of {limit} to undo the last run's verdict."
    side = "over its budget" if one.detail == "max" else "below its minimum"
    return f"{subject}, {side} of {limit}."


def _regression(one: Finding, result: Result, baseline: str) -> str:
    assert one.metric
    metric, found = METRICS[one.metric], result.assessment.comparisons[one.metric]
    if found.message:
        return found.message
    if one.kind == "slower":
        return f"The latency changed by {change(metric, found)}."
    before, after = (units.figure(metric, value) for value in (one.before, one.value))
    return (
        f"The {metric.label} went from {before} in {baseline} to {after}: {change(metric, found)}."
    )


def _why_unclear(metric: Metric, found: Comparison) -> str:
    if found.obstacle in (None, "no base") or found.message:
        return found.message
    if found.obstacle == "samples":
        return quality_wording.too_few_samples(metric, found, change(metric, found))
    if found.obstacle == "unlike":
        return _UNLIKE
    if found.obstacle == "unsteady":
        return "The device was in different states for the sides of most pairs. Let it cool."
    if found.obstacle == "stopped":
        return "A side stopped running before the comparison was complete."
    taken = f"{units.count(found.pairs, 'pair')} of launches"
    so_far = f"too few for the {metric.label}"
    if found.low is not None:
        so_far = f"with a change in {metric.label} of {change(metric, found)}"
    if found.obstacle == "time":
        return f"The time budget ended after {taken}, {so_far}. Raise --budget."
    advice = "Raise --max-launches or the threshold, or quieten the device."
    if metric.percentile and found.low is None:
        advice = "A percentile needs many inferences: raise measure.launch_s."
    return f"There is no clear answer after {taken}, {so_far}. {advice}"


def _changes(result: Result) -> Iterator[str]:
    """The changes that fail nothing, and are worth knowing."""
    found = result.assessment
    told = {one.metric for one in result.findings if one.kind != "over budget"}
    told |= {one.metric for one in found.doubts}
    others = []
    for name, compared in found.comparisons.items():
        metric = METRICS[name]
        if name in told:
            continue
        leader = found.comparisons.get(metric.follows)
        if compared.message:
            yield compared.message
        elif name == LATENCY and compared.verdict == "better":
            yield f"The latency changed by {change(metric, compared)}."
        elif metric.scored and name != AGREEMENT and compared.change:
            yield f"Head against base: {metric.label} {change(metric, compared)}."
        elif (
            name not in (LATENCY, AGREEMENT)
            and compared.notable
            and not (leader and leader.verdict != "same")
        ):
            others.append(f"{metric.label} {units.metric_change(metric, compared.change)}")
    if others:
        yield f"Changed, which fails nothing: {', '.join(others)}."
    for one in found.budgets:
        if one.kept and one.close:
            metric = METRICS[one.metric]
            value = units.figure(metric, result.value(one.metric))
            yield f"Its {metric.label} of {value} is within noise of its budget, {one.limit:g}."
    if found.output_change_percent is not None and not result.has("outputs moved"):
        same = "The outputs are the same as the base's"
        yield f"{_moved(found.output_change_percent) if found.output_change_percent else same}."
    if found.output_change_percent:
        yield quality_wording.inputs_compared(found.inputs_compared, bool(result.scoring))
    if found.inputs_compared and result.accuracy and result.accuracy.verdict == "match":
        yield "Its `match` is device against desktop on the same file, and no measure of quality."


def _moved(percent: float | None) -> str:
    return f"The outputs moved {percent:.3g}% from the base's"
