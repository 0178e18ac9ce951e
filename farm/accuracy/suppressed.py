"""Values that a model rules out, with -Inf or by adding a constant such as -1e9 to its logits.

Their size says nothing of the other values' noise, and kernels differ in how they write them.
"""

import numpy as np
from numpy.typing import NDArray

from farm.records.tensors import Tensor

_LOW = -9000.0  # -10,000 is the mildest constant in common use
_GAP = 50.0  # times the largest other value


def places(reference: Tensor) -> NDArray[np.bool_] | None:
    """Where the reference has suppressed values. None if nowhere, or everywhere."""
    data = reference.data
    if data.dtype.kind != "f" or not np.fmin.reduce(data, axis=None, initial=0) <= _LOW:
        return None
    low = data <= _LOW
    others = float(np.abs(data).max(where=data > _LOW, initial=0))
    if not 0 < _GAP * others <= -float(data.max(where=low, initial=-np.inf)):
        low = np.isneginf(data)
    return low if low.any() and not low.all() else None


def revived(reference: Tensor, other: Tensor) -> NDArray[np.bool_] | None:
    """Where `other` has a serious value, or NaN, for one that the reference suppresses."""
    if (low := places(reference)) is None:
        return None
    # The logarithm of what underflows is -Inf on one kernel, and only very low on another.
    least = reference.data.min(where=~low, initial=np.inf)
    found = low & ~(other.data <= np.where(np.isneginf(reference.data), least, _LOW))
    return found if found.any() else None
