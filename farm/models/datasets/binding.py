"""Fits a data set to a model: which inputs it fills, and how the outputs are scored."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.accuracy import tasks
from farm.accuracy.tasks import planes
from farm.accuracy.values import by_name, is_discrete, real
from farm.models import prompts, reference, workloads
from farm.models.datasets import class_names, own_scorer, passages
from farm.models.datasets.class_names import Reading
from farm.models.datasets.passages import PassageFeeder
from farm.models.datasets.samples import Feeder, Fetch, Samples
from farm.models.description import describe
from farm.quality import classification, scores, segmentation
from farm.quality.classification import ClassScorer
from farm.quality.detection import DetectionScorer
from farm.quality.language import TextScorer
from farm.quality.own_function import FunctionScorer
from farm.quality.scorer import ClassMap, Decision, Scorer
from farm.quality.segmentation import MaskScorer
from farm.records.accuracy import Task
from farm.records.datasets import Dataset
from farm.records.errors import UsageError, nearest
from farm.records.models import Input, Workload
from farm.records.tensors import Sample, Tensor

_FIRST_SAMPLES = 4  # are run on the desktop, to see what the model gives
_DECIDING_SAMPLES = 32  # choose between the readings of the labels
_DETECTORS = ("ssd", "detector", "yolo")


@dataclass(frozen=True, eq=False)
class Binding:
    """One model with one data set."""

    dataset: Dataset
    workload: Workload  # whose samples are replaced with the data set's
    given: Mapping[str, Input]
    samples: Samples
    feeder: Feeder | PassageFeeder
    scorer: Scorer
    reading: Reading

    def on_desktop(self, chosen: Sequence[int], keep: bool = True) -> list[Decision] | str:
        """The desktop's decisions on these samples, or why there are none."""
        inputs = list(map(self.feeder.inputs, chosen))
        found = reference.run(workloads.with_samples(self.workload, inputs), keep=keep)
        return found.failure or list(map(self.scorer.decide, chosen, inputs, found.outputs))

    def desktop_percent(self, chosen: Sequence[int]) -> float | None:
        decisions = self.on_desktop(chosen)
        if isinstance(decisions, str):
            return None
        return scores.main_percent(self.scorer.totals(chosen, decisions))

    def fed_as(self, dataset: Dataset) -> "Binding":
        """The same, with another normalisation or order of the channels."""
        return replace(self, feeder=_feeder(self.samples, dataset, self.workload, self.given))


def bind(
    subject: str,
    dataset: Dataset,
    workload: Workload,
    given: Mapping[str, Input],
    task: Task | None = None,
    fetch: Fetch | None = None,
) -> Binding:
    """Raises UsageError if the data set does not fit the model, which `subject` names."""
    samples, workload = Samples(dataset, fetch), workloads.first_frames(workload)
    try:
        if samples.index.kind == "text" or workload.turn:
            _check_text(samples, workload)
            text, plain = samples.index.passages, Reading(ClassMap())
            parts = PassageFeeder(text), TextScorer(text), plain
            return Binding(dataset, workload, given, samples, *parts)
        feeder = _feeder(samples, dataset, workload, given)
        for example in samples.index.examples:
            feeder.inputs(example)
        first = samples.spread(_FIRST_SAMPLES)
        inputs = list(map(feeder.inputs, first))
        outputs = reference.run(workloads.with_samples(workload, inputs)).outputs
        maker = _ScorerMaker(dataset, workload, samples, feeder, inputs[0], outputs)
        options = [
            Binding(dataset, workload, given, samples, feeder, scorer, reading)
            for scorer, reading in maker.options(task)
        ]
        for sample, *tensors in zip(first, inputs, outputs, strict=False):
            options[0].scorer.decide(sample, *tensors)
    except UsageError as error:
        raise UsageError(f"The data set {samples.place} does not fit {subject}: {error}") from None
    if len(options) == 1 or samples.index.kind == "none":
        return options[0]
    deciding = samples.spread(_DECIDING_SAMPLES)
    return max(options, key=lambda option: option.desktop_percent(deciding) or 0)


def _check_text(samples: Samples, workload: Workload) -> None:
    if not (samples.index.passages and workload.turn):
        raise UsageError("text is for language models, and they take nothing else.")
    context = describe(workload.model).context_tokens
    if context and context < (needed := passages.MAX_BYTES + prompts.SPARE_TOKENS):
        raise UsageError(
            f"its passages need a context of {needed} tokens, and the model has {context}. Export "
            "the model with a longer cache."
        )


def _feeder(
    samples: Samples, dataset: Dataset, workload: Workload, given: Mapping[str, Input]
) -> Feeder:
    signature = describe(workload.model).signature(workload.call.signature)
    return Feeder(samples, dataset, signature, given, workload.call.samples[0])


