"""The usual measures of an error. They are stored and shown; the verdict does not rest on them."""

import math
from dataclasses import dataclass

import numpy as np

from farm.accuracy.values import dot, finite_pieces
from farm.records.tensors import Tensor


@dataclass(frozen=True)
class Figures:
    """Sums over the elements at which both tensors are finite."""

    max_error: float
    signal: float  # the sum of the squares of the expected values
    noise: float  # the sum of the squares of the errors
    overlap: float  # the sum of the products of expected values and errors

    @property
    def snr_db(self) -> float | None:
        """The ratio of signal to noise, or None where it would be infinite."""
        if not (self.signal and self.noise):
            return None
        return 10 * (math.log10(self.signal) - math.log10(self.noise))

    @property
    def cosine(self) -> float | None:
        norms = self.signal * (self.signal + 2 * self.overlap + self.noise)
        if norms <= 0:
            return None
        return max(-1.0, min(1.0, (self.signal + self.overlap) / math.sqrt(norms)))


def measure(expected: Tensor, actual: Tensor) -> Figures:
    max_error = signal = noise = overlap = 0.0
    for _, wanted, error in finite_pieces(expected, actual):
        max_error = max(max_error, float(np.abs(error).max()))
        signal += dot(wanted, wanted)
        noise += dot(error, error)
        overlap += dot(wanted, error)
    return Figures(max_error, signal, noise, overlap)
