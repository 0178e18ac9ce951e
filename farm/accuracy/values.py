"""Tensors as real numbers, a piece at a time, so that no comparison copies a whole output."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from farm.records.tensors import Sample, Tensor

Values = NDArray[np.float64]

PIECE = 1 << 16  # elements; small enough for the temporaries to stay in the processor's cache


def is_discrete(tensor: Tensor) -> bool:
    """Whether it holds labels, indices, flags or text, which are either equal or wrong."""
    return tensor.data.dtype.kind not in "fc" and not tensor.scale


def real(tensor: Tensor, part: slice = slice(None)) -> Values:
    """The dequantised values, flat. A complex number counts as two."""
    data = tensor.data.reshape(-1)
    if data.dtype.kind == "c":
        data = data.view(data.real.dtype)
    with np.errstate(invalid="ignore"):  # junk can hold signalling NaNs
        values = data[part].astype(np.float64)
    return (values - tensor.zero_point) * tensor.scale if tensor.scale else values


def length(tensor: Tensor) -> int:
    return tensor.data.size * (2 if tensor.data.dtype.kind == "c" else 1)


def parts(tensor: Tensor) -> Iterator[slice]:
    for start in range(0, length(tensor), PIECE):
        yield slice(start, min(start + PIECE, length(tensor)))


def finite_pieces(expected: Tensor, actual: Tensor) -> Iterator[tuple[slice, Values, Values]]:
    """Each part, with its expected values and its errors; both are 0 where either is not finite."""
    for part in parts(expected):
        wanted, found = real(expected, part), real(actual, part)
        if not (finite := np.isfinite(wanted) & np.isfinite(found)).all():
            wanted, found = np.where(finite, wanted, 0), np.where(finite, found, 0)
        yield part, wanted, found - wanted


def dot(first: Values, second: Values) -> float:
    # The threads of numpy's own `dot` would compete with a benchmark on the same host.
    return float(np.einsum("i,i", first, second))


def identical(first: Tensor, second: Tensor) -> bool:
    """Whether the two are equal in every element. NaN equals nothing."""
    if first.data.shape != second.data.shape:
        return False
    ours, theirs = first.data.reshape(-1), second.data.reshape(-1)
    return all(np.array_equal(ours[part], theirs[part]) for part in parts(first))


def position(tensor: Tensor, index: int) -> tuple[int, ...]:
    """Where the value at `index` of `real(tensor)` is."""
    element = index // 2 if tensor.data.dtype.kind == "c" else index
    return tuple(map(int, np.unravel_index(element, tensor.data.shape)))


def by_name(sample: Sample) -> dict[str, Tensor]:
    return {tensor.name: tensor for tensor in sample}


def comparable(first: Tensor, second: Tensor | None) -> bool:
    return (
        second is not None and first.data.shape == second.data.shape and first.dtype == second.dtype
    )
