"""For a tensor file that does not fit: what was expected and found, and the likely cause."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.records.descriptions import Port, size_bytes

_TYPES_BY_SIZE = {
    1: "uint8 or int8",
    2: "float16 or int16",
    4: "float32 or int32",
    8: "float64 or int64",
}
_TEXT_BYTES = frozenset(b"0123456789+-.eE,;[] \t\r\n")


def of_size(label: str, content: bytes, port: Port, what: str) -> str:
    causes = " Or: ".join(_size_causes(content, port)) or _UNKNOWN_SIZE[len(content) < _size(port)]
    return f"{_expected(label, port, what)}; found {len(content):,} bytes. Likely cause: {causes}"


def of_type(label: str, array: NDArray[Any], port: Port, what: str) -> str:
    spec = port.spec
    if spec.scale and array.dtype.kind == "f":
        cause = (
            "these are real values, and the tensor is quantised. Save "
            f"round(value / {spec.scale:.9g}) + {spec.zero_point} as {spec.dtype}."
        )
    elif array.dtype.name in ("float64", "int64") and spec.dtype != "string":
        cause = f"{array.dtype.name} is numpy's default. Save it with .astype({spec.dtype!r})."
    elif array.dtype.itemsize == 1 and spec.dtype.startswith("float"):
        cause = (
            "these are raw pixels, quantised values or a byte buffer. Normalise them to "
            f"{spec.dtype}; a byte buffer can be given as a raw file."
        )
    elif {array.dtype.name, spec.dtype} == {"int8", "uint8"}:
        cause = "Java's bytes are signed, or the values were quantised for the other 8-bit type."
    else:
        cause = f"it was made for another tensor or model. Save it as {spec.dtype}."
    return f"{_expected(label, port, what)}; {_found(array)}. Likely cause: {cause}"


def of_shape(label: str, array: NDArray[Any], port: Port, what: str) -> str:
    found, declared = ([n for n in shape if n != 1] for shape in (array.shape, port.spec.shape))
    if sorted(found) == sorted(declared):
        cause = "the axes are in another order, such as channels first for last. Transpose it."
    elif found[1:] == declared:
        cause = f"it holds {found[0]} samples. Give one file for each."
    elif len(found) == len(declared) > 1 and found[-1] == declared[-1]:
        cause = "it has another size. Resize it, or give the shape if the model can take that."
    else:
        cause = next(_count_causes(array.size, port), "it was resized or cut to another size.")
    return f"{_expected(label, port, what)}; {_found(array)}. Likely cause: {cause}"


def of_order(label: str, array: NDArray[Any], port: Port, owner: Port, what: str) -> str:
    return (
        f"{_expected(label, port, what)}; {_found(array)}. Likely cause: the {what}s are in "
        f"another order, since this one fits {owner.name!r}. Bind them by name, not by position."
    )


_UNKNOWN_SIZE = (
    "it has a header or padding, or was made for another shape.",
    "it was cut off, or made for another shape; in Java, a buffer that was not rewound.",
)


def _size(port: Port) -> int:
    return size_bytes(port.spec) or 0


def _expected(label: str, port: Port, what: str) -> str:
    size = f" ({_size(port):,} bytes)" if _size(port) and not port.any_shape else ""
    return f"{label}: expected {port.spec.dtype} {port.shape_text}{size} for {what} {port.name!r}"


def _found(array: NDArray[Any]) -> str:
    dtype = "text" if array.dtype.kind in "SUO" else array.dtype.name
    return f"found {dtype} [{','.join(map(str, array.shape))}] ({array.nbytes:,} bytes)"


def _size_causes(content: bytes, port: Port) -> Iterator[str]:
    count, itemsize = math.prod(port.spec.shape), np.dtype(port.spec.dtype).itemsize
    if port.any_shape or sum(axis > 0 for axis in port.dynamic_axes) > 1:
        yield "raw bytes have no shape, and the model leaves it open. Give the shape, or an .npy."
    elif not content:
        yield "nothing was written; in Java, the buffer was not rewound first."
    elif len(content) > 16 and set(content[:4096]) <= _TEXT_BYTES:
        yield "it is text. Save the values with numpy.save, or as raw little-endian bytes."
    elif count:
        width, rest = divmod(len(content), count)
        other_type = not rest and width in _TYPES_BY_SIZE
        if other_type:
            yield (
                f"a factor of {max(width, itemsize) // min(width, itemsize)} is the type. The file "
                f"has {_TYPES_BY_SIZE[width]} values, and the tensor takes {port.spec.dtype}."
            )
        if len(content) % itemsize == 0 and not (other_type and width > itemsize):
            yield from _count_causes(len(content) // itemsize, port)


def _count_causes(count: int, port: Port) -> Iterator[str]:
    shape = port.spec.shape
    expected = math.prod(shape)
    if count and expected % count == 0 and (factor := expected // count) in shape and factor > 1:
        axis = shape.index(factor)
        kind = "channel" if axis == len(shape) - 1 and axis > 1 else "batch or frame"
        yield (
            f"a factor of {factor} is the size of axis {axis}, so a {kind} axis is missing. "
            f"Give all {factor}."
        )
    elif shape[-1:] == (3,) and 3 * count == 4 * expected:
        yield "the pixels are RGBA, and the tensor takes RGB. Drop the alpha channel."
    elif expected and count > expected and count % expected == 0:
        yield f"it holds {count // expected} samples or frames. Stack them in an .npy file."
