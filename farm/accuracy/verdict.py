"""The verdict on all outputs of a case. docs/methods/accuracy.md explains the method."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from farm.accuracy import causes, detections, outputs, sensitivity
from farm.accuracy.causes import CLEAR_BITS, Cause, Diagnosis
from farm.accuracy.comparison import SampleValues, ViewComparison, Worst
from farm.accuracy.envelopes import Envelope
from farm.accuracy.outputs import SEVERITY
from farm.accuracy.values import by_name, is_discrete, position, real
from farm.accuracy.views import DetectionView, NumberView
from farm.records.accuracy import Accuracy, OutputRule, OutputVerdict
from farm.records.tensors import Sample, Tensor

# Between the tolerance and this multiple of it, an error is unusual but proves no fault.
SURELY_WRONG = 1.5
_NEIGHBOURS = 8  # samples or outputs that one is held against, so that the work stays linear


@dataclass(frozen=True, eq=False)
class Calibration:
    """What the desktop knows of a workload's healthy outputs, sample by sample."""

    centre: tuple[Sample, ...]  # the reference around which the envelopes were measured
    envelopes: tuple[tuple[Envelope, ...], ...]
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
    rules: Mapping[str, OutputRule] = field(default_factory=dict)
    mistakes: Sequence[Mistake] = ()

    def rule(self, name: str) -> OutputRule:
        return self.rules.get(name, OutputRule())


def judge(standard: Standard, samples: Sequence[Sample]) -> Accuracy:
    """The verdict on `samples`, which has one for each sample of the reference."""
    return _Judge(standard, samples).accuracy()


def distance(standard: Standard, samples: Sequence[Sample]) -> float:
    """For choosing the nearest of several references: the sum of the outputs' error ratios."""
    comparisons = _Judge(standard, samples).comparisons
    missing = sum(len(samples) - len(one.readings) for one in comparisons)
    return sum(one.ratio for one in comparisons) + missing * SURELY_WRONG


