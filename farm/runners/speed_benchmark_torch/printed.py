"""Tensors back from the text that libtorch prints for them.

Values come first and `[ CPUFloatType{1,3} ]` after them. Above two dimensions there is a matrix
for each index, under a heading such as `(1,2,.,.) = `. A wide matrix comes in blocks of columns,
and any matrix may have a common factor, `0.01 *`.
"""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.records.tensors import Tensor

_FOOTER = re.compile(r"\[ (?:Quantized)?CPU(\w+)Type\{([\d,]*)\}")
_HEADING = re.compile(r"\(([\d,]+),\.,\.\) =")
_SCALE = r"(0\.0+1|1e[+-]\d\d|10{5,30}) \*"
# Nothing parts the last column's number from the factor: `Columns 1 to 101e-07 *`.
_COLUMNS = re.compile(rf"Columns (\d+) to (\d+?)(?:\s*{_SCALE}|(?!\d))")
_VALUE = re.compile(r"-?(?:\d+(?:\.\d+)?(?:e[+-]\d+)?|nan|inf)")
_DTYPES = {
    "Double": "float64",
    "Half": "float16",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
    "Bool": "bool",
}
_STEP = 1e-4  # four decimals, in fixed and scientific notation alike
_SCALAR_STEP = 1e-5  # six significant digits

Values = NDArray[np.float64]


def tensors(text: str) -> list[Tensor]:
    """The tensors in the order printed, without names. Raises ValueError if one is incomplete."""
    found, start = [], 0
    for footer in _FOOTER.finditer(text):
        shape = tuple(int(size) for size in footer[2].split(",") if size)
        values, resolution = _values(text[start : footer.start()], shape)
        with np.errstate(invalid="ignore", over="ignore"):
            data: NDArray[Any] = values.astype(_DTYPES.get(footer[1], "float32"))
        found.append(Tensor("", data, resolution=resolution))
        start = footer.end()
    return found


def _values(text: str, shape: tuple[int, ...]) -> tuple[Values, float]:
    if math.prod(shape) > len(text):
        raise ValueError("a tensor has fewer values than its shape")
    if 0 in shape:
        return np.empty(shape), 0.0
    if len(shape) <= 2:
        rows, columns = (*shape, 1, 1)[:2]
        values, resolution = _matrix(text, rows, columns)
        return values.reshape(shape), resolution if shape else _largest(values) * _SCALAR_STEP
    _, *parts = _HEADING.split(text)
    # They are printed with the first index changing fastest.
    matrices = {
        tuple(int(number) - 1 for number in heading.split(",")): _matrix(body, *shape[-2:])
        for heading, body in zip(parts[::2], parts[1::2], strict=True)
    }
    if matrices.keys() != set(np.ndindex(shape[:-2])):
        raise ValueError("a tensor lacks some of its matrices")
    values = np.stack([matrices[index][0] for index in sorted(matrices)]).reshape(shape)
    return values, max(resolution for _, resolution in matrices.values())


def _matrix(text: str, rows: int, columns: int) -> tuple[Values, float]:
    _, *parts = _COLUMNS.split(text)
    if not parts:
        factor = re.search(_SCALE, text)
        parts = ["1", str(columns), factor[1] if factor else None, text]
    blocks = [
        _block(body, rows, int(last) - int(first) + 1, float(scale or 1))
        for first, last, scale, body in zip(*[iter(parts)] * 4, strict=True)
    ]
    values = np.hstack([block for block, _ in blocks]).reshape(rows, columns)
    return values, max(resolution for _, resolution in blocks)


def _block(text: str, rows: int, columns: int, scale: float) -> tuple[Values, float]:
    """A tensor's values are the last numbers, since the enclosing tuple's may come before."""
    words = _VALUE.findall(text)[-rows * columns :]
    values = np.array(words, np.float64).reshape(rows, columns) * scale
    spelling = "".join(words)
    if "e" in spelling:
        return values, _largest(values) * _STEP
    return values, _STEP * scale if "." in spelling else 0.0


def _largest(values: Values) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))
