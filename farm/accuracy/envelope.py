"""An output's envelope: how far healthy runs on the desktop stray from its reference."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from farm.accuracy import figures, suppressed
from farm.accuracy.tasks import is_distribution
from farm.accuracy.values import (
    PIECE,
    Values,
    comparable,
    dot,
    finite_pieces,
    is_discrete,
    length,
    parts,
    real,
)
from farm.records.tensors import Tensor

# The least noise that is assumed, as a share of a value's size. The desktop cannot show another
# vendor's `exp` or order of summing. Rounding to fp16 just once is ten times the first figure.
FP32_NOISE = 2e-5
FP16_NOISE = 2e-3
QUANTISED_NOISE = 4e-3
# An x86 desktop rounds to fp16 but sums in fp32. arm64 sums in fp16, and was measured to be two
# to three times as noisy on most models.
_FP16_SUMMING = 3.5
_NEGLIGIBLE = 1e-6  # of a probability, and where the reference is all zeros and so has no size
_FP32_SMALLEST = 1e-30
_FP16_SMALLEST = 6.2e-5  # GPUs flush anything less to zero

_MAX_CELLS = 1 << 21  # a larger output has one deviation for each run of neighbours
_FEW_LABELS = 100
_MIN_RUINED = 4  # elements; fewer can all be near zero by chance
_QUIETEST = 0.01  # a slice's level, as a share of the whole output's
_MIN_CHANNEL = 32  # elements, for a slice to have a noise level of its own
# In a small output, an element that moved in so many runs is at most so many times as noisy as it
# was in them. Not in a picture: on arm64, parts of an fp16 mask were 250 times as noisy.
_SMALL_PICTURE, _SMALL_TABLE = 256, 4096  # elements, of four or more axes and of fewer
_MOST_BORROWED_COARSE = ((3, 30.0), (12, 8.0))
_MOST_BORROWED_FP32 = ((3, 100.0),)


@dataclass(frozen=True)
class Nature:
    """What the graph says about the noise of one output."""

    quantised: bool = False  # some of it is computed in integers
    jumpy: bool = False  # it follows an argmax or a threshold, so rounding can move it anywhere
    step: float = 0.0  # between two neighbouring values, if it is or was quantised
    squashed: bool = False  # it comes from a sigmoid, a tanh or a softmax
    labels: bool = False  # its numbers name classes


@dataclass(frozen=True, eq=False)
class Envelope:
    """The healthy noise of one output on one sample."""

    nature: Nature
    coarse: bool  # computed in integers or in fp16
    # The standard deviation of each element, or of each `stride` neighbours. Empty for labels.
    deviation: NDArray[np.float32] = field(default_factory=lambda: np.zeros(0, np.float32))
    stride: int = 1
    gain: float = 0.0  # the deviation of the whole output's scale
    total: float | None = None  # the deviation of its sum, if that is a softmax's
    flips: int = 0  # the most labels that one healthy run changed
    # Of an output with few labels, those that no healthy run changed.
    steady_labels: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, bool))
    steady_shape: bool = True

    @property
    def energy(self) -> float:
        """The sum of the squared errors of a typical healthy run."""
        return float(np.einsum("i,i", self.deviation, self.deviation, dtype=float)) * self.stride

    def deviations(self, part: slice) -> NDArray[np.float32]:
        if self.stride == 1:
            return self.deviation[part]
        return np.take(self.deviation, np.arange(part.start, part.stop) // self.stride)


class Survey:
    """Collects healthy runs of one output on one sample, without keeping them."""

    def __init__(self, reference: Tensor, nature: Nature, fp16: bool) -> None:
        self._reference, self._nature, self._fp16 = reference, nature, fp16
        self._labels = nature.labels or is_discrete(reference)
        size = 0 if self._labels else length(reference)
        self._stride = min(PIECE, 1 << max(0, math.ceil(math.log2(max(1, size) / _MAX_CELLS))))
        self._squares = np.zeros(-(-size // self._stride), np.float32)
        self._moves = np.zeros(self._squares.size, np.uint16)
        self._runs = 0
        self._gains: list[float] = []
        self._totals: list[float] = []
        self._flips = 0
        few_labels = self._labels and reference.data.size <= _FEW_LABELS
        self._steady_labels = np.ones(reference.data.size if few_labels else 0, bool)
        self._steady_shape = True

    def add(self, healthy: Tensor | None) -> None:
        if healthy is None or not comparable(self._reference, healthy):
            self._steady_shape = False
        elif self._labels:
            flipped = np.asarray(self._reference.data != healthy.data).reshape(-1)
            self._flips = max(self._flips, int(np.count_nonzero(flipped)))
            self._steady_labels &= ~flipped[: self._steady_labels.size]
        elif not self._ruined(self._reference, healthy):
            gain, total = self._add_errors(self._reference, healthy)
            self._gains.append(gain)
            self._totals.append(total)

    def add_like(self, reference: Tensor | None, healthy: Tensor | None) -> None:
        """A healthy run on other inputs, with their reference. Only a small output needs those."""
        if not (reference and healthy and self.is_small):
            return
        alike = all(comparable(self._reference, one) for one in (reference, healthy))
        if alike and not self._ruined(reference, healthy):
            self._add_errors(reference, healthy)

    @cached_property
    def is_small(self) -> bool:
        """Whether it is a few plain numbers, too few to show each other's noise or unit."""
        data, nature = self._reference.data, self._nature
        few = 0 < data.size <= (_SMALL_PICTURE if data.ndim >= 4 else _SMALL_TABLE)
        plain = not (self._labels or nature.jumpy or nature.step)
        return few and plain and not is_distribution(self._reference)

    def envelope(self) -> Envelope:
        coarse = self._fp16 or self._nature.quantised
        if self._labels or not self._squares.size:
            return Envelope(
                self._nature,
                coarse,
                flips=self._flips,
                steady_labels=self._steady_labels,
                steady_shape=self._steady_shape,
            )
        widening = _FP16_SUMMING if self._fp16 and not self._nature.quantised else 1.0
        own = self._squares * (widening**2 / max(1, self._runs))
        softmax = is_distribution(self._reference)
        # A few runs say little about one element, so none counts as quieter than its like.
        level = self._softmax_level(own) if softmax else self._level(own)
        sizes = self._by_cell(lambda values: np.where(np.isfinite(values), values, 0) ** 2)
        variance = np.maximum(own, level) + self._floor(sizes + self._level(sizes)) ** 2
        if self.is_small:
            # However few elements share a unit, a score must not get the noise of a coordinate.
            for moves, factor in _MOST_BORROWED_COARSE if coarse else _MOST_BORROWED_FP32:
                most = factor**2 * own + self._floor(sizes) ** 2
                np.minimum(variance, most, out=variance, where=self._moves >= moves)
        return Envelope(
            self._nature,
            coarse,
            np.sqrt(variance).clip(_FP32_SMALLEST).astype(np.float32),
            self._stride,
            _rms(self._gains) * widening,
            _rms(self._totals) if softmax else None,
            steady_shape=self._steady_shape,
        )

    def _ruined(self, reference: Tensor, run: Tensor) -> bool:
        """Whether fp16 destroyed the output, as an overflow does. That is no healthy run."""
        if not self._fp16 or self._nature.jumpy or self._nature.quantised:
            return False
        found = figures.measure(reference, run)
        return run.data.size >= _MIN_RUINED and found.noise > found.signal / 4

    def _add_errors(self, reference: Tensor, healthy: Tensor) -> tuple[float, float]:
        """Returns the changes of its scale and of its sum."""
        self._runs += 1
        signal = overlap = total = 0.0
        for part, wanted, error in finite_pieces(reference, healthy):
            self._squares[self._cells(part)] += self._per_cell(error.clip(-1e15, 1e15) ** 2)
            if self.is_small:
                self._moves[part] += error != 0
            signal += dot(wanted, wanted)
            overlap += dot(wanted, error)
            total += float(error.sum())
        return overlap / signal if signal else 0.0, total

    def _by_cell(self, function: Callable[[Values], Values]) -> Values:
        """Of the reference's values."""
        cells = np.zeros(self._squares.size)
        for part in parts(self._reference):
            cells[self._cells(part)] = self._per_cell(function(real(self._reference, part)))
        return cells

    @cached_property
    def _suppressed(self) -> NDArray[np.bool_]:
        highest = suppressed.ceiling(self._reference)
        return self._by_cell(lambda values: np.where(values <= highest, 1.0, 0.0)) > 0

    def _floor(self, squares: Values) -> Values:
        nature, share = self._nature, FP16_NOISE if self._fp16 else FP32_NOISE
        is_wide = self._reference.scale and self._reference.data.itemsize > 1
        if nature.quantised and (is_wide or not nature.step):
            share = QUANTISED_NOISE
        least = _NEGLIGIBLE if nature.squashed or not squares.any() else 0.0
        least = max(least, nature.step, _FP16_SMALLEST if self._fp16 else 0.0)
        return np.maximum(share * np.sqrt(squares), least)

    def _level(self, squares: NDArray[np.floating]) -> NDArray[np.floating]:
        """For each element, the mean of the quietest large slice that it lies in.

        Outputs mix units, as YOLO's does pixels and scores, and one level would hide the scores.
        """
        average = np.median if self._nature.jumpy else np.mean
        if self._suppressed.any() and not self._suppressed.all():
            squares = np.where(self._suppressed, average(squares[~self._suppressed]), squares)
        shape = self._reference.data.shape
        if squares.size != math.prod(shape):
            shape = squares.shape
        table = squares.reshape(shape)
        overall = float(average(squares))
        level = np.full(shape, overall, squares.dtype)
        for axis, count in enumerate(shape):
            if count > 1 and table.size // count >= _MIN_CHANNEL:
                others = tuple(a for a in range(table.ndim) if a != axis)
                np.minimum(level, average(table, axis=others, keepdims=True), out=level)
        return np.asarray(level.reshape(-1).clip(_QUIETEST**2 * overall))

    def _softmax_level(self, squares: NDArray[np.floating]) -> NDArray[np.floating]:
        weights = softmax_weights(real(self._reference), self._nature.step)
        return np.asarray(weights * (squares.sum() / weights.sum()))

    def _cells(self, part: slice) -> slice:
        return slice(part.start // self._stride, -(-part.stop // self._stride))

    def _per_cell(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        if self._stride == 1:
            return values
        return np.maximum.reduceat(values, np.arange(0, values.size, self._stride))


def softmax_weights(chances: Values, step: float) -> Values:
    """The noise of each, in proportion: near 0 or 1 it is far less than in between."""
    return np.maximum(chances * (1 - chances), 0, dtype=np.float64) + max(step, 1e-3)


def _rms(values: list[float]) -> float:
    return math.sqrt(sum(value**2 for value in values) / max(1, len(values)))
