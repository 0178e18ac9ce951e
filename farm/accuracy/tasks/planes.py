"""Tensors that have a value, or a few, for each pixel: images, masks, label maps and pictures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.accuracy.values import is_discrete, parts, real
from farm.records.tensors import Sample, Tensor

_MIN_SIDE = 16


def image(inputs: Sample) -> Tensor | None:
    return next((t for t in inputs if t.data.ndim == 4 and size(t)), None)


def size(tensor: Tensor) -> tuple[int, int] | None:
    """Height and width; None if the tensor has no such axes."""
    if not 2 <= tensor.data.ndim <= 4:
        return None
    height, width = _channels_last(tensor).shape[1:3]
    return (height, width) if min(height, width) >= _MIN_SIDE else None


def covers(tensor: Tensor, image: Tensor) -> bool:
    """Whether it has the image's proportions, at half the resolution or better."""
    plane, whole = size(tensor), size(image)
    return bool(
        plane and whole and plane[0] * whole[1] == plane[1] * whole[0] and 2 * plane[0] >= whole[0]
    )


def channels(data: NDArray[Any]) -> int | None:
    """The number of values for each pixel; None if the array has no height and width."""
    tensor = Tensor("", data)
    return _channels_last(tensor).shape[3] if size(tensor) else None


def is_picture(tensor: Tensor, image: Tensor) -> bool:
    """Whether its values are brightness or depth, rather than the scores of classes."""
    pixels = _channels_last(tensor)
    if pixels.shape[3] not in (1, 3):
        return False
    if pixels.shape[1] > _channels_last(image).shape[1]:
        return True
    row = real(Tensor("", pixels[0, :, ::_MIN_SIDE].copy(), tensor.scale, tensor.zero_point))
    if row.min() < -1.5:  # logits
        return False
    if pixels.shape[3] == 3:
        return not np.allclose(row.reshape(-1, 3).sum(axis=1), 1, atol=0.02)
    return bool(row.max() > 1.5)


def labels(tensor: Tensor, reference: Tensor) -> NDArray[Any]:
    """The class of each pixel; 0 is the background. `reference` tells logits from chances."""
    pixels = _channels_last(tensor)
    if pixels.shape[3] > 1:
        kind = np.min_scalar_type(pixels.shape[3])
        rows = [row.argmax(-1).astype(kind) for picture in pixels for row in picture]
        return np.stack(rows).reshape(pixels.shape[:3])
    if is_discrete(tensor):
        return pixels[..., 0]
    is_probability = all(real(reference, part).min() >= 0 for part in parts(reference))
    threshold = 0.5 if is_probability else 0.0
    if tensor.scale:
        threshold = threshold / tensor.scale + tensor.zero_point
    return (pixels[..., 0] > threshold).astype(np.uint8)


def _channels_last(tensor: Tensor) -> NDArray[Any]:
    """As [N,H,W,C], from [H,W], [N,H,W], [H,W,C], [N,H,W,C] or [N,C,H,W]."""
    data = tensor.data
    if data.ndim == 3 and data.shape[0] > data.shape[2]:
        return data[None]
    if data.ndim < 4:
        return data.reshape(*(1,) * (3 - data.ndim), *data.shape, 1)
    is_first = data.shape[1] != data.shape[2] and data.shape[1] < min(data.shape[2:])
    return np.moveaxis(data, 1, -1) if is_first else data
