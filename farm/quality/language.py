"""Scoring a language model on a team's own text: perplexity, and agreement on the next token."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from farm.accuracy.texts import Continuation, choices_alike
from farm.quality.scorer import ClassMap, Decision, Scorer, Totals
from farm.records.errors import FarmError
from farm.records.metrics import PERPLEXITY
from farm.records.tensors import Sample
from farm.statistics.samples import SampleScore

# A decision has the passage's loss and its number of tokens, and then the model's own tokens.
_LOSS, _COUNT, _OWN = range(3)
_WORST_SCORE = -100.0  # stands for a log-probability that is lower, or is no number
_LABEL_CHARACTERS = 60


@dataclass(eq=False)
class TextScorer(Scorer):
    """The model scores each passage after its first words, and also goes on from those itself."""

    passages: Sequence[str]
    classes: ClassMap = ClassMap()

    def decide(self, sample: int, inputs: Sample, outputs: Sample) -> Decision:
        found = Continuation.of(outputs)
        if not found.scores.size:
            raise FarmError(f"The runtime could not score the passage {self.label(sample)!r}.")
        loss = -np.fmax(found.scores, _WORST_SCORE).sum()
        return np.array([loss, found.scores.size, *found.tokens], np.float64)

    def totals(self, samples: Sequence[int], decisions: Sequence[Decision]) -> Totals:
        return _totals(_column(decisions, _LOSS), _column(decisions, _COUNT))

    def beside(
        self, totals: Totals, ours: Sequence[Decision], theirs: Sequence[Decision]
    ) -> Totals:
        """Both count the other model's tokens, so that two tokenisers can be compared."""
        return _totals(_column(ours, _LOSS), _column(theirs, _COUNT))

    def alike(self, ours: Sequence[Decision], other: Self, theirs: Sequence[Decision]) -> None:
        """Agreement is counted over tokens, so it is no mean over the samples."""

    def agreement(
        self, ours: Sequence[Decision], other: Self, theirs: Sequence[Decision]
    ) -> SampleScore | None:
        if (_column(ours, _COUNT) != _column(theirs, _COUNT)).any():
            return None  # The tokenisers differ.
        same, compared = choices_alike(*([d[_OWN:].tolist() for d in s] for s in (ours, theirs)))
        return SampleScore.of_ratio(same, compared)

    def describe(self, decision: Decision) -> str:
        return f"perplexity {np.exp(decision[_LOSS] / decision[_COUNT]):.3g}"

    def label(self, sample: int) -> str:
        text = " ".join(self.passages[sample].split())
        return text if len(text) <= _LABEL_CHARACTERS else f"{text[:_LABEL_CHARACTERS]}…"


def _column(decisions: Sequence[Decision], place: int) -> NDArray[Any]:
    return np.array([decision[place] for decision in decisions])


def _totals(losses: NDArray[Any], counts: NDArray[Any]) -> Totals:
    mean = SampleScore.of_ratio(losses, counts)
    perplexity = replace(
        mean,
        percent=float(np.exp(mean.percent / 100)),
        left_out=np.exp(mean.left_out / 100),
        is_share=False,
    )
    return Totals({PERPLEXITY: perplexity}, merits=np.exp(-losses / counts))
