"""How real values sit in a tensor: which axes are an image's, and how numbers are quantised."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.records.descriptions import Port
from farm.records.tensors import TensorSpec

_MIN_SIDE = 16


@dataclass(frozen=True)
class ImageLayout:
    """The axes of an image or a video. Any others count frames or the batch."""

    height: int
    width: int
    channels: int | None

    def size(self, shape: tuple[int, ...]) -> tuple[int, int, int]:
        depth = 1 if self.channels is None else shape[self.channels]
        return shape[self.height], shape[self.width], depth

    def arrange(self, frames: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        """Frames of [height, width, channels], repeated as needed, as a tensor of `shape`."""
        axes = [a for a in (self.height, self.width, self.channels) if a is not None]
        ordered = [n for a, n in enumerate(shape) if a not in axes] + [shape[a] for a in axes]
        if frames.size != math.prod(ordered):
            frames = np.resize(frames, ordered)
        return np.moveaxis(frames.reshape(ordered), range(-len(axes), 0), axes)


def of(
    shape: tuple[int, ...], dynamic_axes: tuple[int, ...] = (), given: bool = False
) -> ImageLayout | None:
    """The layout of a shape that could hold pictures. If one is `given`, it may be small."""
    rank = len(shape)
    candidates = []
    if rank >= 3:
        candidates.append(ImageLayout(rank - 3, rank - 2, rank - 1))
    if rank > 3 or (rank == 3 and shape[0] == 3):
        candidates.append(ImageLayout(rank - 2, rank - 1, rank - 3))
    if rank == 5:
        candidates.append(ImageLayout(3, 4, 1))
    if rank in (2, 3) and (given or shape[-1] == shape[-2]):
        candidates.append(ImageLayout(rank - 2, rank - 1, None))
    for layout in candidates:
        sides = (layout.height, layout.width)
        least = 2 if given else _MIN_SIDE
        large = all(shape[a] >= least or (a in dynamic_axes and rank > 3) for a in sides)
        if large and layout.size(shape)[2] in (1, 3, 4):
            return layout
    return None


def with_shape(port: Port, shape: tuple[int, ...]) -> Port:
    """The port with this shape, and no axis left open."""
    return replace(port, spec=replace(port.spec, shape=shape), dynamic_axes=(), any_shape=False)


def representable(spec: TensorSpec) -> tuple[float, float]:
    """The least and greatest real value that the tensor can hold."""
    if "int" not in spec.dtype:
        return -np.inf, np.inf
    limits, scale = np.iinfo(spec.dtype), spec.scale or 1
    return (limits.min - spec.zero_point) * scale, (limits.max - spec.zero_point) * scale


def encode(values: NDArray[Any], spec: TensorSpec) -> NDArray[Any]:
    """Real values as the tensor holds them: quantised, rounded and clipped as its type needs."""
    if "int" in spec.dtype and (spec.scale or values.dtype.kind == "f"):
        limits = np.iinfo(spec.dtype)
        steps = np.rint(values / (spec.scale or 1)) + spec.zero_point
        values = np.clip(steps, limits.min, limits.max)
    return np.array(values, spec.dtype, order="C")
