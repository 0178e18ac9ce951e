"""Seeded signals and pictures with the statistics of real ones.

Trained networks average white noise away and give one answer for all of it. These have structure
at every scale instead. They use numpy's frozen generator and plain arithmetic, so that a seed
means the same bytes on every host.
"""

import math

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_LEAVES = 120
# Beyond this many values a signal repeats, which bounds the time and memory that it takes.
_MAX_FRESH_VALUES = 1 << 20
_FEWEST_TO_CENTRE = 4
_SKIN = ((0.87, 0.68, 0.57), (0.72, 0.52, 0.40), (0.50, 0.34, 0.25))


def signal(random: RandomState, shape: tuple[int, ...]) -> Floats:
    """Values of about unit variance, each correlated with its neighbours along every axis."""
    fresh = list(shape)
    while math.prod(fresh) > _MAX_FRESH_VALUES:
        longest = fresh.index(max(fresh))
        fresh[longest] = (fresh[longest] + 1) // 2
    total = np.zeros(fresh, np.float32)
    if not total.size:
        return np.zeros(shape, np.float32)
    for period, weight in ((1, 0.45), (3, 0.75), (9, 0.75), (27, 0.55)):
        total += weight * _smooth_noise(random, fresh, period)
    if total.size >= _FEWEST_TO_CENTRE:
        # The slow waves would leave a small tensor all on one side of zero.
        total -= round(0.75 * float(total.mean(dtype=np.float64)), 3)
    if tuple(fresh) == shape:
        return total
    return np.pad(total, [(0, n - m) for n, m in zip(shape, fresh, strict=True)], "wrap")


def bursts(random: RandomState, shape: tuple[int, ...]) -> Floats:
    """A signal whose level swings widely along its first axis, as that of speech does."""
    level = signal(random, shape[:1]).reshape(-1, *[1] * (len(shape) - 1))
    return 2 * (signal(random, shape) + level)


def picture(random: RandomState, height: int, width: int, portrait: bool = False) -> Floats:
    """RGB from 0 to 1 in 255 steps: shapes of all sizes that hide one another, as things do.

    A portrait has a head and shoulders in front, to which face and person models respond.
    """
    canvas = _Canvas(height, width, random.uniform(0.2, 0.8, 3))
    tint = random.uniform(0.25, 0.75, 3)
    for leaf in range(_LEAVES):
        radius = 0.9 / (2 + leaf * 0.45)
        colour = 0.5 * tint + random.uniform(-0.15, 0.55) + random.uniform(-0.2, 0.2, 3)
        (y, x), (tall, wide) = random.uniform(0, 1, 2), radius * random.uniform(0.4, 1.4, 2)
        canvas.paint(y, x, tall, wide, colour, square=random.uniform() < 0.4)
    if portrait:
        _paint_portrait(canvas, random)
    texture = signal(random, (height, width))[..., None]
    lit = canvas.pixels * (1 + 0.06 * texture) + 0.015 * signal(random, (height, width, 3))
    return np.asarray(np.rint(lit.clip(0, 1) * 255) / 255, np.float32)


def _smooth_noise(random: RandomState, shape: list[int], period: int) -> Floats:
    """Noise drawn at every `period`-th point and joined by straight lines."""
    coarse = [n if period == 1 or n == 1 else (n - 1) // period + 2 for n in shape]
    noise = np.asarray(random.standard_normal(coarse), np.float32)
    for axis, n in enumerate(shape):
        if period > 1 and n > 1:
            left, rest = np.divmod(np.arange(n), period)
            share = (rest / period).astype(np.float32).reshape(n, *[1] * (len(shape) - axis - 1))
            noise = noise.take(left, axis) * (1 - share) + noise.take(left + 1, axis) * share
    return noise


class _Canvas:
    def __init__(self, height: int, width: int, colour: NDArray[np.float64]) -> None:
        self.pixels = np.full((height, width, 3), colour, np.float32)
        self._rows = (np.arange(height) + 0.5) / height
        self._columns = (np.arange(width) + 0.5) / width

    def paint(
        self,
        y: float,
        x: float,
        tall: float,
        wide: float,
        colour: NDArray[np.float64],
        square: bool = False,
    ) -> None:
        """An ellipse or a rectangle, darker towards its rim. Lengths are shares of the canvas."""
        rows = slice(*self._rows.searchsorted((y - tall, y + tall)))
        columns = slice(*self._columns.searchsorted((x - wide, x + wide)))
        down = np.square((self._rows[rows, None] - y) / tall)
        across = np.square((self._columns[None, columns] - x) / wide)
        distance = (np.maximum(down, across) if square else down + across)[..., None]
        np.copyto(self.pixels[rows, columns], colour * (1 - 0.25 * distance), where=distance <= 1)


def _paint_portrait(canvas: _Canvas, random: RandomState) -> None:
    y, x, size = random.uniform(0.36, 0.44), random.uniform(0.44, 0.56), random.uniform(0.19, 0.23)
    skin = np.array(_SKIN[random.randint(len(_SKIN))])
    hair, white = np.array((0.16, 0.11, 0.08)), np.full(3, 0.9)
    # Down, across, half height and half width, all in half heights of the face.
    parts = [
        (2.9, 0.0, 1.7, 1.9, random.uniform(0.1, 0.8, 3)),  # shoulders
        (1.0, 0.0, 0.55, 0.38, skin * 0.8),  # neck
        (-0.3, 0.0, 0.92, 0.85, hair),
        (0.08, 0.0, 0.95, 0.73, skin),
        (0.15, 0.0, 0.24, 0.11, skin * 1.08),  # nose
        (0.33, 0.0, 0.05, 0.15, skin * 0.6),
        (0.58, 0.0, 0.08, 0.27, skin * np.array((0.8, 0.5, 0.55))),  # mouth
    ]
    for side in (-0.31, 0.31):
        parts += [
            (-0.12, side, 0.15, 0.22, skin * 0.8),
            (-0.3, side, 0.04, 0.2, hair),
            (-0.1, side, 0.06, 0.14, white),
            (-0.1, side, 0.07, 0.07, hair),
        ]
    for down, across, tall, wide, colour in parts:
        canvas.paint(y + down * size, x + across * size, tall * size, wide * size, colour)
