"""Applies a suite's settings for one input, such as `shape` and `value`, and checks them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.models.inputs import generated, layouts
from farm.records.descriptions import Port
from farm.records.errors import ModelError, UsageError
from farm.records.models import Input
from farm.records.tensors import NUMPY_DTYPES


def of(port: Port, settings: Mapping[str, Input]) -> Input:
    """The port's settings, under either of its names."""
    return settings.get(port.name) or settings.get(port.tensor_name) or Input()


def applied(subject: str, port: Port, given: Input) -> Port:
    """The port with the shape and the sample rate that the suite gives, if it does."""
    if port.spec.dtype not in {*NUMPY_DTYPES, "string"}:
        raise ModelError(
            f"{subject}: input {port.name!r} is {port.spec.dtype}, which farm cannot feed. "
            "Convert the model with inputs of a plain type."
        )
    if sum((bool(given.files), given.value is not None, given.range is not None)) > 1:
        raise UsageError(
            f"{subject}: input {port.name!r} has more than one of `files`, `value` and `range`. "
            "Keep one."
        )
    if given.range:
        _check_range(subject, port, given.range)
    if given.sample_rate:
        port = replace(port, domain=replace(port.domain, sample_rate=given.sample_rate))
    if given.shape is None:
        return port
    # Old converters did not mark open axes, and a rank of 0 may mean an unknown one.
    if port.spec.shape and not port.any_shape:
        marked = port.dynamic_axes or tuple(range(len(port.spec.shape)))
        if not replace(port, dynamic_axes=marked).accepts(given.shape):
            raise UsageError(
                f"{subject}: input {port.name!r} is {port.shape_text}, so it cannot take the "
                f"shape {list(given.shape)}. Keep its rank, and the sizes that the model fixes."
            )
    return layouts.with_shape(port, given.shape)


def _check_range(subject: str, port: Port, span: tuple[float, float]) -> None:
    low, high = layouts.representable(port.spec)
    whole = "int" in port.spec.dtype and not port.spec.scale
    if port.spec.dtype in ("string", "bool"):
        problem = f"it is {port.spec.dtype}. Give `value` or `files` instead"
    elif span[0] > span[1] or (whole and math.ceil(span[0]) > span[1]):
        problem = "that holds no value. Write it as [lowest, highest]"
    elif span[0] < low - port.spec.scale or span[1] > high + port.spec.scale:
        problem = f"it holds real values from {low:g} to {high:g}. Keep within those"
    else:
        return
    raise UsageError(f"{subject}: input {port.name!r} has the range {list(span)}, but {problem}.")


def filled(port: Port, value: Any) -> NDArray[Any]:
    """The tensor that a suite's `value` stands for."""
    spec = generated.sized(port).spec
    items = list(value) if isinstance(value, tuple) else [value]
    shape = spec.shape
    if len(items) not in (1, math.prod(shape)):
        shape = (*[1] * (len(shape) - 1), len(items))
        if not port.accepts(shape):
            raise UsageError(
                f"Input {port.name!r} is {port.shape_text}, so `value` needs 1 or "
                f"{math.prod(spec.shape):,} items. Found {len(items):,}."
            )
    if not all(_holds(port, item) for item in items):
        raise UsageError(f"Input {port.name!r} is {spec.dtype}, which cannot hold {value!r}.")
    if spec.dtype == "string":
        return np.resize(np.array([item.encode() for item in items], object), shape)
    return np.resize(layouts.encode(np.array(items), spec), shape)


def _holds(port: Port, item: Any) -> bool:
    spec = port.spec
    if isinstance(item, str) or spec.dtype == "string":
        return isinstance(item, str) and spec.dtype == "string"
    if spec.dtype == "bool":
        return item in (0, 1)
    low, high = layouts.representable(spec)
    whole = "int" in spec.dtype and not spec.scale
    return low - spec.scale <= item <= high + spec.scale and not (whole and item % 1)
