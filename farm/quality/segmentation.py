"""Mean intersection over union, from the pixels of all pictures together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from farm.accuracy.tasks import planes
from farm.accuracy.values import by_name
from farm.quality import framing
from farm.quality.scorer import ClassMap, Decision, Scorer, Totals
from farm.records.tensors import Sample, Tensor
from farm.statistics.samples import SampleScore

IGNORED = 255  # in a mask: a pixel that counts for no class
_SIDE = 32  # Two models' label maps are compared on a grid with so many points a side.
_POINTS = _SIDE * _SIDE


@dataclass(eq=False)
class MaskScorer(Scorer):
    """A decision has the classes on a coarse grid, and then three counts of pixels for each class.

    These are the pixels that are right, those that the mask has, and those that the model gives.
    """

    reference: Tensor  # the output, as the desktop gives it
    count: int  # of the model's classes
    resize: str
    classes: ClassMap  # The data set's classes are the model's here.
    # Gives the model's class for each pixel of a sample's mask, and -1 for those that are ignored.
    mask: Callable[[int], NDArray[Any]] | None

    def __post_init__(self) -> None:
        self.chance_percent = 100 / self.count / 2

    def decide(self, sample: int, inputs: Sample, outputs: Sample) -> Decision:
        labels = planes.labels(by_name(outputs)[self.reference.name], self.reference)[0]
        grid = _resampled(labels, (_SIDE, _SIDE), np.ones(2)).ravel()
        counts = []
        if self.mask:
            truth = self.mask(sample)
            height, width = truth.shape
            spans = framing.spans(inputs, height, width, self.resize)
            found = _resampled(labels, (height, width), spans)
            counted = (truth >= 0) & (found >= 0)
            truth, found = truth[counted], found[counted]
            parts = truth[truth == found], truth, found[found < self.count]
            counts = [np.bincount(part, minlength=self.count)[: self.count] for part in parts]
        return np.concatenate([grid, *counts]).astype(np.int32)

    def totals(self, samples: Sequence[int], decisions: Sequence[Decision]) -> Totals:
        if not self.mask:
            return Totals()
        counts = np.array([one[_POINTS:] for one in decisions], np.int64).reshape(-1, 3, self.count)
        right, union = counts[:, 0], counts[:, 1] + counts[:, 2] - counts[:, 0]
        all_right, all_union = right.sum(axis=0), union.sum(axis=0)
        left_out = 100 * _mean_iou(all_right - right, all_union - union)
        score = SampleScore(100 * float(_mean_iou(all_right, all_union)), len(samples), left_out)
        sizes = np.count_nonzero(counts[:, 1], axis=0).tolist()
        classes = {
            at: (float(100 * all_right[at] / all_union[at]), size)
            for at, size in enumerate(sizes)
            if size
        }
        return Totals({"miou_percent": score}, classes, _mean_iou(right, union))

    def alike(
        self, ours: Sequence[Decision], other: Self, theirs: Sequence[Decision]
    ) -> NDArray[Any]:
        pairs = zip(ours, theirs, strict=True)
        return np.array([np.mean(a[:_POINTS] == b[:_POINTS]) for a, b in pairs])

    def describe(self, decision: Decision) -> str:
        return self._largest(decision[:_POINTS])

    def label(self, sample: int) -> str:
        return self._largest(self.mask(sample)) if self.mask else ""

    def _largest(self, labels: NDArray[Any]) -> str:
        classes, sizes = np.unique(labels[labels >= 0], return_counts=True)
        return ", ".join(
            f"{self.classes.title(int(classes[at]))} {sizes[at] / sizes.sum():.0%}"
            for at in np.argsort(-sizes)[:3]
        )


def _resampled(labels: NDArray[Any], shape: tuple[int, int], spans: NDArray[Any]) -> NDArray[Any]:
    """The nearest label for each pixel of a picture, and -1 for those that were cropped off."""
    rows, columns = (
        np.floor((np.arange(size) + 0.5 - size * (1 - span) / 2) * own / (size * span)).astype(int)
        for size, own, span in zip(shape, labels.shape, spans, strict=True)
    )
    found = labels.take(rows, 0, mode="clip").take(columns, 1, mode="clip").astype(np.int32)
    found[(rows < 0) | (rows >= labels.shape[0])] = -1
    found[:, (columns < 0) | (columns >= labels.shape[1])] = -1
    return np.asarray(found)


def _mean_iou(right: NDArray[Any], union: NDArray[Any]) -> NDArray[np.float64]:
    """The mean along the last axis, over the classes that the masks or the model have."""
    total = (right / union.clip(1)).sum(axis=-1)
    return np.asarray(total / np.count_nonzero(union, axis=-1, keepdims=True)[..., 0].clip(1))
