"""What every kind of scoring has in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from farm.records.tensors import Sample
from farm.statistics.samples import SampleScore

# All that is kept of a model's outputs for one sample: a few numbers that its scorer can read.
Decision = NDArray[Any]


@dataclass(frozen=True)
class ClassMap:
    """How a model's classes relate to those of a data set."""

    targets: tuple[int, ...] = ()  # the model's class for each of the data set's
    titles: tuple[str, ...] = ()  # for each of the data set's
    model_names: tuple[str, ...] = ()  # for each of the model's, if they are known
    first: int = 0  # the model's first class that is not the background

    def title(self, model_class: int) -> str:
        if model_class in self.targets:
            return self.titles[self.targets.index(model_class)]
        if 0 <= model_class < len(self.model_names):
            return self.model_names[model_class]
        return str(model_class - self.first) if model_class >= self.first else "none"

    def identities(self, model_classes: NDArray[Any]) -> NDArray[np.int64]:
        """Numbers that are the same for one class in two models that order theirs differently."""
        own = {target: at for at, target in enumerate(self.targets)}
        distinct, places = np.unique(model_classes.astype(np.int64), return_inverse=True)
        beyond = len(self.targets) + 2  # leaves room for the background and for no class at all
        numbers = [own.get(one, beyond + one - self.first) for one in distinct.tolist()]
        return np.array(numbers, np.int64)[places].reshape(model_classes.shape)


@dataclass(frozen=True, eq=False)
class Totals:
    """What a model's decisions on all samples come to."""

    scores: dict[str, SampleScore] = field(default_factory=dict)  # by metric; the main one first
    # By the data set's class: its own score in percent, and the number of samples that have it.
    classes: dict[int, tuple[float, int]] = field(default_factory=dict)
    merits: NDArray[Any] | None = None  # how well it did on each sample, from 0 to 1


class Scorer(ABC):
    """Scores one model on one data set. A sample is given by its position in the data set."""

    classes: ClassMap
    chance_percent: float | None = None  # what guessing scores, if that is known

    @abstractmethod
    def decide(self, sample: int, inputs: Sample, outputs: Sample) -> Decision: ...

    @abstractmethod
    def totals(self, samples: Sequence[int], decisions: Sequence[Decision]) -> Totals:
        """Without labels there are no scores."""

    @abstractmethod
    def alike(
        self, ours: Sequence[Decision], other: Self, theirs: Sequence[Decision]
    ) -> NDArray[Any] | None:
        """How far two models agree on each sample, from 0 to 1. None if that cannot be told."""

    def agreement(
        self, ours: Sequence[Decision], other: Self, theirs: Sequence[Decision]
    ) -> SampleScore | None:
        """How far two models agree on all the samples. None if that cannot be told."""
        alike = self.alike(ours, other, theirs)
        return None if alike is None else SampleScore.of_mean(alike)

    def beside(
        self, totals: Totals, ours: Sequence[Decision], theirs: Sequence[Decision]
    ) -> Totals:
        """Our totals as they are to be compared with another model's."""
        return totals

    @abstractmethod
    def describe(self, decision: Decision) -> str:
        """The decision in a few words."""

    @abstractmethod
    def label(self, sample: int) -> str:
        """The sample's label in a few words, or nothing if it has none."""
