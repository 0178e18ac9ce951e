"""The verdict on all outputs of a case."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from farm.accuracy import excess, outputs, ssd, suppressed
from farm.accuracy.envelope import Envelope
from farm.accuracy.outputs import SEVERITY, Judged, Pair
from farm.accuracy.suspects import Suspect
from farm.accuracy.values import by_name, comparable, identical, is_discrete, squared_error
from farm.records.accuracy import Accuracy, OutputRule
from farm.records.tensors import Sample, Tensor

_Named = Sequence[Mapping[str, Tensor]]  # each sample's outputs

_NEIGHBOURS = 8  # samples or outputs that one is held against, so that the work stays linear

NO_RESPONSE = (
    "The outputs agree, but none of them responds to the input by more than its noise, so a "
    "broken kernel could agree too. Give real inputs that the model tells apart."
)
CONSTANT = (
    "The model gives the same outputs for every input, on the desktop too, so agreement proves "
    "nothing. Check how it was trained and converted, or give real inputs that it tells apart."
)


@dataclass(frozen=True, eq=False)
class Calibration:
    """What the desktop knows of a workload's healthy outputs, sample by sample."""

    centre: tuple[Sample, ...]  # the reference around which the envelopes were measured
    envelopes: tuple[Mapping[str, Envelope], ...]
    # Gives outputs for inputs unlike the first sample's. None if the call has no input to vary.
    contrasts: Callable[[], Iterable[Sample]] | None


@dataclass(frozen=True, eq=False)
class Mistake:
    """What one set of the desktop's kernels gives after a mistake in feeding the inputs."""

    how: str
    outputs: tuple[Sample, ...]
    faultless: tuple[Sample, ...]


@dataclass(frozen=True, eq=False)
class Standard:
    """What outputs are held to."""

    reference: tuple[Sample, ...]
    calibration: Calibration
    margin: float = 1.0  # more for kernels that the desktop does not have
    rules: Mapping[str, OutputRule] = field(default_factory=dict)
    mistakes: Sequence[Mistake] = ()

    def rule(self, name: str) -> OutputRule:
        return self.rules.get(name, OutputRule())

    def aligned(self, samples: Sequence[Sample]) -> list[dict[str, Tensor]]:
        pairs = zip(self.calibration.centre, samples, strict=True)
        return [_aligned(centre, sample) for centre, sample in pairs]


def _aligned(centre: Sample, sample: Sample) -> dict[str, Tensor]:
    """Without the differences that mean nothing."""
    ours = by_name(centre)
    return {t.name: suppressed.levelled(ours.get(t.name), t) for t in ssd.aligned(centre, sample)}


def judge(standard: Standard, samples: Sequence[Sample]) -> Accuracy:
    """`samples` has one for each of the reference's."""
    expected, actual = standard.aligned(standard.reference), standard.aligned(samples)
    names = [name for name in expected[0] if not standard.rule(name).ignore]
    if not names:
        return Accuracy("inconclusive", "There is no output to compare.")
    mistakes = [
        (m.how, standard.aligned(m.outputs), standard.aligned(m.faultless))
        for m in standard.mistakes
    ]
    judged = []
    for name in names:
        pairs = []
        for index, envelopes in enumerate(standard.calibration.envelopes):
            known = (
                *_stale(name, index, expected, actual),
                *_swapped(name, expected[index]),
                *_mishandled(name, index, mistakes),
            )
            envelope = _tightened(name, envelopes[name], expected[index], actual[index])
            pairs.append(Pair(expected[index][name], actual[index].get(name), envelope, known))
        judged.append(outputs.judge(pairs, standard.rule(name), standard.margin))
    accuracy = _summary(judged, len(samples))
    exact = all(one.ratio == 0 for one in judged)
    if accuracy.verdict == "match" and not _responds(standard, names, exact):
        constant = _is_constant(standard.calibration, names)
        message = CONSTANT if constant else NO_RESPONSE
        return replace(accuracy, verdict="inconclusive", message=message, constant=constant)
    return accuracy


def distance(calibration: Calibration, first: Sequence[Sample], second: Sequence[Sample]) -> float:
    """For choosing the nearest of several references. Each output counts by its own noise."""
    total = 0.0
    for centre, envelopes, ours, theirs in zip(
        calibration.centre, calibration.envelopes, first, second, strict=True
    ):
        named = by_name(ssd.aligned(centre, theirs))
        for tensor in ssd.aligned(centre, ours):
            other, deviation = named.get(tensor.name), envelopes[tensor.name].deviation
            if other is None or not comparable(tensor, other):
                total += 1e6
            elif deviation.size:
                level = float(deviation.mean(dtype=np.float64))
                total += squared_error(tensor, other) / level**2 / tensor.data.size
            elif tensor.data.size:
                total += float(np.mean(tensor.data != other.data))
    return total


