"""The comparison in a task's own terms: what a difference means to the app."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.accuracy import boxes, figures, tasks
from farm.accuracy.tasks import ClassScores, Decoded, Detections, Keypoints, LabelMap, Picture
from farm.accuracy.values import by_name, comparable, finite_pieces
from farm.records.accuracy import Task, TaskVerdict
from farm.records.tensors import Sample

_TOP_K = 5
_NEAR = 0.05  # of the image for a keypoint, and of the range for a picture's value


def compare(
    task: Task | None,
    inputs: Sample,
    references: Sequence[Sample],
    outputs: Sequence[Sample],
    preferred: int | None = None,
) -> TaskVerdict | None:
    """The verdict on the sample that agrees least, or on the `preferred` one if that disagrees too.

    With no `task` given, it is recognised from the reference. None if there is no task, or the
    outputs do not have its shapes.
    """
    task = task or tasks.recognise(inputs, references)
    verdicts = []
    for index, (expected, actual) in enumerate(zip(references, outputs, strict=True)):
        named = by_name(actual)
        if task in ("ssd", "detector") or all(comparable(t, named.get(t.name)) for t in expected):
            ordered = tuple(named[t.name] for t in expected if t.name in named)
            sides = (
                tasks.decode(task, inputs, one, reference=expected) for one in (expected, ordered)
            )
            verdicts += [
                replace(_compare(task, *pair), sample=index) for pair in zip(*sides, strict=False)
            ]
    return min(
        verdicts,
        key=lambda v: (
            v.agreement == 1,
            v.sample != preferred,
            v.agreement,
            -len(v.reference_boxes),
        ),
        default=None,
    )


def _compare(task: Task, expected: Decoded, actual: Decoded) -> TaskVerdict:
    match expected, actual:
        case Detections(), Detections():
            return _boxes(task, expected, actual)
        case ClassScores(), ClassScores():
            agreement, message = _classes(expected, actual)
        case LabelMap(), LabelMap():
            agreement, message = _label_maps(expected, actual)
        case Keypoints(), Keypoints():
            agreement, message = _keypoints(expected, actual)
        case Picture(), Picture():
            agreement, message = _pictures(expected, actual)
    return TaskVerdict(task, agreement, message, expected.output)


def top_classes(
    wanted: NDArray[Any], found: NDArray[Any]
) -> tuple[int, NDArray[Any], NDArray[Any]]:
    """The item of a batch that agrees least, its top classes, and which of those agree."""
    k = min(_TOP_K, max(1, wanted.shape[1] // 2))
    top = np.argsort(-found, axis=1, kind="stable")[:, :k]
    # Quantised scores tie, and any of the tied classes is right.
    hits = np.take_along_axis(wanted, top, 1) >= np.sort(wanted, axis=1)[:, [-k]]
    hits &= ~np.isnan(np.take_along_axis(found, top, 1))
    row = int(hits.sum(axis=1).argmin())
    return row, top[row], hits[row]


def _classes(expected: ClassScores, actual: ClassScores) -> tuple[float, str]:
    wanted, found = expected.scores, actual.scores
    row, top, hits = top_classes(wanted, found)
    for side, scores in (("device", found[row]), ("reference", wanted[row])):
        if np.isnan(scores).all():
            return 0.0, f"The {side} has no top class: all of its scores are NaN."
    if np.ptp(wanted[row]) and (found[row] == found[row, 0]).all():
        return 0.0, "The device has no top class: all of its scores are equal."
    best, chosen = int(np.nanargmax(wanted[row])), int(top[0])
    first = (
        f"The top class is the same ({chosen})"
        if wanted[row, chosen] == wanted[row, best]
        else f"The top class is {chosen}, not {best}"
    )
    rest = f"; {hits.sum()} of the top {len(top)} agree" if len(top) > 1 else ""
    return float(hits.mean()), f"{first}{rest}."


def _label_maps(expected: LabelMap, actual: LabelMap) -> tuple[float, str]:
    wanted, found = expected.labels, actual.labels
    # Weighted by area, so that a class of three pixels does not decide it.
    same = np.count_nonzero(wanted == found)
    background = np.count_nonzero((wanted == 0) & (found == 0))
    if background == wanted.size:
        return 1.0, "Both masks are all background."
    iou = float((same - background) / (wanted.size - background))
    classes = np.unique(wanted)
    lost = len(np.setdiff1d(classes, found))
    missing = f"; the device lacks {lost} of the {len(classes)} classes" if lost else ""
    return iou, f"The masks overlap with IoU {iou:.3f}{missing}."


def _keypoints(expected: Keypoints, actual: Keypoints) -> tuple[float, str]:
    wanted, found = expected.points, actual.points
    ours, theirs = (side[:, 2] >= tasks.SHOWN_SCORE for side in (wanted, found))
    if not (shown := np.count_nonzero(ours | theirs)):
        return 1.0, "Neither side is sure of any keypoint."
    distances = np.linalg.norm(wanted[:, :2] - found[:, :2], axis=1)
    same = np.count_nonzero(ours & theirs & (distances <= _NEAR * max(1, wanted[:, :2].max())))
    return same / shown, f"Of the {shown} keypoints that a side is sure of, {same} agree."


def _pictures(expected: Picture, actual: Picture) -> tuple[float, str]:
    wanted, found = expected.tensor, actual.tensor
    measured = figures.measure(wanted, found)
    if not measured.noise:
        return 1.0, "The pictures are the same."
    span = (float(wanted.data.max()) - float(wanted.data.min())) * (wanted.scale or 1)
    span = span if 0 < span < math.inf else 1.0
    pieces = finite_pieces(wanted, found)
    off = sum(np.count_nonzero(np.abs(error) > _NEAR * span) for _, _, error in pieces)
    psnr_db = 10 * math.log10(span**2 * wanted.data.size / measured.noise)
    visible = f"; {off:,} of {wanted.data.size:,} values are visibly off" if off else ""
    return float(
        1 - off / wanted.data.size
    ), f"The picture has a PSNR of {psnr_db:.1f} dB{visible}."


def _boxes(task: Task, expected: Detections, actual: Detections) -> TaskVerdict:
    wanted, found = expected.boxes, actual.boxes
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
    return TaskVerdict(task, agreement, message, expected.output, 0, wanted, found)
