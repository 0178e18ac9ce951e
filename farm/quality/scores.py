"""One model's decisions on a whole data set, and how two of those differ."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.quality.scorer import Decision, Scorer, Totals
from farm.records.datasets import ClassLoss, Counterpart, FlippedSample, SampleChanges
from farm.records.metrics import AGREEMENT, Estimate
from farm.statistics.samples import SampleScore

_NEAR_CHANCE = 0.1  # the share of the way from guessing to a perfect score
_CLASSES_SHOWN = 10
_FLIPS_SHOWN = 24
_LEAST_FLIP = 0.05  # A sample whose own score moves by less has not flipped.


@dataclass(frozen=True, eq=False)
class Scores:
    data: str  # the hash of the data set's index; only scores of the same data can be compared
    scorer: Scorer
    decisions: Sequence[Decision]
    totals: Totals
    agreement: SampleScore | None = None
    counterpart: Counterpart | None = None

    @property
    def by_metric(self) -> dict[str, SampleScore]:
        return self.totals.scores | ({AGREEMENT: self.agreement} if self.agreement else {})

    @property
    def estimates(self) -> dict[str, Estimate]:
        return {name: score.estimate for name, score in self.by_metric.items()}

    def is_gated(self, metric: str) -> bool:
        """Whether a loss fails by default. With labels, deciding unlike the base is no loss."""
        return not (metric == AGREEMENT and self.counterpart == "base" and self.totals.scores)

    def against(self, other: "Scores", counterpart: Counterpart) -> "Scores":
        """These scores with their agreement with the other's, if that can be told."""
        if not self._is_comparable(other):
            return self
        found = replace(
            self, totals=self.scorer.beside(self.totals, self.decisions, other.decisions)
        )
        agreement = self.scorer.agreement(self.decisions, other.scorer, other.decisions)
        return replace(found, agreement=agreement, counterpart=counterpart) if agreement else found

    def alike(self, other: "Scores") -> NDArray[Any] | None:
        if not self._is_comparable(other):
            return None
        return self.scorer.alike(self.decisions, other.scorer, other.decisions)

    def _is_comparable(self, other: "Scores") -> bool:
        return self.data == other.data and type(self.scorer) is type(other.scorer)


def main_percent(totals: Totals) -> float | None:
    return next((score.percent for score in totals.scores.values()), None)


def is_near_chance(scorer: Scorer, percent: float | None) -> bool:
    chance = scorer.chance_percent
    if chance is None or percent is None:
        return False
    return percent <= chance + _NEAR_CHANCE * (100 - chance)


def changes(base: Scores, head: Scores, name_of: Callable[[int], str]) -> SampleChanges | None:
    """The classes that lost most and the samples that flipped. None if that cannot be told."""
    if base.data != head.data:
        return None
    if base.totals.merits is not None and head.totals.merits is not None:
        gains = head.totals.merits.astype(float) - base.totals.merits
    elif (alike := head.alike(base)) is not None:
        gains = alike - 1.0
    else:
        return None
    worse = np.flatnonzero(gains <= -_LEAST_FLIP)
    worse = worse[np.argsort(gains[worse], kind="stable")]
    # Where all lost alike, an even choice shows more classes than the first few would.
    step = max(len(worse) // _FLIPS_SHOWN, 1) if len(set(gains[worse])) == 1 else 1
    flipped = (
        FlippedSample(
            at,
            name_of(at),
            head.scorer.label(at),
            *(side.scorer.describe(side.decisions[at]) for side in (base, head)),
        )
        for at in worse[::step][:_FLIPS_SHOWN].tolist()
    )
    better = int((gains >= _LEAST_FLIP).sum())
    return SampleChanges(len(worse), better, _class_losses(base, head), tuple(flipped))


def _class_losses(base: Scores, head: Scores) -> tuple[ClassLoss, ...]:
    """Ordered by the loss in standard errors, so that no rare class leads by a single sample."""
    before, titles = base.totals.classes, head.scorer.classes.titles
    losses = [
        ClassLoss(titles[at], before[at][0], percent, size)
        for at, (percent, size) in head.totals.classes.items()
        if at in before and percent < before[at][0]
    ]
    losses.sort(key=lambda one: (one.after - one.before) * one.samples**0.5)
    return tuple(losses[:_CLASSES_SHOWN])
