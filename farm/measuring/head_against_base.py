"""What two trials' models decide on the same samples: those of a data set, or the case's inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from farm.accuracy import movement
from farm.accuracy.values import is_discrete, real
from farm.measuring import language, memory, streams
from farm.measuring.trial import Trial
from farm.models import prompts
from farm.models.inputs import layouts
from farm.policy import comparing
from farm.policy.assessing import Baseline
from farm.records.datasets import InputsCompared, SampleChanges
from farm.records.metrics import AGREEMENT, METRICS, Estimate, Threshold
from farm.records.models import InputSet, Workload
from farm.records.results import RAN, Result
from farm.records.tensors import Sample, Tensor
from farm.statistics.samples import SampleScore

# Two quantisations of one input differ by less.
_SAME_INPUTS_PERCENT = 2.0


@dataclass(frozen=True)
class _Movement:
    """How the head's outputs differ from the base's on the case's own inputs."""

    percent: float | str  # or why it is not known
    inputs: InputsCompared | None = None
    agreement: SampleScore | None = None  # only for real inputs


def score_both(base: Trial | None, head: Trial) -> None:
    """Score both sides. Unless the data set names a model for it, agreement is with the base."""
    if base:
        base.score(alone=False)
    head.score(alone=not (base and base.scores))
    if base and base.scores and head.scores and head.scores.counterpart != "named model":
        head.scores = head.scores.against(base.scores, "base")
        base.scores = base.scores.against(base.scores, "base")


def with_decisions(
    base: Trial, head: Trial, result: Result, baseline: Baseline, threshold: Threshold | None
) -> tuple[Result, Baseline]:
    """The head's result and its baseline, with how the two models' decisions differ.

    Without a data set, real inputs give the agreement, which is held to `threshold`.
    """
    before = baseline.result
    if not (before and before.status in RAN and result.status in RAN):
        return result, baseline
    baseline = replace(baseline, sample_changes=_sample_changes(base, head))
    if before.provenance.model_sha256 == result.provenance.model_sha256:
        return result, baseline
    found = _moved(base, head)
    baseline = replace(baseline, output_change=found.percent, inputs_compared=found.inputs)
    if head.scores or found.agreement is None:
        return result, baseline
    itself = SampleScore.of_mean(np.ones(found.agreement.samples))
    compared = comparing.of_samples(METRICS[AGREEMENT], threshold, itself, found.agreement, 1)
    before = replace(before, metrics=before.metrics | {AGREEMENT: Estimate(100.0)})
    return (
        replace(result, metrics=result.metrics | {AGREEMENT: found.agreement.estimate}),
        replace(baseline, result=before, comparisons={**baseline.comparisons, AGREEMENT: compared}),
    )


def _sample_changes(base: Trial, head: Trial) -> SampleChanges | None:
    if not (base.scores and head.scores and head.scorer):
        return None
    from farm.measuring import scoring

    return scoring.changes(base.scores, head.scores, head.scorer.binding.samples)


def _moved(base: Trial, head: Trial) -> _Movement:
    """It may launch one side again, to give it the very inputs that the other got."""
    if not (base.outputs and head.outputs):
        return _Movement("the runner gives none")
    if base.case.key.turn or head.case.key.turn:
        return _moved_text(base, head)
    found = _on_same_inputs(base, head)
    if found is None:
        return _Movement("the two models got different inputs")
    before = found[0]
    shapes = {tensor.data.shape for sample in before for tensor in sample}
    after = [tuple(movement.with_channels_like(t, shapes) for t in sample) for sample in found[1]]
    inputs, is_real = streams.workload(base.case).call.samples[0], _is_real(head.case.inputs)
    same_shapes = _shapes(before) == _shapes(after)
    with memory.room_for(*before, *after):
        alike = movement.decisions_alike(base.case.model.task, inputs, before, after)
        percent = movement.output_change_percent(before, after) if same_shapes else None
    agreement = SampleScore.of_mean(alike) if alike is not None else None
    told = InputsCompared(len(before), is_real, agreement.percent if agreement else None)
    change = "their number, shapes or types differ" if percent is None else float(percent)
    return _Movement(change, told, agreement if is_real else None)


