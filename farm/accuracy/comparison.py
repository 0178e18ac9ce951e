"""A device's values held to the reference's, for one view over all samples."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from farm.accuracy import noise
from farm.accuracy.envelopes import Envelope
from farm.accuracy.noise import CHANCE, HEADROOM, Excess
from farm.accuracy.views import STANDARD_ERROR, Array

SCALE_FAULT = "a tenth off the scale"
# Errors of scale that are tried, to say which of them a match rules out.
_SCALE_ERRORS = (1e-4, 1e-3, 0.01, 0.02, 0.05, STANDARD_ERROR)


@dataclass(frozen=True, eq=False)
class SampleValues:
    """What one view reads on one sample."""

    index: int  # of the sample
    envelope: Envelope
    wanted: Array
    found: Array
    resolution: float = 0.0


@dataclass(frozen=True, eq=False)
class Worst:
    """The largest excess of one output, and where it is."""

    excess: Excess
    reading: SampleValues
    quantity: int


class ViewComparison:
    """The device's values against the reference's, and against faulty versions of those."""

    def __init__(self, readings: Sequence[SampleValues], outputs: Collection[str]) -> None:
        """Only quantities that belong to `outputs` are compared."""
        self.readings, self._outputs = readings, outputs
        self.worst = self._worst([one.wanted for one in readings])
        self.ratio = max((one.excess.ratio for one in self.worst.values()), default=0.0)

    @property
    def has_decisions(self) -> bool:
        return any(one.envelope.is_decided for one in self.readings)

    def rules_out(self, faulty: Sequence[Array]) -> bool:
        """Whether the device is beyond the tolerance of these values, or far closer to the right.

        Noise can cancel a fault in one value by chance, but hardly in many at once.
        """
        pairs = zip(self.readings, faulty, strict=True)
        changed = sum(
            np.count_nonzero(one.wanted != values)
            if one.wanted.shape == values.shape
            else values.size
            for one, values in pairs
        )
        closer = max(HEADROOM, CHANCE ** (-1 / max(1, changed)))
        ratio = max((one.excess.ratio for one in self._worst(faulty).values()), default=0.0)
        return ratio > min(1.0, closer * self.ratio)

    def planted(self) -> Iterator[tuple[str, list[Array]]]:
        """The reference's values with each standard fault in all samples, and the words for it."""
        if (scaled := self._scaled(STANDARD_ERROR)) is not None:
            yield SCALE_FAULT, scaled
        faults = [dict(one.envelope.view.faults(one.wanted)) for one in self.readings]
        for words in dict.fromkeys(words for sample in faults for words in sample):
            pairs = zip(faults, self.readings, strict=True)
            yield words, [sample.get(words, one.wanted) for sample, one in pairs]

    def is_slight(self, faulty: Sequence[Array]) -> bool:
        """Whether a fault changes these values too little to count."""
        pairs = zip(self.readings, faulty, strict=True)
        return all(one.envelope.is_slight(one.wanted, values) for one, values in pairs)

    def least_scale_error(self) -> float | None:
        """The smallest error of scale that is ruled out. None if none is, or there is no scale."""

        def is_ruled_out(error: float) -> bool:
            both = (self._scaled(error), self._scaled(-error))
            return all(scaled is not None and self.rules_out(scaled) for scaled in both)

        index = bisect_left(_SCALE_ERRORS, True, key=is_ruled_out)
        return _SCALE_ERRORS[index] if index < len(_SCALE_ERRORS) else None

    def _scaled(self, error: float) -> list[Array] | None:
        scaled = [one.envelope.view.scaled(one.wanted, 1 - error) for one in self.readings]
        return None if scaled[0] is None else [one for one in scaled if one is not None]

    def _worst(self, wanted: Sequence[Array]) -> dict[str, Worst]:
        by_quantity: dict[int, list[tuple[SampleValues, Excess]]] = {}
        for reading, values in zip(self.readings, wanted, strict=True):
            excesses = reading.envelope.excesses(values, reading.found, reading.resolution)
            for quantity, excess in enumerate(excesses):
                by_quantity.setdefault(quantity, []).append((reading, excess))
        worst: dict[str, Worst] = {}
        for quantity, pairs in by_quantity.items():
            pooled = noise.pooled([excess for _, excess in pairs])
            for (reading, _), excess in zip(pairs, pooled, strict=True):
                name = reading.envelope.owners[quantity]
                known = worst.get(name)
                if name in self._outputs and (not known or excess.ratio > known.excess.ratio):
                    worst[name] = Worst(excess, reading, quantity)
        return worst