class _ScorerMaker:
    """Chooses the scorer from the kind of the labels and the desktop's first outputs."""

    def __init__(
        self,
        dataset: Dataset,
        workload: Workload,
        samples: Samples,
        feeder: Feeder,
        inputs: Sample,
        outputs: Sequence[Sample],
    ) -> None:
        self.dataset, self.samples, self.index = dataset, samples, samples.index
        self.model, self.resize, self.inputs = workload.model, feeder.resize, inputs
        ports = describe(workload.model).signature(workload.call.signature).outputs
        # A model that only a device can run is known by what it declares.
        declared = (p.spec for p in ports if p.spec.dtype != "string")
        self.outputs = outputs or [
            tuple(Tensor(s.name, np.zeros(s.shape, s.dtype), s.scale) for s in declared)
        ]
        if name := dataset.output:
            name = next((port.name for port in ports if port.tensor_name == name), name)
            known = by_name(self.outputs[0])
            if name not in known:
                raise UsageError(f"the model has no output {name!r}. {nearest(name, known)}")
            self.outputs = [(by_name(sample)[name],) for sample in self.outputs]

    def options(self, task: Task | None) -> list[tuple[Scorer, Reading]]:
        """A scorer for each reading of the labels that fits."""
        if self.index.scorer:
            return [self._own()]
        task = task or tasks.recognise(self.inputs, self.outputs)
        kind = self.index.kind
        if kind == "boxes" or (kind == "none" and task in _DETECTORS):
            return list(self._detection(task))
        if kind == "masks" or (kind == "none" and task in ("mask", "label-map")):
            return [self._segmentation()]
        return list(self._classification(task))

    def _names(self) -> list[str]:
        return class_names.of_model(self.model, self.dataset)

    def _misfit(self, needed: str) -> UsageError:
        listed = ", ".join(f"{t.name} {list(t.data.shape)}" for t in self.outputs[0])
        return UsageError(
            f"that needs {needed}, and the model gives {listed}. Set the model's `task`, or name "
            "the data set's `output` or a `scorer` of your own."
        )

    def _own(self) -> tuple[Scorer, Reading]:
        index, samples = self.index, self.samples
        function = own_scorer.load(index.scorer, index.scorer_source)
        classes = ClassMap(titles=tuple(index.classes))
        scorer = FunctionScorer(
            index.scorer, function, classes, index.labels, samples.truth, samples.name
        )
        return scorer, Reading(classes)

    def _classification(self, task: Task) -> Iterator[tuple[Scorer, Reading]]:
        fitting = list(filter(classification.could_hold_classes, self.outputs[0]))
        if len(fitting) != 1 or task not in ("classifier", "tensor"):
            raise self._misfit("one output with a score for each class")
        name, count = fitting[0].name, classification.class_count(fitting[0])
        values = np.concatenate([real(by_name(sample)[name]) for sample in self.outputs])
        boundary = 0.5 if ((values >= 0) & (values <= 1)).all() else 0.0
        for reading in class_names.for_classifier(self.index, self.dataset, self._names(), count):
            yield ClassScorer(name, count, reading.classes, self.index.labels, boundary), reading

    def _detection(self, task: Task) -> Iterator[tuple[Scorer, Reading]]:
        decoded = [one for one in self.outputs if tasks.decode(task, self.inputs, one)]
        if task not in _DETECTORS or not decoded:
            raise self._misfit("a detector that farm recognises (SSD, YOLO or a list of boxes)")
        index = self.index
        for reading in class_names.for_detector(index, self.dataset, self._names()):
            sources = reading.classes, index.sizes, index.objects
            yield DetectionScorer(task, decoded[0], self.resize, *sources), reading

    def _segmentation(self) -> tuple[Scorer, Reading]:
        tensor = next((one for one in self.outputs[0] if planes.size(one)), None)
        if tensor is None:
            raise self._misfit("an output with a class, or the classes' scores, for each pixel")
        values, names = self.index.class_ids, self._names()
        height, width = planes.size(tensor) or (1, 1)
        count = max(tensor.data.size // (height * width), 2)
        table = np.arange(max([*values, segmentation.IGNORED]) + 1) + (
            self.dataset.label_offset or 0
        )
        if count == 2 and set(values) <= {0, segmentation.IGNORED}:
            table[segmentation.IGNORED] = 1  # a mask in black and white
        elif count <= segmentation.IGNORED:
            table[segmentation.IGNORED] = -1
        highest = int(table[values].max(initial=0))
        if is_discrete(tensor) and tensor.data.size == height * width:
            count = max(len(names), highest + 1, int(tensor.data.max()) + 1)
        if highest >= count:
            value = next(value for value in values if table[value] >= count)
            masks = (at for at in range(len(self.index)) if value in self.samples.mask(at))
            example = next((f" (in {self.index.masks[at]})" for at in masks), "")
            raise UsageError(
                f"the label {value}{example} is out of range: the model has {count} classes, from "
                f"0 to {count - 1}. Mend the masks; {segmentation.IGNORED} marks a pixel to ignore."
            )
        titles = names if len(names) == count else list(map(str, range(count)))
        classes = ClassMap(tuple(range(count)), tuple(titles))
        mask = partial(_mask_for_model, self.samples, table) if self.index.masks else None
        return MaskScorer(tensor, count, self.resize, classes, mask), Reading(classes)


def _mask_for_model(samples: Samples, table: NDArray[Any], sample: int) -> NDArray[Any]:
    return np.asarray(table[samples.mask(sample)])
