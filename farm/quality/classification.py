"""Top-1 and top-5 accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from farm.accuracy.values import by_name, is_discrete, real
from farm.quality.scorer import ClassMap, Decision, Scorer, Totals
from farm.records.tensors import Sample, Tensor
from farm.statistics.samples import SampleScore

_TOP = 5
_NO_CLASS = -1


def could_hold_classes(tensor: Tensor) -> bool:
    """Whether it has one row of numbers, or a row for each item of a batch."""
    shape = tensor.data.squeeze().shape
    is_rows = len(shape) <= 1 or tensor.data.ndim == 2
    return is_rows and tensor.data.size > 0 and tensor.data.dtype.kind in "fiub"


def class_count(tensor: Tensor) -> int | None:
    """None for a model that gives the number of its class. One score stands for two classes."""
    if tensor.data.size > 1:
        return int(tensor.data.squeeze().shape[-1])
    return None if is_discrete(tensor) and tensor.dtype != "bool" else 2


@dataclass(eq=False)
class ClassScorer(Scorer):
    """A decision is the five best classes, the best first. Of equal scores the first wins."""

    output: str
    count: int | None
    classes: ClassMap
    labels: Sequence[int]  # the data set's class for each sample; empty without labels
    boundary: float = 0.5  # above which a lone score means the second class

    def __post_init__(self) -> None:
        self.chance_percent = 100 / (self.count or max(len(self.classes.targets), 1))

    def decide(self, sample: int, inputs: Sample, outputs: Sample) -> Decision:
        tensor = by_name(outputs)[self.output]
        scores, best = real(tensor, slice(self.count)), np.full(_TOP, _NO_CLASS, np.int32)
        if np.isnan(scores).any():
            return best
        if scores.size == 1:
            best[0] = scores[0] > self.boundary if self.count else scores[0]
        else:
            best[: scores.size] = np.argsort(-scores, kind="stable")[:_TOP]
        return best

    def totals(self, samples: Sequence[int], decisions: Sequence[Decision]) -> Totals:
        if not self.labels:
            return Totals()
        labels = np.array(self.labels)[list(samples)]
        chosen = np.array(decisions)
        hits = (chosen == np.array(self.classes.targets)[labels][:, None]) & (chosen != _NO_CLASS)
        scores = {"top1_percent": SampleScore.of_mean(hits[:, 0])}
        if (self.count or 0) > _TOP:
            scores["top5_percent"] = SampleScore.of_mean(hits.any(axis=1))
        sizes, right = np.bincount(labels), np.bincount(labels, hits[:, 0])
        classes = {
            at: (float(100 * right[at] / size), size)
            for at, size in enumerate(sizes.tolist())
            if size
        }
        return Totals(scores, classes, hits[:, 0])

    def alike(
        self, ours: Sequence[Decision], other: Self, theirs: Sequence[Decision]
    ) -> NDArray[Any]:
        first, second = np.array(ours)[:, 0], np.array(theirs)[:, 0]
        return np.equal(self.classes.identities(first), other.classes.identities(second))

    def describe(self, decision: Decision) -> str:
        return self.classes.title(int(decision[0]))

    def label(self, sample: int) -> str:
        return self.classes.titles[self.labels[sample]] if self.labels else ""
