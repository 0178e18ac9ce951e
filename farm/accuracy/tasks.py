"""The comparison in a task's own terms: what a difference means to the app."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.accuracy import boxes, ssd
from farm.accuracy.values import Values, by_name, comparable, is_discrete, parts, real
from farm.records.accuracy import Box, Task, TaskVerdict
from farm.records.tensors import Sample, Tensor

_TOP_K = 5
_YOLO_SCORE = 0.25
_YOLO_BOXES = 100
_YOLO_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32))
_MIN_MASK_SIDE = 16


def compare(
    task: Task | None,
    inputs: Sample,
    references: Sequence[Sample],
    outputs: Sequence[Sample],
) -> TaskVerdict | None:
    """On the sample that agrees least. With no `task` given, it is recognised from the reference.

    None if there is no task, or the outputs do not have its shapes.
    """
    image = _image_size(inputs)
    task = task or _recognised(image, references)
    verdicts = []
    for index, (expected, actual) in enumerate(zip(references, outputs, strict=True)):
        named = by_name(actual)
        fits = all(comparable(tensor, named.get(tensor.name)) for tensor in expected)
        if fits and (verdict := _compare_one(task, image, expected, named)):
            verdicts.append(replace(verdict, sample=index))
    return min(verdicts, key=lambda v: (v.agreement, -len(v.reference_boxes)), default=None)


def is_distribution(tensor: Tensor) -> bool:
    """Whether it looks like one softmax. Quantising many small values loses some of their sum."""
    if is_discrete(tensor) or not _is_vector(tensor) or tensor.data.size > 100_000:
        return False
    values = real(tensor)
    slack = min(0.7, 1e-3 + tensor.scale * values.size / 2)
    return bool(values.min() >= 0 and abs(values.sum() - 1) <= slack)


def _recognised(image: tuple[int, int] | None, references: Sequence[Sample]) -> Task:
    first = references[0]
    if ssd.layout(first):
        return "ssd"
    if image and any(_yolo_axis(tensor, image) for tensor in first):
        return "yolo"
    if len(first) == 1 and all(is_distribution(sample[0]) for sample in references):
        return "classifier"
    if image and first and all(_covers(tensor, image) for tensor in first):
        return "mask"
    return "tensor"


def _compare_one(
    task: Task, image: tuple[int, int] | None, expected: Sample, actual: dict[str, Tensor]
) -> TaskVerdict | None:
    if task == "ssd" and (names := ssd.layout(expected)):
        found = ssd.detections(names, tuple(actual.values()))
        return _boxes("ssd", names.boxes, ssd.detections(names, expected), found)
    ways: dict[Task, Callable[[Tensor, Tensor], TaskVerdict | None]] = {
        "classifier": _classes,
        "mask": _masks,
        "yolo": lambda wanted, found: _yolo(wanted, found, image),
    }
    numeric = [t for t in expected if task in ways and t.data.size and t.data.dtype.kind in "fiub"]
    verdicts = filter(None, (ways[task](tensor, actual[tensor.name]) for tensor in numeric))
    return min(verdicts, key=lambda verdict: verdict.agreement, default=None)


def _image_size(inputs: Sample) -> tuple[int, int] | None:
    return next(filter(None, (_plane(t) for t in inputs if t.data.ndim == 4)), None)


def _plane(tensor: Tensor) -> tuple[int, int] | None:
    """Height and width, for [N,H,W], [N,H,W,C] and [N,C,H,W]."""
    shape = tensor.data.shape
    if len(shape) not in (3, 4):
        return None
    height, width = shape[2:] if _channels_first(tensor) else shape[1:3]
    return (height, width) if min(height, width) >= _MIN_MASK_SIDE else None


def _channels_first(tensor: Tensor) -> bool:
    shape = tensor.data.shape
    return len(shape) == 4 and shape[1] != shape[2] and shape[1] < min(shape[2:])


def _covers(tensor: Tensor, image: tuple[int, int]) -> bool:
    """Whether it has a value or a few for each pixel, at half the resolution or better."""
    plane = _plane(tensor)
    return bool(plane and plane[0] * image[1] == plane[1] * image[0] and 2 * plane[0] >= image[0])


def _is_vector(tensor: Tensor) -> bool:
    return tensor.data.ndim > 0 and tensor.data.size == max(tensor.data.shape) > 1


def _classes(expected: Tensor, actual: Tensor) -> TaskVerdict | None:
    if expected.data.ndim == 0 or (classes := np.squeeze(expected.data).shape[-1:]) == ():
        return None
    wanted, found = (np.nan_to_num(real(t)).reshape(-1, *classes) for t in (expected, actual))
    k = min(_TOP_K, max(1, classes[0] // 2))
    top = np.argsort(-found, axis=1, kind="stable")[:, :k]
    # Quantised scores tie, and any of the tied classes is right.
    hits = np.take_along_axis(wanted, top, 1) >= np.sort(wanted, axis=1)[:, [-k]]
    row = int(hits.sum(axis=1).argmin())
    best, chosen = int(wanted[row].argmax()), int(top[row, 0])
    first = (
        f"The top class is the same ({chosen})"
        if wanted[row, chosen] == wanted[row, best]
        else f"The top class is {chosen}, not {best}"
    )
    rest = f"; {hits[row].sum()} of the top {k} agree" if k > 1 else ""
    return TaskVerdict("classifier", float(hits[row].mean()), f"{first}{rest}.", expected.name)


def _masks(expected: Tensor, actual: Tensor) -> TaskVerdict | None:
    if _plane(expected) is None:
        return None
    is_probability = all(real(expected, part).min() >= 0 for part in parts(expected))
    threshold = 0.5 if is_probability else 0.0
    wanted, found = _labels(expected, threshold), _labels(actual, threshold)
    # Weighted by area, so that a class of three pixels does not decide it.
    same = np.count_nonzero(wanted == found)
    background = np.count_nonzero((wanted == 0) & (found == 0))
    if background == wanted.size:
        return TaskVerdict("mask", 1.0, "Both masks are all background.", expected.name)
    iou = float((same - background) / (wanted.size - background))
    return TaskVerdict("mask", iou, f"The masks overlap with IoU {iou:.3f}.", expected.name)


def _labels(tensor: Tensor, threshold: float) -> NDArray[Any]:
    """The class of each pixel; 0 is the background."""
    data, axis = tensor.data, 1 if _channels_first(tensor) else -1
    if data.ndim == 4 and data.shape[axis] > 1:
        kind = np.min_scalar_type(data.shape[axis])
        rows = (row for image in np.moveaxis(data, axis, -1) for row in image)
        return np.stack([row.argmax(-1).astype(kind) for row in rows])
    if is_discrete(tensor):
        return data
    return data > (threshold / tensor.scale + tensor.zero_point if tensor.scale else threshold)


def _yolo_axis(tensor: Tensor, image: tuple[int, int]) -> int | None:
    """The axis that has a candidate, or three, for each cell of YOLO's grids."""
    shape = tensor.data.shape
    if len(shape) != 3 or shape[0] != 1 or min(shape[1:]) < 5:
        return None
    cells = {sum((image[0] // s) * (image[1] // s) for s in strides) for strides in _YOLO_STRIDES}
    return next((a for a in (2, 1) if shape[a] in cells or shape[a] / 3 in cells), None)


def _yolo(expected: Tensor, actual: Tensor, image: tuple[int, int] | None) -> TaskVerdict | None:
    shape = expected.data.shape
    if len(shape) != 3 or shape[0] != 1 or min(shape[1:]) < 5:
        return None
    axis = (image and _yolo_axis(expected, image)) or int(np.argmax(shape))
    wanted, found = (
        np.moveaxis(np.nan_to_num(real(t), posinf=0, neginf=0).reshape(shape), axis, 1)[0]
        for t in (expected, actual)
    )
    # Exports differ: coordinates in pixels or in fractions, and up to version 7 a row per
    # candidate, with an objectness before the classes.
    in_pixels = wanted[:, :4].max() > 4
    size = np.array(image or wanted[:, 1::-1].max(axis=0).clip(1)) if in_pixels else np.ones(2)
    objectness = axis == 1 and shape[2] > 5
    kept = (_decoded(rows, size, objectness) for rows in (wanted, found))
    return _boxes("yolo", expected.name, *kept)


def _decoded(rows: Values, size: Values, objectness: bool) -> tuple[Box, ...]:
    """A row is the centre's x and y, the width and height, and the scores."""
    scores = rows[:, 5:] * rows[:, 4:5] if objectness else rows[:, 4:]
    sure = scores.max(axis=1) >= _YOLO_SCORE
    centre, half = rows[sure, 1::-1] / size, rows[sure, 3:1:-1] / size / 2
    corners = np.hstack([centre - half, centre + half])
    labels = scores[sure].argmax(axis=1).astype(np.float64)
    return boxes.suppress(corners, labels, scores[sure].max(axis=1), _YOLO_BOXES)


def _boxes(task: Task, name: str, wanted: tuple[Box, ...], found: tuple[Box, ...]) -> TaskVerdict:
    same, most = len(boxes.matched(wanted, found)), max(len(wanted), len(found))
    after = " after NMS" if task == "yolo" else ""
    if not most:
        message = f"Neither side has any boxes{after}."
    elif same == most:
        message = f"The same boxes{after}: {same} of {most}."
    else:
        others = f", and {len(found) - same} of its own" if len(found) > same else ""
        message = f"The device has {same} of the reference's {len(wanted)} boxes{after}{others}."
    agreement = same / most if most else 1.0
    return TaskVerdict(task, agreement, message, name, reference_boxes=wanted, device_boxes=found)
