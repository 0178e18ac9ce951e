"""An envelope: how far healthy runs on the desktop stray from the reference, on one sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from farm.accuracy import detections, margins, noise, views
from farm.accuracy.margins import Margins
from farm.accuracy.noise import Arithmetic, Excess, Noise
from farm.accuracy.traits import OutputTraits
from farm.accuracy.values import by_name
from farm.accuracy.views import STANDARD_ERROR, Array, NumberView, View
from farm.records.tensors import Sample

# An x86 desktop rounds to fp16 but sums in fp32. arm64 sums in fp16, which is this much noisier.
_FP16_SUMMING = 3.5


@dataclass(frozen=True, eq=False)
class Envelope:
    view: View
    limits: tuple[Noise | Margins, ...]  # for each of the view's quantities
    owners: tuple[str, ...]  # the output that each quantity belongs to
    traits: Mapping[str, OutputTraits]
    steady_shape: bool = True  # whether every healthy run had the reference's shape

    @property
    def is_decided(self) -> bool:
        return self.traits[self.view.outputs[0]].decided

    def excesses(self, wanted: Array, found: Array, resolution: float = 0.0) -> list[Excess]:
        """The excess of each of the view's quantities."""
        triples = zip(self.limits, *map(self.view.quantities, (wanted, found)), strict=True)
        return [one.excess(ours.values, theirs.values, resolution) for one, ours, theirs in triples]

    def is_slight(self, wanted: Array, found: Array) -> bool:
        triples = zip(self.limits, *map(self.view.quantities, (wanted, found)), strict=True)
        return all(one.is_slight(ours.values, theirs.values) for one, ours, theirs in triples)


def widening(fp16: bool, quantised: bool) -> float:
    """How many times as noisy as the desktop's healthy runs a device is expected to be."""
    return _FP16_SUMMING if fp16 and not quantised else 1.0


class Survey:
    """Collects the runs of one view on one sample."""

    def __init__(
        self, view: View, reference: Sample, traits: Mapping[str, OutputTraits], fp16: bool
    ) -> None:
        centre = view.read(by_name(reference))
        assert centre is not None
        self.view, self._centre, self._traits, self._fp16 = view, centre, traits, fp16
        self._healthy: list[Array] = []
        self._stressed: list[Array] = []
        self._steady_shape = True

    @property
    def is_decided(self) -> bool:
        plain = isinstance(self.view, NumberView)
        return not plain or self._traits[self.view.outputs[0]].decided

    def add(self, run: Sample) -> None:
        if (values := self.view.read(by_name(run))) is None:
            self._steady_shape = False
        elif not self._overflowed(values):
            self._healthy.append(values)

    def add_stressed(self, run: Sample) -> None:
        """A run with amplified noise, which shows which decisions are close calls."""
        if (values := self.view.read(by_name(run))) is None:
            self._steady_shape = False
        else:
            self._stressed.append(values)

    def add_like(self, reference: Sample, run: Sample) -> None:
        """A healthy run on other inputs, with their reference, whose error could be ours too."""
        expected, found = (self.view.read(by_name(one)) for one in (reference, run))
        if not self.is_decided and expected is not None and found is not None:
            self._healthy.append(self._centre + (found - expected))

    def envelope(self, samples: int) -> Envelope:
        """The envelope of the runs so far, for a case of this many samples."""
        healthy, stressed = (
            [self.view.quantities(run) for run in runs] for runs in (self._healthy, self._stressed)
        )
        limits: list[Noise | Margins] = []
        quantities = self.view.quantities(self._centre)
        for index, centre in enumerate(quantities):
            runs = ([run[index].values for run in healthy], [run[index].values for run in stressed])
            if centre.is_decision:
                limits.append(margins.measured(centre.values, *runs, centre.weights))
            else:
                arithmetic = self._arithmetic(centre.output)
                limits.append(noise.measured(centre.values, *runs, arithmetic, samples))
        owners = tuple(quantity.output for quantity in quantities)
        traits = {name: self._arithmetic(name).traits for name in self.view.outputs}
        return Envelope(self.view, tuple(limits), owners, traits, self._steady_shape)

    def _arithmetic(self, output: str) -> Arithmetic:
        traits = replace(self._traits[output], decided=self.is_decided)
        return Arithmetic(traits, self._fp16, widening(self._fp16, traits.quantised))

    def _overflowed(self, values: Array) -> bool:
        """A desktop run that fp16 made worse than a standard fault is left out, as an overflow."""
        if not self._fp16 or self.is_decided or self._traits[self.view.outputs[0]].quantised:
            return False
        error, size = (np.nansum(one**2) for one in (values - self._centre, self._centre))
        return bool(values.size > 3 and error > STANDARD_ERROR**2 * size)


def surveys(
    references: Sequence[Sample], traits: Mapping[str, OutputTraits], fp16: bool
) -> list[list[Survey]]:
    """For each sample, an empty survey of each of its views."""
    layout = detections.layout(references)
    return [
        [Survey(view, sample, traits, fp16) for view in views.of(sample, layout)]
        for sample in references
    ]
