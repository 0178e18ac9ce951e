"""Values that a model rules out, with -Inf or by adding a constant such as -1e9 to its logits.

Their size says nothing of the other values' noise, and kernels differ in how they write them.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from farm.accuracy.values import comparable, parts, real
from farm.records.tensors import Tensor

_LOW = -9000.0  # -10,000 is the mildest constant in common use
_GAP = 50.0  # times the largest other value
_FP16_LOWEST = -65000.0  # about; what is lower becomes -Inf or is clamped to it


def ceiling(reference: Tensor) -> float:
    """The values up to this one are suppressed."""
    if not _has_low(reference):
        return -math.inf
    highest, others = -math.inf, 0.0
    for part in parts(reference):
        values = real(reference, part)
        highest = max(highest, values.max(where=values <= _LOW, initial=-math.inf))
        others = max(others, np.abs(values).max(where=values > _LOW, initial=0))
    return float(highest) if 0 < _GAP * others <= -highest else -math.inf


def levelled(reference: Tensor | None, other: Tensor) -> Tensor:
    """`other` with the reference's value wherever both suppress one too far for fp16 to hold."""
    if reference is None or not (comparable(reference, other) and _has_low(other)):
        return other
    both = (reference.data <= min(ceiling(reference), _FP16_LOWEST)) & (other.data <= _FP16_LOWEST)
    return replace(other, data=np.where(both, reference.data, other.data)) if both.any() else other


def revived(reference: Tensor, other: Tensor) -> NDArray[np.bool_] | None:
    """Where `other` has a serious value, or NaN, for a -Inf among the reference's numbers."""
    if not _has_low(reference) or not (finite := np.isfinite(reference.data)).any():
        return None
    # The logarithm of what underflows is -Inf on one kernel, and only very low on another.
    least = reference.data.min(where=finite, initial=math.inf)
    found = np.isneginf(reference.data) & ~(other.data <= least)
    return found if found.any() else None


def _has_low(tensor: Tensor) -> bool:
    return tensor.data.dtype.kind == "f" and bool(tensor.data.min(initial=0) <= _LOW)
