"""How far a changed model's outputs moved from those of the model before it."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from farm.accuracy import boxes, detections, figures, tasks
from farm.accuracy.tasks import ClassScores, Decoded, Detections, LabelMap
from farm.accuracy.values import Values, by_name, is_discrete
from farm.records.accuracy import Task
from farm.records.tensors import Sample, Tensor


def output_change_percent(
    base_outputs: Sequence[Sample], head_outputs: Sequence[Sample]
) -> float | None:
    """The change of the output that moved most, over all samples of the same inputs.

    That is the norm of the difference as a share of the base's norm, or for labels and text the
    share of elements that differ. None if the two sides have no output in common.
    """
    if len(base_outputs) != len(head_outputs):
        return None
    sums: dict[str, tuple[float, float]] = {}
    layout = detections.layout(base_outputs) if base_outputs else None
    for base, head in zip(base_outputs, head_outputs, strict=True):
        for before, after in _pairs(*(detections.aligned(layout, base, s) for s in (base, head))):
            moved, size = _movement(before, after)
            moved_so_far, size_so_far = sums.get(before.name, (0.0, 0.0))
            sums[before.name] = (moved_so_far + moved, size_so_far + size)
    changes = (math.sqrt(moved / size) if size else bool(moved) for moved, size in sums.values())
    return max((100.0 * change for change in changes), default=None)


def decisions_alike(
    task: Task | None, inputs: Sample, base: Sequence[Sample], head: Sequence[Sample]
) -> Values | None:
    """For each sample, the share of classes, boxes or pixels on which the two models agree.

    None if the outputs hold no such decisions.
    """
    task = task or tasks.recognise(inputs, base)
    shares = []
    for sides in zip(base, head, strict=True):
        before, after = (tasks.decode(task, inputs, outputs)[:1] for outputs in sides)
        if not (before and after) or (share := _alike(before[0], after[0])) is None:
            return None
        shares.append(share)
    return np.array(shares)


def with_channels_like(tensor: Tensor, shapes: Collection[tuple[int, ...]]) -> Tensor:
    """The tensor with its channels moved first or last, if only that gives it one of the shapes."""
    data = tensor.data
    layouts = [data, np.moveaxis(data, 1, -1), np.moveaxis(data, -1, 1)] if data.ndim > 2 else []
    return replace(tensor, data=next((one for one in layouts if one.shape in shapes), data))


def _alike(before: Decoded, after: Decoded) -> float | None:
    match before, after:
        case ClassScores(), ClassScores() if before.scores.shape == after.scores.shape:
            return float(np.mean(before.scores.argmax(1) == after.scores.argmax(1)))
        case Detections(), Detections():
            return boxes.share_matched(before.boxes, after.boxes)
        case LabelMap(), LabelMap() if before.labels.shape == after.labels.shape:
            return float(np.mean(before.labels == after.labels))
    return None


def _pairs(base: Sample, head: Sample) -> list[tuple[Tensor, Tensor]]:
    """Pairs outputs by name, or by shape and position if a conversion has renamed them."""
    named = by_name(head)
    pairs = [(tensor, named[tensor.name]) for tensor in base if tensor.name in named]
    if len(pairs) < len(base) == len(head):
        by_shape = (sorted(side, key=lambda tensor: tensor.data.shape) for side in (base, head))
        pairs = list(zip(*by_shape, strict=True))
    return [
        (before, after)
        for before, after in pairs
        if before.data.shape == after.data.shape and is_discrete(before) == is_discrete(after)
    ]


def _movement(before: Tensor, after: Tensor) -> tuple[float, float]:
    """The squares of the change and of the size that it is measured against."""
    if is_discrete(before):
        return float(np.count_nonzero(before.data != after.data)) ** 2, before.data.size**2
    found = figures.measure(before, after)
    if not np.array_equal(np.isfinite(before.data), np.isfinite(after.data)):
        return max(found.signal, 1.0), max(found.signal, 1.0)
    return found.noise, found.signal
