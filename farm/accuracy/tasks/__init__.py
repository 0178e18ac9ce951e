"""Recognises a model's task from its tensors, and decodes its outputs into the task's terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.accuracy import boxes, detections
from farm.accuracy.detections import BOX, LABEL, SCORE
from farm.accuracy.tasks import planes, yolo
from farm.accuracy.values import Values, by_name, is_discrete, real
from farm.records.accuracy import Box, Task
from farm.records.tensors import Sample, Tensor

SHOWN_SCORE = 0.25  # apps usually show the detections and keypoints that score at least this


@dataclass(frozen=True, eq=False)
class ClassScores:
    output: str
    scores: Values  # a row for each item of the batch, and a column for each class


@dataclass(frozen=True, eq=False)
class Detections:
    output: str
    boxes: tuple[Box, ...]  # the best first


@dataclass(frozen=True, eq=False)
class LabelMap:
    output: str
    labels: NDArray[Any]  # [batch, height, width], at the output's own resolution


@dataclass(frozen=True, eq=False)
class Keypoints:
    output: str
    points: Values  # a row for each: its two coordinates as the model gives them, and its score


@dataclass(frozen=True, eq=False)
class Picture:
    output: str
    tensor: Tensor


Decoded = ClassScores | Detections | LabelMap | Keypoints | Picture


def recognise(inputs: Sample, references: Sequence[Sample]) -> Task:
    """The task, from the inputs of the first sample and the outputs of all samples."""
    first, image = references[0], planes.image(inputs)
    if layout := detections.layout(references):
        return "detector" if layout.columns else "ssd"
    if image and any(yolo.candidate_axis(tensor, image) for tensor in first):
        return "yolo"
    if len(first) == 1 and all(_is_distribution(sample[0]) for sample in references):
        return "classifier"
    if not (image and first):
        return "tensor"
    if len(first) == 1 and all(is_keypoints(sample[0]) for sample in references):
        return "keypoints"
    if all(planes.covers(tensor, image) for tensor in first):
        if is_discrete(first[0]) and planes.channels(first[0].data) != 3:
            return "label-map"
        return "picture" if planes.is_picture(first[0], image) else "mask"
    return "tensor"


def decode(
    task: Task,
    inputs: Sample,
    outputs: Sample,
    least_score: float | None = None,
    reference: Sample | None = None,
) -> list[Decoded]:
    """Decodes each output that has the task's shape, in the model's order; empty if none has.

    Detections below `least_score` are left out. By default that is none of SSD's, which has a
    threshold of its own, and `SHOWN_SCORE` for the others. Conventions that shapes do not tell,
    such as pixels or fractions, are read from `reference` if the outputs themselves may be wrong.
    """
    image, reference = planes.image(inputs), reference or outputs
    if least_score is None:
        least_score = 0.0 if task == "ssd" else SHOWN_SCORE
    if task in ("ssd", "detector"):
        return _listed(reference, outputs, image, least_score)
    found: list[Decoded] = []
    like = by_name(reference)
    for tensor in (t for t in outputs if t.data.size and t.data.dtype.kind in "fiub"):
        name, shape = tensor.name, tensor.data.squeeze().shape
        if task == "classifier" and shape:
            scores = np.nan_to_num(real(tensor), nan=np.nan)  # Only infinities become numbers.
            found.append(ClassScores(name, scores.reshape(-1, shape[-1])))
        elif task == "yolo" and yolo.is_table(tensor):
            found.append(Detections(name, yolo.decoded(tensor, like[name], image, least_score)))
        elif task == "keypoints" and shape[-1:] == (3,):
            found.append(Keypoints(name, np.nan_to_num(real(tensor)).reshape(-1, 3)))
        elif task in ("mask", "label-map") and planes.size(tensor):
            found.append(LabelMap(name, planes.labels(tensor, like[name])))
        elif task == "picture" and planes.size(tensor):
            found.append(Picture(name, tensor))
    return found


def is_keypoints(tensor: Tensor) -> bool:
    """Whether it is a list of points, each with two coordinates and a score."""
    shape = tensor.data.squeeze().shape
    if is_discrete(tensor) or len(shape) != 2 or not shape[0] > tensor.data.shape[-1] == 3:
        return False
    scores = real(tensor)[2::3]
    return bool(scores.min() >= 0 and scores.max() <= 1)


def _is_distribution(tensor: Tensor) -> bool:
    """Whether it looks like one softmax. Quantising many small values loses some of their sum."""
    if is_discrete(tensor) or tensor.data.squeeze().ndim != 1 or tensor.data.size > 100_000:
        return False
    values = real(tensor)
    slack = min(0.7, 1e-3 + tensor.scale * values.size / 2)
    return bool(values.size and values.min() >= 0 and abs(values.sum() - 1) <= slack)


def _listed(
    reference: Sample, outputs: Sample, image: Tensor | None, least_score: float
) -> list[Decoded]:
    if not (layout := detections.layout([reference])):
        return []
    like, rows = (layout.decoded(by_name(one)) for one in (reference, outputs))
    if like is None or rows is None:
        return []
    corners = rows[:, BOX]
    # SSD's post-processing gives top, left, bottom, right. Other detectors start with the left.
    if not layout.count:
        corners = corners[:, [1, 0, 3, 2]]
    if image and yolo.is_in_pixels(like[:, BOX]):
        corners = corners / np.tile(planes.size(image) or (1, 1), 2)
    found = map(boxes.box, corners, rows[:, LABEL], rows[:, SCORE])
    return [Detections(layout.boxes, tuple(box for box in found if box.score >= least_score))]
