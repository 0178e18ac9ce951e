"""Outputs as the quantities that are compared: tables of numbers, and decisions.

A view covers one output, or all outputs of a list of detections, on one sample. It also knows the
standard faults of what it covers, which are planted to test the comparison.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.accuracy import boxes, detections, suppressed, tasks
from farm.accuracy.detections import BOX, LABEL, SCORE, Layout
from farm.accuracy.tasks import planes
from farm.accuracy.values import PIECE, Values, is_discrete, length, real
from farm.records.tensors import Sample, Tensor

Array = NDArray[Any]

STANDARD_ERROR = 0.1  # the size of a standard fault: a tenth off the scale, or as an offset
OFFSET_FAULT = "an offset"
_TENTHS = np.arange(10) / 10  # whether a new detection scores above each of these is a decision
_RANKS, _NEW_DETECTIONS = 0, 4  # positions among the quantities of a list of detections
# An output with more values than the first figure is compared as so many means of neighbours.
_MOST_VALUES, _MEANS = 1 << 20, 1 << 17


@dataclass(frozen=True, eq=False)
class Quantity:
    output: str
    values: Array  # a table of numbers, or decisions
    is_decision: bool = False
    weights: Values | None = None  # of decisions that do not all count the same


class View(ABC):
    outputs: tuple[str, ...]

    @abstractmethod
    def read(self, outputs: Mapping[str, Tensor]) -> Array | None:
        """The values that this view covers. None if they have another shape or type."""

    @abstractmethod
    def quantities(self, values: Array) -> list[Quantity]:
        """Splits what was read into quantities, which are always in the same order."""

    @abstractmethod
    def scaled(self, values: Array, factor: float) -> Array | None:
        """The values times a factor, or None if they are labels and so have no scale."""

    @abstractmethod
    def faults(self, values: Array) -> Iterator[tuple[str, Array]]:
        """The values after each standard fault other than a scale, with the words for it."""


def of(reference: Sample, layout: Layout | None) -> list[View]:
    named = {tensor.name: tensor for tensor in reference}
    views: list[View] = []
    if layout and (rows := layout.decoded(named)) is not None:
        views.append(DetectionView(layout, rows))
    covered = views[0].outputs if views else ()
    for tensor in reference:
        if tensor.name not in covered:
            has_numbers = tensor.data.size and not is_discrete(tensor)
            views.append(NumberView(tensor) if has_numbers else LabelView(tensor))
    return views


def as_table(values: Array) -> Array:
    """A column for each channel, whether the channels are the last axis or the first."""
    is_plane = values.ndim == 4 and planes.channels(values) == 1
    values = values.squeeze()
    if values.ndim < 2 or is_plane:
        return values.reshape(-1, 1)
    first, second, *_ = values.shape
    is_last = values.shape[-1] <= first or (values.ndim > 2 and first == second)
    return values.reshape(-1, values.shape[-1]) if is_last else values.reshape(first, -1).T


class NumberView(View):
    def __init__(self, reference: Tensor) -> None:
        self.outputs, self._spec = (reference.name,), reference.spec
        self.stride = (
            math.ceil(length(reference) / _MEANS) if length(reference) > _MOST_VALUES else 1
        )
        self._suppressed = suppressed.places(reference)
        self._has_scores = tasks.is_keypoints(reference)

    def read(self, outputs: Mapping[str, Tensor]) -> Array | None:
        tensor = outputs.get(self._spec.name)
        if not tensor or (tensor.dtype, tensor.data.shape) != (self._spec.dtype, self._spec.shape):
            return None
        if self.stride == 1:
            values = self._compared(tensor, slice(None))
            return values.reshape(self._spec.shape) if values.size == tensor.data.size else values
        # Uneven weights, so that neighbours which change places show too.
        weights = np.random.default_rng(0).dirichlet(np.ones(self.stride))
        piece, means = math.ceil(PIECE / self.stride) * self.stride, []
        for start in range(0, length(tensor), piece):
            values = np.nan_to_num(self._compared(tensor, slice(start, start + piece)))
            padded = np.pad(values, (0, -values.size % self.stride)).reshape(-1, self.stride)
            means.append(np.einsum("ij,j", padded, weights))
        return np.concatenate(means)

    def _compared(self, tensor: Tensor, part: slice) -> Values:
        values = real(tensor, part)
        values[~np.isfinite(values)] = np.nan
        if self._suppressed is not None:
            values[self._suppressed.reshape(-1)[part]] = np.nan
        return values

    def quantities(self, values: Array) -> list[Quantity]:
        return [Quantity(self._spec.name, as_table(values))]

    def place(self, values: Array, index: int) -> slice:
        """The part of the flat output that the value at `index` of its table stands for."""
        start = int(as_table(np.arange(values.size).reshape(values.shape)).flat[index])
        return slice(start * self.stride, (start + 1) * self.stride)

    def scaled(self, values: Array, factor: float) -> Array:
        return values * factor

    def faults(self, values: Array) -> Iterator[tuple[str, Array]]:
        known = np.nan_to_num(values)
        yield OFFSET_FAULT, values + STANDARD_ERROR * np.sqrt(np.mean(known**2))
        lost = values.copy()
        if self._has_scores:
            lost.reshape(-1, 3)[known[..., 2].argmax()] = 0
        else:
            lost.flat[known.argmax()] = min(known.min(), 0)
        yield "a lost best result", lost
        if self._has_scores:
            yield "halved scores", values * [1, 1, 0.5]
            yield "a tenth off the scale of its points", values * [*[1 - STANDARD_ERROR] * 2, 1]
        yield from _misplaced(values)


class LabelView(View):
    def __init__(self, reference: Tensor) -> None:
        self.outputs = (reference.name,)
        self._spec = reference.spec

    def read(self, outputs: Mapping[str, Tensor]) -> Array | None:
        tensor = outputs.get(self._spec.name)
        if not tensor or (tensor.dtype, tensor.data.shape) != (self._spec.dtype, self._spec.shape):
            return None
        return tensor.data

    def quantities(self, values: Array) -> list[Quantity]:
        return [Quantity(self._spec.name, values.reshape(-1), is_decision=True)]

    def scaled(self, values: Array, factor: float) -> None:
        return None

    def faults(self, values: Array) -> Iterator[tuple[str, Array]]:
        labels, counts = np.unique(values, return_counts=True)
        if len(labels) > 1:
            second, first = labels[np.argsort(counts)[-2:]]
            yield "a lost class", np.where(values == second, first, values)
        yield from _misplaced(values)


class DetectionView(View):
    """Scores are compared by rank, which no close call changes; all else with its partner."""

    def __init__(self, layout: Layout, reference: Values) -> None:
        self.outputs, self.layout, self.reference = layout.outputs, layout, reference

    def read(self, outputs: Mapping[str, Tensor]) -> Array | None:
        return self.layout.decoded(outputs)

    def quantities(self, values: Array) -> list[Quantity]:
        names, scores = self.layout, self.reference[:, SCORE]
        ranked = np.zeros(len(scores) + 1)  # one more, for a detection that the reference lacks
        best = np.sort(values[:, SCORE])[::-1][: len(ranked)]
        ranked[: len(best)] = best
        found = [Quantity(names.scores, ranked[:, None])]
        if scores.any():
            rows = detections.partners(self.reference, values)
            paired = np.vstack([values, np.full(values.shape[1], np.nan)])[rows]
            labels = np.where(rows >= 0, paired[:, LABEL], -1)
            found += [
                Quantity(names.boxes, np.delete(paired, LABEL, axis=1)),
                Quantity(names.boxes, rows >= 0, True, scores / scores.max()),
                Quantity(names.classes, labels, True, scores / scores.max()),
                Quantity(
                    names.scores, self._best_new_score(values) > _TENTHS, True, np.full(10, 0.1)
                ),
            ]
        return found

    def _best_new_score(self, values: Array) -> float:
        """The best score among the detections in places where the reference has none."""
        overlaps = boxes.overlaps(values[:, BOX], self.reference[:, BOX])
        is_new = (overlaps < boxes.SAME_OBJECT_IOU).all(axis=1)
        return float(values[is_new, SCORE].max(initial=0))

    def difference(self, wanted: Array, found: Array, quantity: int, index: int) -> str:
        """In words, how the value at `index` of one of the quantities differs."""
        ours, theirs = (self.quantities(side)[quantity].values for side in (wanted, found))
        if quantity == _RANKS:
            return (
                f"its score at rank {index + 1} is {theirs[index, 0]:.3g}, not {ours[index, 0]:.3g}"
            )
        if quantity == _NEW_DETECTIONS:
            return f"it has a detection with score {self._best_new_score(found):.2g} of its own"
        row = index // ours.shape[1] if ours.ndim > 1 else index
        label, score = self.reference[row, [LABEL, SCORE]]
        subject = f"the detection of class {label:g} with score {score:.2g}"
        if ours.ndim > 1:
            part = "score" if index % ours.shape[1] == SCORE else "coordinate"
            return f"{subject} has the {part} {theirs.flat[index]:.3g}, not {ours.flat[index]:.3g}"
        if ours.dtype == bool or theirs[row] < 0:
            return f"{subject} is gone from its place"
        return f"{subject} has class {theirs[row]:g}"

    def scaled(self, values: Array, factor: float) -> Array:
        scaled = values * factor
        scaled[:, LABEL] = values[:, LABEL]
        return scaled

    def faults(self, values: Array) -> Iterator[tuple[str, Array]]:
        if len(values):
            yield "a lost best detection", values[1:]
            changes: dict[str, tuple[Any, Any]] = {
                "halved scores": (np.s_[:, SCORE], values[:, SCORE] / 2),
                "a misplaced best detection": (np.s_[0, :4], 0),
                "other labels": (np.s_[:, LABEL], values[:, LABEL] + 1),
                "swapped axes": (np.s_[:, :4], values[:, [1, 0, 3, 2]]),
                "a tenth off the scale of its boxes": (
                    np.s_[:, :4],
                    values[:, :4] * (1 - STANDARD_ERROR),
                ),
            }
            for words, (place, value) in changes.items():
                changed = values.copy()
                changed[place] = value
                yield words, changed


def _misplaced(values: Array) -> Iterator[tuple[str, Array]]:
    half = values.copy()
    half.flat[values.size // 2 :] = b"" if values.dtype == object else 0
    yield "a partly zeroed output", half
    yield "a shift by one place", np.roll(values, 1)
    if (squeezed := values.squeeze()).ndim > 1:
        yield "swapped axes", squeezed.swapaxes(0, 1).reshape(values.shape)