def _moved_text(base: Trial, head: Trial) -> _Movement:
    """A language model's output has moved by the share of its tokens that it chooses otherwise."""
    ours, theirs = (streams.workload(trial.case) for trial in (base, head))
    if not (ours.turn and theirs.turn) or prompts.of(ours) != prompts.of(theirs):
        return _Movement("the two models got different inputs")
    agreement = language.agreement(base.outputs, head.outputs)
    if agreement is None:
        return _Movement("the two models split the same text into different tokens")
    is_real = bool(head.case.model.prompts) or _is_real(head.case.inputs)
    told = InputsCompared(len(head.outputs), is_real, agreement.percent)
    return _Movement(100 - agreement.percent, told, agreement if is_real else None)


def _is_real(inputs: InputSet) -> bool:
    return bool(inputs.files or any(one.files for one in inputs.tensors.values()))


def _on_same_inputs(base: Trial, head: Trial) -> tuple[Sequence[Sample], Sequence[Sample]] | None:
    """The outputs of the base and of the head. None if they cannot take the same samples."""
    ours, theirs = (streams.workload(trial.case) for trial in (base, head))
    first, second = ours.call.samples, theirs.call.samples
    apart = movement.output_change_percent(first, second) or 0
    if _shapes(first) == _shapes(second) and apart <= _SAME_INPUTS_PERCENT:
        return base.outputs, head.outputs
    if base.case.inputs != head.case.inputs or len(first) != len(second):
        return None
    if _is_real(head.case.inputs) or _are_same_pictures(first, second):
        return base.outputs, head.outputs  # Each model took them in its own way.
    # A float model can take whatever a quantised one got, and not the other way round.
    if any(tensor.scale for tensor in second[0]):
        before = _outputs_for(base, ours, second)
        return (before, head.outputs) if before else None
    after = _outputs_for(head, theirs, first)
    return (base.outputs, after) if after else None


def _are_same_pictures(first: Sequence[Sample], second: Sequence[Sample]) -> bool:
    """Whether they are the same generated pictures, and one model takes them as raw pixels."""
    if len(first[0]) != 1 or len(second[0]) != 1:
        return False
    (ours,), (theirs,) = first[0], second[0]
    if ours.data.shape != theirs.data.shape or not layouts.of(ours.data.shape):
        return False
    is_raw = [bool(np.ptp(real(tensor)) > 50) for tensor in (ours, theirs)]
    return is_raw[0] != is_raw[1]


def _outputs_for(trial: Trial, own: Workload, samples: Sequence[Sample]) -> tuple[Sample, ...]:
    """The trial's outputs for the real values of another model's inputs, if it can take them."""
    converted = []
    for like, sample in zip(own.call.samples, samples, strict=True):
        named = {tensor.name: tensor for tensor in sample}
        ordered = [named[t.name] for t in like] if all(t.name in named for t in like) else sample
        tensors = list(map(_converted, ordered, like))
        if len(like) != len(sample) or None in tensors:
            return ()
        converted.append(tuple(filter(None, tensors)))
    return trial.outputs_for(converted)


def _converted(tensor: Tensor, like: Tensor) -> Tensor | None:
    tensor = movement.with_channels_like(tensor, {like.data.shape})
    if tensor.data.shape != like.data.shape:
        return None
    if is_discrete(tensor) or is_discrete(like) or tensor.data.dtype.kind == "c":
        # One engine's token ids have 32 bits, and another's 64.
        is_alike = tensor.dtype == like.dtype or {tensor.dtype, like.dtype} == {"int32", "int64"}
        return replace(like, data=tensor.data.astype(like.data.dtype)) if is_alike else None
    return replace(like, data=layouts.encode(real(tensor).reshape(like.data.shape), like.spec))


def _shapes(samples: Sequence[Sample]) -> list[list[tuple[int, ...]]]:
    return [sorted(tensor.data.shape for tensor in sample) for sample in samples]
