"""The sentences about scores on a data set, and about what a changed model decides."""

from collections.abc import Iterator

from farm.records.comparisons import Comparison
from farm.records.datasets import AgainstDelegate, Diagnosis, InputsCompared, SampleChanges
from farm.records.metrics import AGREEMENT, METRICS, Metric
from farm.records.results import Result
from farm.reports import units

_CLASSES_NAMED = 4
_COUNTERPARTS = {
    "base": "Head against base",
    "desktop": "Device against desktop, on the same file",
    "named model": "Against the model in `agree_with`",
}
_CAUSES = "the inputs' normalisation, the order of the channels, or an offset in the labels"


def remarks(result: Result) -> Iterator[str]:
    """What there is to say of a result's scores, besides its findings."""
    scoring, found = result.scoring, result.assessment
    if scoring is None:
        return
    figures = [
        f"{METRICS[name].label} {score(result, name)}"
        for name in result.metrics
        if METRICS[name].scored and name != AGREEMENT
    ]
    subject = f"{units.count(scoring.samples, 'sample')} of {scoring.dataset}"
    if scoring.near_chance:
        yield near_chance(scoring.near_chance)
    if against := scoring.against:
        moved = (name for name, one in against.comparisons.items() if one.change)
        yield from (against_delegate(against, name) for name in moved)
    if figures:
        start = "On" if result.key.turn else "Against the labels, on"
        yield f"{start} {subject}: {', '.join(figures)}."
    if scoring.counterpart and (found.baseline or scoring.counterpart != "base"):
        share = f"{score(result, AGREEMENT)} of the decisions on {subject} are the same"
        yield f"{_COUNTERPARTS[scoring.counterpart]}: {share}."
    yield from scoring.notes


def score(result: Result, metric: str) -> str:
    """A score with its interval."""
    found = result.metrics[metric]
    ends = "" if found.low is None else f" ({found.low:.1f} to {found.high:.1f})"
    return f"{found.value:.1f}{'%' if METRICS[metric].in_points else ''}{ends}"


def near_chance(found: Diagnosis) -> str:
    scored = f"{found.percent or 0:.0f}% on {units.count(found.samples, 'sample')}"
    if found.cause == "device":
        return f"The score is near chance, and the desktop scores {scored}: suspect the delegate."
    if found.cause == "untried":
        return f"The score is near chance. Likely causes are {_CAUSES}."
    if found.cause == "unknown":
        return (
            f"The score is near chance. Likely causes are {_CAUSES}. Trying the usual ones on the "
            "desktop did not help, so the model itself may be broken, or badly calibrated."
        )
    return (
        f"The score is near chance because of the {found.cause}: with `{found.setting}` in its "
        f"`dataset`, the desktop scores {scored}."
    )


def against_delegate(against: AgainstDelegate, name: str) -> str:
    metric, found = METRICS[name], against.comparisons[name]
    change = units.change_with_interval(metric, found.change, found.low, found.high)
    if found.verdict == "inconclusive":
        return f"Against {against.delegate}: {too_few_samples(metric, found, change)}"
    return f"Against {against.delegate}, on the same samples: {metric.label} {change}."


def delegate_losses(result: Result) -> str:
    """Where a delegate lost against another in the same run, if it lost enough to matter."""
    against = result.scoring and result.scoring.against
    if not (against and against.losses):
        return ""
    return losses(against.changes, f"Against {against.delegate}")


def losses(changes: SampleChanges | None, sides: str = "Head against base") -> str:
    """The samples and the classes on which one side lost."""
    if changes is None:
        return ""
    text = f"{sides}: worse on {units.count(changes.worse, 'sample')}"
    text += f", better on {changes.better:,}." if changes.better else "."
    if not changes.classes:
        return text
    # A class that lost far less than the first is more likely chance than part of the cause.
    least = (changes.classes[0].before - changes.classes[0].after) / 4
    named = [one for one in changes.classes if one.before - one.after >= least][:_CLASSES_NAMED]
    listed = ", ".join(f"{one.name} ({one.before:.0f}% to {one.after:.0f}%)" for one in named)
    return f"{text} The classes that lost most: {listed}."


def too_few_samples(metric: Metric, found: Comparison, change: str) -> str:
    return (
        f"The {metric.label} changed by {change}, and {units.count(found.samples, 'sample')} are "
        "too few to tell that from chance. Score more samples, or raise its threshold."
    )


def inputs_compared(found: InputsCompared | None, has_dataset: bool) -> str:
    """Follows the sentence on how far a changed model's outputs moved."""
    if found is None:
        return ""
    inputs = units.count(found.samples, "real input" if found.real else "generated input")
    text = f"That is head against base on {inputs}"
    if found.real and found.agreement_percent is not None:
        text += f", where {found.agreement_percent:.0f}% of the decisions are the same"
    if found.real:
        return f"{text}."
    advice = "go by the data set" if has_dataset else "give --dataset or --inputs"
    return f"{text}. The figure means little without real inputs: {advice}."