class _Judge:
    def __init__(self, standard: Standard, samples: Sequence[Sample]) -> None:
        self._standard, self._samples = standard, samples
        self._names = [t.name for t in standard.reference[0] if not standard.rule(t.name).ignore]
        self._ruled = {
            t.name
            for t in standard.reference[0]
            if standard.rule(t.name) != OutputRule() and t.dtype != "string"
        }

    def accuracy(self) -> Accuracy:
        if not self._names:
            return Accuracy("inconclusive", "There is no output to compare.")
        judged = [self._output(name) for name in self._names]
        ratio = max((ratio for _, ratio in judged if ratio is not None), default=None)
        accuracy = _summary([output for output, _ in judged], len(self._samples), ratio)
        if accuracy.verdict != "match":
            return accuracy
        calibration = self._standard.calibration
        if calibration.contrasts and sensitivity.is_constant(
            self._names, self._aligned(calibration.centre), calibration.contrasts
        ):
            return replace(
                accuracy, verdict="inconclusive", message=sensitivity.CONSTANT, constant=True
            )
        exempt = bool(self._ruled.intersection(self._names))
        # An output with a tolerance of its own may be the one that responds to the input.
        contrasts = None if exempt else calibration.contrasts
        return sensitivity.tested(accuracy, self.comparisons, self._standard.reference, contrasts)

    @cached_property
    def comparisons(self) -> list[ViewComparison]:
        """A comparison for each view that covers an output without a rule of its own."""
        readings: dict[tuple[str, ...], list[SampleValues]] = {}
        for index, envelopes in enumerate(self._standard.calibration.envelopes):
            ours, theirs = by_name(self._standard.reference[index]), by_name(self._samples[index])
            for envelope in envelopes:
                view = envelope.view
                if not self._measured.intersection(view.outputs):
                    continue
                group = readings.setdefault(view.outputs, [])
                wanted, found = view.read(ours), view.read(theirs)
                if wanted is not None and found is not None:
                    resolution = max(theirs[name].resolution for name in view.outputs)
                    group.append(SampleValues(index, envelope, wanted, found, resolution))
        return [ViewComparison(group, self._measured) for group in readings.values()]

    @cached_property
    def _measured(self) -> set[str]:
        return set(self._names) - self._ruled

    @cached_property
    def _layout(self) -> detections.Layout | None:
        views = (one.view for one in self._standard.calibration.envelopes[0])
        return next((view.layout for view in views if isinstance(view, DetectionView)), None)

    def _aligned(self, samples: Sequence[Sample]) -> list[dict[str, Tensor]]:
        pairs = zip(self._standard.reference, samples, strict=True)
        return [by_name(detections.aligned(self._layout, *pair)) for pair in pairs]

    @cached_property
    def _pairs(self) -> list[tuple[dict[str, Tensor], dict[str, Tensor]]]:
        sides = map(self._aligned, (self._standard.reference, self._samples))
        return list(zip(*sides, strict=True))

    def _envelope(self, name: str, index: int) -> Envelope | None:
        envelopes = self._standard.calibration.envelopes[index]
        return next((one for one in envelopes if name in one.view.outputs), None)

    def _output(self, name: str) -> tuple[OutputVerdict, float | None]:
        """The verdict on the output's worst sample, and its error ratio."""
        doubt, sound = None, []
        for index, (ours, theirs) in enumerate(self._pairs):
            envelope = self._envelope(name, index)
            broken = outputs.malformed(
                ours[name], theirs.get(name), not envelope or envelope.steady_shape
            )
            if not broken:
                sound.append(index)
                broken = outputs.non_finite(ours[name], theirs[name])
            if broken and broken.verdict == "mismatch":
                return replace(broken, sample=index), None
            doubt = doubt or (broken and replace(broken, sample=index))
        output, ratio = self._by_rule(name, sound) if name in self._ruled else self._by_noise(name)
        return (doubt if doubt and output.verdict != "mismatch" else output), ratio

    def _by_rule(self, name: str, samples: Sequence[int]) -> tuple[OutputVerdict, float | None]:
        rule = self._standard.rule(name)
        excesses = {i: outputs.beyond_rule(*self._sides(name, i), rule) for i in samples}
        if not excesses:
            return OutputVerdict(name, "match"), None
        index, excess = max(excesses.items(), key=lambda item: item[1].ratio)
        output = self._located(name, index, excess.index if excess.ratio else None)
        output = replace(output, tolerance=excess.tolerance)
        if excess.ratio > 1:
            output = self._wrong(output, self._diagnosis(name, index), "")
        return output, excess.ratio

    def _by_noise(self, name: str) -> tuple[OutputVerdict, float | None]:
        comparison = next((one for one in self.comparisons if name in one.worst), None)
        if comparison is None:  # it is a count, which the scores stand for
            return OutputVerdict(name, "match"), 0.0
        worst = comparison.worst[name]
        excess, index = worst.excess, worst.reading.index
        output = self._located(name, index, _place(worst, *self._sides(name, index)))
        output = replace(output, tolerance=excess.tolerance)
        if excess.ratio > 1:
            diagnosis = self._diagnosis(name, index)
            # An unusual error that a known fault explains needs no benefit of the doubt.
            if excess.ratio > SURELY_WRONG or (
                diagnosis and diagnosis.is_clear and diagnosis.proof_bits
            ):
                return self._wrong(output, diagnosis, _measure(worst)), excess.ratio
        is_provable = excess.ratio and worst.reading.envelope.traits[name].quantised
        if is_provable and (proved := self._proved(name, comparison)):
            return proved, excess.ratio
        if excess.ratio > 1:
            message = (
                f"is borderline: {_measure(worst)} for healthy kernels, but too little to call a "
                f"fault ({outputs.error_in_words(output, *self._sides(name, index))}). Judge it on "
                "more inputs, or set its tolerance in the suite."
            )
            output = replace(output, verdict="inconclusive", message=message)
        return output, excess.ratio

    def _sides(self, name: str, index: int) -> tuple[Tensor, Tensor]:
        ours, theirs = self._pairs[index]
        return ours[name], theirs[name]

    def _located(self, name: str, index: int, element: int | None) -> OutputVerdict:
        expected, actual = self._sides(name, index)
        where = None if element is None else position(expected, element)
        output = OutputVerdict(name, "match", sample=index, where=where)
        envelope = self._envelope(name, index)
        if expected.data.shape != actual.data.shape:
            return output
        return outputs.with_figures(
            output, expected, actual, envelope.traits[name].step if envelope else 0.0
        )

    def _wrong(
        self, output: OutputVerdict, diagnosis: Diagnosis | None, measure: str
    ) -> OutputVerdict:
        expected, actual = self._sides(output.name, output.sample)
        if not (diagnosis and diagnosis.is_clear):
            diagnosis = Diagnosis("drift", "is wrong", True)
            if actual.dtype != "string" and not (actual.data != actual.zero_point).any():
                diagnosis = Diagnosis("zeros", "is all zeros", True)
        if measure and self._layout and output.name in self._layout.outputs:
            message = f"{diagnosis.words}: {measure}."
        else:
            message = f"{diagnosis.words}: {outputs.error_in_words(output, expected, actual)}."
            if output.max_error is not None and not is_discrete(expected):
                message += f" atol = {outputs.rounded_up(output.max_error):g} would have passed."
        return replace(output, verdict="mismatch", kind=diagnosis.kind, message=message)

    def _proved(self, name: str, comparison: ViewComparison) -> OutputVerdict | None:
        """A mismatch, if one kind of fault predicts enough of the errors of all samples."""
        found = {one.index: self._diagnosis(name, one.index) for one in comparison.readings}
        fitting = [(one, index) for index, one in found.items() if one]
        for diagnosis, index in sorted(fitting, key=lambda pair: -pair[0].proof_bits):
            if (
                sum(one.proof_bits for one, _ in fitting if one.kind == diagnosis.kind)
                >= CLEAR_BITS
            ):
                message = f"{diagnosis.words}. The model is noisy, but rounding would not do that."
                output = self._located(name, index, None)
                return replace(output, verdict="mismatch", kind=diagnosis.kind, message=message)
        return None

    def _diagnosis(self, name: str, index: int) -> Diagnosis | None:
        if not (envelope := self._envelope(name, index)):
            return None
        ours, theirs = by_name(self._standard.reference[index]), by_name(self._samples[index])
        wanted, found = envelope.view.read(ours), envelope.view.read(theirs)
        if wanted is None or found is None:
            return None
        return causes.find(
            envelope, wanted, found, theirs[name], self._causes(envelope, name, index)
        )

    def _causes(self, envelope: Envelope, name: str, index: int) -> Iterator[Cause]:
        """The causes that it takes more than this output on this sample to predict."""
        read, reference = envelope.view.read, self._standard.reference
        for other in _around(index, len(reference)):
            if (predicted := read(by_name(reference[other]))) is not None:
                yield Cause(
                    "stale", f"is stale, being the result for sample {other + 1}", predicted
                )
        own = by_name(reference[index])
        for other in _around(list(own).index(name), len(own)):
            swapped = reference[index][other]
            if (predicted := read(own | {name: replace(own[name], data=swapped.data)})) is not None:
                words = (
                    f"holds the values of {swapped.name!r}; bind outputs by name, not by position"
                )
                yield Cause("permuted", words, predicted)
        for mistake in self._standard.mistakes:
            predicted, faultless = (
                read(by_name(run[index])) for run in (mistake.outputs, mistake.faultless)
            )
            if predicted is not None:
                words = f"is what the model gives when {mistake.how}"
                yield Cause("permuted", words, predicted, faultless=faultless)


def _place(worst: Worst, expected: Tensor, actual: Tensor) -> int | None:
    """The index of the value that is furthest off, in the flat output."""
    view = worst.reading.envelope.view
    if isinstance(view, DetectionView) or not worst.excess.ratio:
        return None
    if not isinstance(view, NumberView):
        return worst.excess.index
    part = view.place(worst.reading.wanted, worst.excess.index)
    errors = np.nan_to_num(np.abs(real(actual, part) - real(expected, part)))
    return int(part.start + errors.argmax())


def _measure(worst: Worst) -> str:
    view, reading = worst.reading.envelope.view, worst.reading
    if isinstance(view, DetectionView):
        return view.difference(reading.wanted, reading.found, worst.quantity, worst.excess.index)
    return worst.excess.measure


def _around(index: int, count: int) -> list[int]:
    others = (other for other in range(count) if other != index)
    return sorted(others, key=lambda other: abs(other - index))[:_NEIGHBOURS]


def _summary(judged: Sequence[OutputVerdict], samples: int, ratio: float | None) -> Accuracy:
    verdicts = tuple(
        replace(one, message=f"Output {one.name!r} {one.message}") if one.message else one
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
    return Accuracy(worst.verdict, message, verdicts, error_ratio=ratio)
