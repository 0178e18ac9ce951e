"""Scoring by a team's own Python function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from farm.accuracy.values import real
from farm.quality.scorer import ClassMap, Decision, Scorer, Totals
from farm.records.errors import UsageError
from farm.records.tensors import Sample, Tensor
from farm.statistics.samples import SampleScore


@dataclass(eq=False)
class FunctionScorer(Scorer):
    """A decision is the function's value for the sample."""

    name: str
    function: Callable[[dict[str, NDArray[Any]], Any], object]
    classes: ClassMap
    labels: Sequence[int]  # the data set's class for each sample, if it has classes
    truth: Callable[[int], Any]  # gives what the function gets as a sample's label
    sample_name: Callable[[int], str]

    def decide(self, sample: int, inputs: Sample, outputs: Sample) -> Decision:
        label = self.truth(sample)
        try:
            value = self.function({tensor.name: _plain(tensor) for tensor in outputs}, label)
        except Exception as error:
            raise UsageError(
                f"The scorer {self.name} failed on {self.sample_name(sample)} with {error!r}. It "
                f"is called with a dict of the outputs ({', '.join(t.name for t in outputs)}) and "
                "the label."
            ) from error
        if isinstance(value, np.ndarray | np.generic) and value.size == 1:
            value = value.item()
        if not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise UsageError(
                f"The scorer {self.name} gave {value!r:.60} for {self.sample_name(sample)}. Return "
                "True or False, or a number from 0 to 1 where 1 is best."
            )
        return np.array([float(value)])

    def totals(self, samples: Sequence[int], decisions: Sequence[Decision]) -> Totals:
        values, classes = np.concatenate(decisions), {}
        if self.labels:
            labels = np.array(self.labels)[list(samples)]
            sizes, sums = np.bincount(labels).tolist(), np.bincount(labels, values).tolist()
            classes = {at: (100 * sums[at] / size, size) for at, size in enumerate(sizes) if size}
        return Totals({"score_percent": SampleScore.of_mean(values)}, classes, values)

    def alike(self, ours: Sequence[Decision], other: Self, theirs: Sequence[Decision]) -> None:
        """Equal scores do not show that two models decided alike."""

    def describe(self, decision: Decision) -> str:
        return f"score {decision[0]:.3g}"

    def label(self, sample: int) -> str:
        return self.classes.titles[self.labels[sample]] if self.labels else ""


def _plain(tensor: Tensor) -> NDArray[Any]:
    """The tensor's real values, in an array that the function may change."""
    return real(tensor).reshape(tensor.data.shape) if tensor.scale else tensor.data.copy()