def _summary(judged: Sequence[Judged], samples: int) -> Accuracy:
    verdicts = tuple(
        replace(one.output, message=f"Output {one.output.name!r} {one.output.message}")
        if one.output.message
        else one.output
        for one in judged
    )
    worst = max(verdicts, key=lambda output: SEVERITY[output.verdict])
    message = worst.message
    if message and samples > 1:
        message = f"Sample {worst.sample + 1} of {samples}: {message}"
    others = [repr(v.name) for v in verdicts if v.verdict == "mismatch" and v is not worst]
    if others:
        more = f" and {len(others) - 3} more" if len(others) > 3 else ""
        message += f" Also wrong: {', '.join(others[:3])}{more}."
    ratio = max((one.ratio for one in judged if one.ratio is not None), default=None)
    return Accuracy(worst.verdict, message, verdicts, error_ratio=ratio)


def _tightened(
    name: str, envelope: Envelope, expected: Mapping[str, Tensor], actual: Mapping[str, Tensor]
) -> Envelope:
    """A detector whose boxes and scores are exact has no noise that could change a class."""
    others = (other for other in expected if other != name)
    if envelope.nature.labels and all(
        o in actual and identical(expected[o], actual[o]) for o in others
    ):
        return replace(envelope, coarse=False, flips=0)
    return envelope


def _stale(name: str, index: int, expected: _Named, actual: _Named) -> Iterator[Suspect]:
    own, found = expected[index][name], actual[index].get(name)
    for other in _around(index, len(expected)):
        cause = f"is stale, being the result for sample {other + 1}"
        yield Suspect("stale", cause, expected[other][name])
        # A reused buffer repeats the device's own result, noise and all. So does a healthy
        # device, if the two samples hardly differ.
        earlier = actual[other].get(name) if other < index else None
        if (
            found
            and earlier
            and identical(found, earlier)
            and _nearer(own, found, expected[other][name])
        ):
            yield Suspect("stale", cause, earlier)


def _nearer(own: Tensor, found: Tensor, other: Tensor) -> bool:
    """Whether `found` is at most twice as far from `own` as `other` is."""
    if is_discrete(own) or not (comparable(own, found) and comparable(own, other)):
        return not identical(own, other)
    return squared_error(own, found) <= 4 * squared_error(own, other)


def _mishandled(
    name: str, index: int, mistakes: Sequence[tuple[str, _Named, _Named]]
) -> Iterator[Suspect]:
    for how, mistaken, faultless in mistakes:
        if name in mistaken[index]:
            cause = f"is what the model gives when {how}"
            yield Suspect("permuted", cause, mistaken[index][name], faultless[index].get(name))


def _swapped(name: str, expected: Mapping[str, Tensor]) -> Iterator[Suspect]:
    own = expected[name]
    alike = [tensor for tensor in expected.values() if comparable(own, tensor)]
    for index in _around(alike.index(own), len(alike)):
        cause = f"holds the values of {alike[index].name!r}; bind outputs by name, not by position"
        yield Suspect("permuted", cause, replace(own, data=alike[index].data))


def _around(index: int, count: int) -> list[int]:
    others = (other for other in range(count) if other != index)
    return sorted(others, key=lambda other: abs(other - index))[:_NEIGHBOURS]


def _responds(standard: Standard, names: Sequence[str], exact: bool) -> bool:
    """Whether the outputs for another input would have been noticed in place of these."""
    calibration = standard.calibration
    if calibration.contrasts is None:
        return True
    first, *others = calibration.centre
    held_to_first = ((0, contrast) for contrast in chain(others, calibration.contrasts()))
    for index, contrast in chain(enumerate([first] * len(others), 1), held_to_first):
        centre = calibration.centre[index]
        ours, theirs = _aligned(centre, centre), _aligned(centre, contrast)
        for name in names:
            envelope = calibration.envelopes[index][name]
            if _differs(ours[name], theirs.get(name), envelope, exact):
                return True
    return False


def _is_constant(calibration: Calibration, names: Sequence[str]) -> bool:
    first, *others = calibration.centre
    ours = _aligned(first, first)
    contrasts = calibration.contrasts() if calibration.contrasts else ()
    theirs = (_aligned(first, other) for other in chain(others, contrasts))
    return all(identical(ours[name], other[name]) for other in theirs for name in names)


def _differs(own: Tensor, other: Tensor | None, envelope: Envelope, exact: bool) -> bool:
    if other is None or not comparable(own, other):
        return True
    # Integer kernels that agree to the bit are not doing so by luck, however noisy the model.
    if exact and (envelope.nature.quantised or is_discrete(own)):
        return not identical(own, other)
    return excess.calibrated(own, other, envelope, margin=1.0).ratio > 1
