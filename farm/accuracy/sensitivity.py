"""Tests the test: a match counts only if the same comparison would have seen the usual faults."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from farm.accuracy.comparison import SCALE_FAULT, ViewComparison
from farm.accuracy.values import by_name, identical
from farm.accuracy.views import OFFSET_FAULT, Array
from farm.records.accuracy import Accuracy
from farm.records.tensors import Sample, Tensor

Contrasts = Callable[[], Iterable[Sample]]

CONSTANT = (
    "The model gives the same outputs for every input, on the desktop too, so agreement proves "
    "nothing. Check how it was trained and converted, or give real inputs that it tells apart."
)
_STALE = "a stale output"


def is_constant(
    names: Sequence[str], references: Sequence[Mapping[str, Tensor]], contrasts: Contrasts
) -> bool:
    """Whether the desktop gives the same outputs for all samples, and for other inputs too."""
    first, *others = references

    def is_same(other: Mapping[str, Tensor]) -> bool:
        return all(identical(first[name], other[name]) for name in names)

    return all(map(is_same, others)) and all(is_same(by_name(one)) for one in contrasts())


def tested(
    accuracy: Accuracy,
    comparisons: Sequence[ViewComparison],
    reference: Sequence[Sample],
    contrasts: Contrasts | None,
) -> Accuracy:
    """The match with what it rules out, or else inconclusive with what it could not have seen."""
    inexact = [one for one in comparisons if one.ratio]
    unseen: dict[str, list[str]] = {}
    for comparison in inexact:
        for words, faulty in comparison.planted():
            # A very small output is excused, unless the model has no other to go by.
            is_required = len(comparisons) == 1 and words in _of_any_size(comparison)
            is_excused = not is_required and comparison.is_slight(faulty)
            if not (is_excused or comparison.rules_out(faulty)):
                unseen.setdefault(_name(comparison), []).append(words)
    if inexact and contrasts and not _sees_stale(comparisons, reference, contrasts):
        unseen.setdefault(_name(inexact[0]), []).append(_STALE)
    if unseen:
        return _blunt(accuracy, unseen, len(reference))
    least = {name: one.least_scale_error() for one in inexact for name in one.worst}
    percents = {name: 100 * error for name, error in least.items() if error}
    verdicts = tuple(
        replace(one, ruled_out_percent=percents.get(one.name)) for one in accuracy.outputs
    )
    return replace(
        accuracy, outputs=verdicts, ruled_out=_ruled_out(accuracy, comparisons, percents)
    )


def _of_any_size(comparison: ViewComparison) -> tuple[str, ...]:
    """The faults that a lone output must show. In integers, a small offset is rounded away."""
    traits = comparison.readings[0].envelope.traits.values()
    return (SCALE_FAULT,) if any(one.step for one in traits) else (SCALE_FAULT, OFFSET_FAULT)


def _sees_stale(
    comparisons: Sequence[ViewComparison], reference: Sequence[Sample], contrasts: Contrasts
) -> bool:
    """One output that responds is enough, since a stale call leaves all of them as they were."""

    def stale_runs() -> Iterator[Sequence[Sample]]:
        yield (reference[0], *reference[:-1])
        for contrast in contrasts():
            yield (contrast, *reference[1:])

    def read(comparison: ViewComparison, run: Sequence[Sample]) -> list[Array]:
        stale = (one.envelope.view.read(by_name(run[one.index])) for one in comparison.readings)
        return [values for values in stale if values is not None]

    for run in stale_runs():
        for comparison in comparisons:
            values = read(comparison, run)
            if len(values) < len(comparison.readings) or comparison.rules_out(values):
                return True
    return False


def _name(comparison: ViewComparison) -> str:
    return next(iter(comparison.worst))


def _blunt(accuracy: Accuracy, unseen: Mapping[str, Sequence[str]], samples: int) -> Accuracy:
    remedy = "Give real inputs on which the model is sure of its answer"
    remedy += ", at least three of them" if samples < 3 else ""
    messages = {
        name: (
            f"Output {name!r} agrees within its noise, but that is so wide on these inputs that "
            f"the comparison could not have seen {_listed(faults, 'or')}. {remedy}, or set the "
            "output's tolerance."
        )
        for name, faults in unseen.items()
    }
    verdicts = tuple(
        replace(one, verdict="inconclusive", message=messages[one.name])
        if one.name in unseen
        else one
        for one in accuracy.outputs
    )
    return replace(
        accuracy, verdict="inconclusive", message=next(iter(messages.values())), outputs=verdicts
    )


def _ruled_out(
    accuracy: Accuracy, comparisons: Sequence[ViewComparison], percents: Mapping[str, float]
) -> str:
    measured = {name for one in comparisons for name in one.worst}
    ruled = [
        one.name
        for one in accuracy.outputs
        if one.name not in measured and one.tolerance is not None
    ]
    if not accuracy.error_ratio:
        return "The outputs equal the desktop's, which rules out any error on these inputs."
    errors = []
    if percents:
        errors.append(f"an error of scale of {max(percents.values()):g}% or more")
    if any(one.ratio for one in comparisons):
        if any(one.has_decisions for one in comparisons):
            errors.append("changes of firm decisions")
        errors.append("a lost, shifted or partly zeroed result")
    if ruled:
        errors.append(f"an error beyond the tolerance set for {', '.join(map(repr, ruled))}")
    return f"The match rules out {_listed(errors, 'and')}."


def _listed(items: Sequence[str], conjunction: str) -> str:
    if len(items) < 3:
        return f" {conjunction} ".join(items)
    return f"{', '.join(items[:-1])}, {conjunction} {items[-1]}"
