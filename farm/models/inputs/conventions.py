"""What an input's name and its first convolution say about its values, in any model format."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.records.descriptions import Port, Role

_MASK_NAME = re.compile(r"mask(?!ed)")
_POSITION_NAME = re.compile(r"(^|_)(pos|positions?)(_|$|:)")
_LENGTH_NAME = re.compile(r"(^|_)(len|lens|lengths?)(_|$|:)")


def is_position(port: Port) -> bool:
    return bool(_POSITION_NAME.search(port.name.lower()))


def role_by_name(port: Port, is_added: bool) -> Role:
    """A float mask that `is_added` goes straight onto attention scores, where 0 means "attend"."""
    name, dtype = port.name.lower(), port.spec.dtype
    if _MASK_NAME.search(name):
        return "additive-mask" if is_added and dtype.startswith("float") else "mask"
    if "int" in dtype and is_position(port):
        return "position"
    return "length" if "int" in dtype and _LENGTH_NAME.search(name) else "data"


def pixel_range(
    scale: float, offset: float, weights: NDArray[Any] | None, bias: NDArray[Any] | None
) -> tuple[float, float]:
    """Which of the usual three ranges a float image model was trained on.

    Its first convolution gets `pixel * scale + offset`, so the model may normalise pixels itself.
    If not, that convolution has a batch normalisation folded in, which cancels the pixels' spread
    in the weights (one filter for each index of their first axis) and their mean in the bias.
    """
    if abs(scale) < 0.05 or offset < -50:
        return 0, 255
    if scale > 1.5 and offset < -0.5:
        return 0, 1
    if weights is None or weights.ndim != 4:
        return -1, 1
    filters = weights.reshape(len(weights), -1)
    gain = float(np.quantile(np.abs(filters).sum(1), 0.75))
    sums = filters.sum(1)
    mean = 0.0
    if bias is not None and bias.shape == sums.shape and sums.any():
        mean = float(-(sums @ bias) / (sums @ sums))
    if gain < 0.2 and mean > 20:
        return 0, 255
    return (0, 1) if 0.25 < mean < 0.75 else (-1, 1)
