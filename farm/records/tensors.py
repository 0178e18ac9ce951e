"""Tensors. The desktop's and the devices' have the same type."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from farm.records.files import Content

NUMPY_DTYPES = frozenset(np.dtype(code).name for code in "?bBhHiIqQefdFD")


@dataclass(frozen=True)
class TensorSpec:
    """A tensor without its values. `dtype` is numpy's name, or `string`; no scale is 0."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    scale: float = 0.0
    zero_point: int = 0


@dataclass(frozen=True, eq=False)
class Tensor:
    """Values as the model holds them, so still quantised. Strings are `bytes` objects.

    The name is the signature's; without a signature it is the tensor's own, made unique.
    """

    name: str
    data: NDArray[Any]
    scale: float = 0.0
    zero_point: int = 0
    resolution: float = 0.0  # the rounding step of values that a runner printed as text

    @property
    def dtype(self) -> str:
        return "string" if self.data.dtype == object else self.data.dtype.name

    @property
    def spec(self) -> TensorSpec:
        return TensorSpec(self.name, self.dtype, self.data.shape, self.scale, self.zero_point)

    def to_bytes(self) -> bytes:
        """TFLite's layout: row-major values, or for strings a count, offsets and the text."""
        if self.dtype != "string":
            return self.data.tobytes()
        items = self.data.ravel().tolist()
        offsets = np.cumsum([4 * (len(items) + 2), *map(len, items)])
        return np.array([len(items), *offsets], "<i4").tobytes() + b"".join(items)

    @classmethod
    def from_bytes(cls, spec: TensorSpec, content: Content) -> Self:
        """The reverse of `to_bytes`. Raises ValueError if the size does not fit the spec."""
        data: NDArray[Any]
        if spec.dtype == "string":
            count = math.prod(spec.shape)
            offsets = np.frombuffer(content, "<i4", count + 1, 4).tolist() if count else []
            data = np.array([bytes(content[a:b]) for a, b in pairwise(offsets)], dtype=object)
        else:
            data = np.frombuffer(content, spec.dtype)
        return cls(spec.name, data.reshape(spec.shape), spec.scale, spec.zero_point)


# The inputs, or the outputs, of one inference.
Sample = tuple[Tensor, ...]
