"""A mismatch as pictures: in its task's own terms, and output by output."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import Image

from farm.accuracy import detections
from farm.accuracy.boxes import matched
from farm.accuracy.tasks.agreement import top_classes
from farm.accuracy.values import by_name
from farm.records.accuracy import Accuracy, Box, OutputVerdict, TaskVerdict
from farm.records.tensors import Sample, Tensor, TensorSpec
from farm.reports import raster
from farm.reports.evidence import Evidence, channels_last, examine, real
from farm.reports.raster import Array
from farm.store import Store, overview
from farm.store.files import Gone
from farm.store.tensors import Origin

_OUTPUTS = 3
_TOP = 5
_MOST_VALUES = 30_000_000  # drawing takes about 20 bytes for each


@dataclass(frozen=True)
class Score:
    label: int
    value: float
    length: float  # 0 to 1
    shared: bool  # whether the other side has this label in its top too


@dataclass(frozen=True)
class Detection:
    box: Box
    shared: bool  # whether the other side has one of its class in its place


@dataclass(frozen=True)
class Pictures:
    outputs: list[Evidence]
    aspect: float = 1.0  # of the input: width over height
    backdrop: str = ""  # the input, for boxes to be drawn on
    boxes: tuple[list[Detection], ...] = ()  # the reference's and the device's, the surest first
    masks: tuple[str, ...] = ()  # the reference's, the device's, and where they differ
    top: tuple[list[Score], ...] = ()  # the reference's and the device's


class _Missing(Exception):
    """A tensor cannot be drawn, for the reason in the message."""


def draw(store: Store, result_id: int, accuracy: Accuracy) -> Pictures:
    wrong = [output for output in accuracy.outputs if output.verdict == "mismatch"]
    ssd = accuracy.task is not None and accuracy.task.task in ("ssd", "detector")
    # Wrong outputs are full of NaN and overflow, which is what the pictures are to show.
    with np.errstate(all="ignore"):
        outputs = [_evidence(store, result_id, output, ssd) for output in wrong[:_OUTPUTS]]
        try:
            return _with_task(store, result_id, accuracy.task, outputs)
        except _Missing:
            return Pictures(outputs)


def _evidence(store: Store, result_id: int, verdict: OutputVerdict, ssd: bool) -> Evidence:
    try:
        return examine(verdict, *_sides(store, result_id, verdict.name, verdict.sample, ssd))
    except _Missing as missing:
        return Evidence(verdict, str(missing))


def _with_task(
    store: Store, result_id: int, task: TaskVerdict | None, outputs: list[Evidence]
) -> Pictures:
    if task is None or task.task in ("tensor", "picture", "keypoints"):
        return Pictures(outputs)
    image = _input_image(store, result_id, task.sample) if task.task != "classifier" else None
    aspect = image.width / image.height if image else 1.0
    if task.task in ("ssd", "detector", "yolo"):
        return Pictures(outputs, aspect, raster.backdrop(image) if image else "", _boxes(task))
    sides = _sides(store, result_id, task.output, task.sample)
    if len({side.data.shape for side in sides}) > 1 or any(s.dtype == "string" for s in sides):
        return Pictures(outputs)
    expected, actual = map(real, sides)
    if task.task == "classifier":
        return Pictures(outputs, top=_top(expected, actual))
    return Pictures(outputs, aspect, masks=_masks(expected, actual, image))


def _boxes(task: TaskVerdict) -> tuple[list[Detection], ...]:
    pairs = matched(task.reference_boxes, task.device_boxes)
    return tuple(
        sorted(
            (Detection(box, at in shared) for at, box in enumerate(side)),
            key=lambda one: -one.box.score,
        )
        for side, shared in ((task.reference_boxes, pairs), (task.device_boxes, pairs.values()))
    )


def _top(expected: Array, actual: Array) -> tuple[list[Score], ...]:
    """The best classes of both sides, for the item of a batch that agrees least."""
    if not expected.size:
        return ()
    batches = [np.atleast_2d(side.squeeze()) for side in (expected, actual)]
    batches = [batch.reshape(len(batch), -1) for batch in batches]
    item = top_classes(*batches)[0]
    sides = [batch[item] for batch in batches]
    best = [np.argsort(-side, kind="stable")[:_TOP].tolist() for side in sides]
    labels = [
        [label for label in top if not np.isnan(side[label])]
        for side, top in zip(sides, best, strict=True)
    ]
    shown = np.concatenate([side[top] for side, top in zip(sides, labels, strict=True)])
    low = float(shown.min(where=np.isfinite(shown), initial=0))
    span = float(shown.max(where=np.isfinite(shown), initial=0)) - low or 1

    def score(side: Array, label: int) -> Score:
        value = float(side[label])
        length = (value - low) / span if np.isfinite(value) else 0
        return Score(label, value, length, all(label in top for top in labels))

    return tuple(
        [score(side, label) for label in top] for side, top in zip(sides, labels, strict=True)
    )


def _masks(expected: Array, actual: Array, image: Image.Image | None) -> tuple[str, ...]:
    wanted, got = channels_last(expected), channels_last(actual)
    if wanted is None or got is None:
        return ()
    if wanted.shape[2] > 1:
        sides = [side.argmax(axis=2) for side in (wanted, got)]
    elif wanted.max() > 1 and (wanted == np.rint(wanted)).all():  # labels
        sides = [np.nan_to_num(side[..., 0]).astype(np.int64) for side in (wanted, got)]
    else:  # logits, or probabilities
        threshold = 0 if wanted.min() < 0 else 0.5
        sides = [(side[..., 0] > threshold).astype(np.int64) for side in (wanted, got)]
    differing = (sides[0] != sides[1]).astype(np.int64)
    return tuple(raster.mask(classes, image) for classes in (*sides, differing))


def _input_image(store: Store, result_id: int, sample: int) -> Image.Image | None:
    """None if there is none to be had: boxes and masks tell enough without it."""
    with suppress(_Missing):
        for spec, sha256 in overview.tensor_specs(store, result_id, "input", sample).items():
            if len(spec.shape) in (3, 4) and spec.dtype != "string":
                pixels = channels_last(real(_read(store, spec, sha256)))
                if pixels is not None and pixels.shape[2] in (1, 3, 4):
                    return raster.photo(pixels[..., :3])
    return None


def _sides(store: Store, result_id: int, name: str, sample: int, ssd: bool = False) -> Sample:
    """The reference's tensor and the device's. A detector's rows may come in any order, with junk
    after them, so they are paired first, which takes all of its outputs.
    """

    def read(origin: Origin) -> Sample:
        specs = overview.tensor_specs(store, result_id, origin, sample)
        if name not in (spec.name for spec in specs):
            raise _Missing(
                f"The database has no {origin} tensor of this name: it was pruned, or never came "
                "back. Run the case again to see it."
            )
        return tuple(_read(store, *item) for item in specs.items() if ssd or item[0].name == name)

    reference, device = read("reference"), read("device")
    layout = detections.layout([reference]) if ssd else None
    sides = (detections.aligned(layout, reference, side) for side in (reference, device))
    return tuple(by_name(side)[name] for side in sides)


def _read(store: Store, spec: TensorSpec, sha256: str) -> Tensor:
    if (size := math.prod(spec.shape)) > _MOST_VALUES:
        raise _Missing(f"It has {size:,} values, and at most {_MOST_VALUES:,} are drawn.")
    try:
        return overview.tensor(store, spec, sha256)
    except Gone as gone:
        raise _Missing(str(gone)) from gone
