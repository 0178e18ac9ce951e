"""Where one output differs from its reference: heat maps, a histogram and the worst values."""

import math
from dataclasses import dataclass

import numpy as np

from farm.records.accuracy import OutputVerdict
from farm.records.tensors import Tensor
from farm.reports import raster, units
from farm.reports.raster import Array

_SMALLEST_SIDE = 4
_WORST = 6
_BINS_PER_DECADE = 3
_MOST_DECADES = 8
_MOST_STRETCH = 4
_TEXT_LENGTH = 200


@dataclass(frozen=True)
class Maps:
    layout: str  # how the tensor was laid flat
    aspect: float  # width over height
    reference: str
    device: str
    difference: str
    low: float
    high: float
    clipped: bool  # some of the device's values lie outside `low` to `high`
    largest_error: float


@dataclass(frozen=True)
class Bar:
    label: str
    count: int
    height: float  # 0 to 1, on a logarithmic scale: a few wrong values among millions must show
    over: bool  # beyond the tolerance


@dataclass(frozen=True)
class Histogram:
    exact: Bar
    bars: list[Bar]
    not_finite: Bar
    low: float
    high: float
    tolerance_at: float | None  # 0 to 1 along `bars`
    over: int
    total: int


@dataclass(frozen=True)
class Evidence:
    verdict: OutputVerdict
    remark: str = ""  # why something is not drawn
    maps: Maps | None = None
    histogram: Histogram | None = None
    worst: tuple[tuple[str, str, str, str], ...] = ()  # index, reference, device, error


def examine(verdict: OutputVerdict, reference: Tensor, device: Tensor) -> Evidence:
    shapes = [f"{tensor.dtype} {list(tensor.data.shape)}" for tensor in (reference, device)]
    text = [tensor.dtype == "string" for tensor in (reference, device)]
    if reference.data.shape != device.data.shape or text[0] != text[1]:
        return Evidence(verdict, f"The reference is {shapes[0]}, and the device's is {shapes[1]}.")
    if not reference.data.size:
        return Evidence(verdict, "The output is empty.")
    if text[0]:
        return Evidence(verdict, worst=_different_strings(reference.data, device.data))
    expected, actual = real(reference), real(device)
    errors = np.abs(actual - expected)
    errors[expected == actual] = 0
    errors[np.isnan(errors)] = np.inf
    return Evidence(
        verdict,
        maps=_maps(expected, actual, errors) if errors.size > _WORST else None,
        histogram=_histogram(errors, verdict.tolerance) if errors.size > _WORST else None,
        worst=_worst(expected, actual, errors),
    )


def real(tensor: Tensor) -> Array:
    """Dequantised, with at least one axis."""
    data = np.atleast_1d(np.abs(tensor.data) if tensor.data.dtype.kind == "c" else tensor.data)
    values = data.astype(np.result_type(data.dtype, np.float32), copy=False)
    return (values - tensor.zero_point) * tensor.scale if tensor.scale else values


def channels_last(values: Array) -> Array | None:
    """The first of a batch as height, width and channels; None if it is nothing like an image."""
    if values.ndim == 4:
        values = values[0]
    elif values.ndim == 3 and len(values) == 1:
        values = values[0, ..., None]
    elif values.ndim == 2:
        values = values[..., None]
    if values.ndim != 3 or not values.size:
        return None
    first, middle, last = values.shape
    # Height and width are the two neighbouring axes that are most alike.
    if abs(math.log(last / middle)) < abs(math.log(first / middle)) and first < last:
        values = values.transpose(1, 2, 0)
    return values if min(values.shape[:2]) >= _SMALLEST_SIDE else None


def _maps(expected: Array, actual: Array, errors: Array) -> Maps:
    layout, (wanted, got, wrong) = _planes(expected, actual, errors)
    shown = [raster.thin(wanted), raster.thin(got)]
    low, high, clipped = _scale(shown)
    pooled = raster.pool(wrong)
    largest = float(pooled.max(where=np.isfinite(pooled), initial=0))
    return Maps(
        layout,
        min(4.0, max(0.5, wrong.shape[1] / wrong.shape[0])),
        raster.heat_map(shown[0], low, high, raster.VALUES),
        raster.heat_map(shown[1], low, high, raster.VALUES),
        raster.heat_map(pooled, 0, largest, raster.ERRORS),
        low,
        high,
        clipped,
        largest,
    )


def _scale(sides: list[Array]) -> tuple[float, float, bool]:
    """One for the reference and the device, unless the reference would be flat on it."""
    finite = [values for side in sides if (values := side[np.isfinite(side)]).size]
    ranges = [(float(values.min()), float(values.max())) for values in finite] or [(0, 0)]
    (low, high), both = ranges[0], (min(min(ranges)), max(map(max, ranges)))
    if 0 < (high - low) * _MOST_STRETCH < both[1] - both[0]:
        return low, high, True
    return *both, False


def _planes(expected: Array, actual: Array, errors: Array) -> tuple[str, list[Array]]:
    """The worst channel of an image-like tensor. Any other is folded into rows."""
    arrays = [expected, actual, errors]
    batch = ""
    if errors.ndim == 4 and len(errors) > 1:
        item = int(errors.argmax()) // errors[0].size
        arrays, batch = [array[item : item + 1] for array in arrays], f", item {item} of the batch"
    images = [image for array in arrays if (image := channels_last(array)) is not None]
    if images:
        height, width, channels = images[2].shape
        channel = int(images[2].sum(axis=(0, 1)).argmax())
        which = f", channel {channel}, the worst of {channels}" if channels > 1 else ""
        return f"{height} × {width}{which}{batch}", [image[..., channel] for image in images]
    size = errors.size
    height = max(rows for rows in range(1, math.isqrt(size) + 1) if size % rows == 0)
    layout = f"{size:,} values in order, {size // height:,} to a row"
    return layout, [array.reshape(height, -1) for array in (expected, actual, errors)]


def _histogram(errors: Array, tolerance: float | None) -> Histogram:
    inexact = errors[(errors > 0) & np.isfinite(errors)]
    not_finite = int(np.isinf(errors).sum())
    limit = tolerance if tolerance and 0 < tolerance < math.inf else None
    ends = [float(end) for end in (inexact.min(), inexact.max())] if inexact.size else []
    ends = [*ends, *([limit / 2, limit * 2] if limit else [])] or [1.0]
    top = min(math.floor(math.log10(max(ends))) + 1, 308)
    bottom = max(math.floor(math.log10(min(ends))), top - _MOST_DECADES)
    if limit:
        bottom = min(bottom, math.floor(math.log10(limit / 2)))
    decades = top - bottom
    edges = np.logspace(bottom, top, min(decades, _MOST_DECADES) * _BINS_PER_DECADE + 1)
    counts = np.histogram(inexact, [0, *edges[1:-1], np.inf])[0].tolist()
    exact = errors.size - inexact.size - not_finite
    tallest = math.log1p(max(exact, not_finite, *counts))

    def bar(label: str, count: int, over: bool) -> Bar:
        return Bar(label, count, math.log1p(count) / tallest, over)

    bars = [
        bar(
            f"up to {units.number(high)}",
            count,
            math.sqrt(low) * math.sqrt(high) > (tolerance or 0),
        )
        for low, high, count in zip(edges, edges[1:], counts, strict=False)
    ]
    return Histogram(
        bar("exact", exact, False),
        bars,
        bar("NaN or infinite", not_finite, True),
        10.0**bottom,
        10.0**top,
        (math.log10(limit) - bottom) / decades if limit else None,
        not_finite + int((inexact > (tolerance or 0)).sum()),
        errors.size,
    )


def _worst(expected: Array, actual: Array, errors: Array) -> tuple[tuple[str, str, str, str], ...]:
    left = errors.ravel().copy()
    found: list[tuple[str, str, str, str]] = []
    while len(found) < _WORST and left[position := int(left.argmax())] > 0:
        left[position] = 0
        wanted, got = float(expected.flat[position]), float(actual.flat[position])
        error = units.number(abs(got - wanted))
        found.append((_index(position, errors), f"{wanted:.6g}", f"{got:.6g}", error))
    return tuple(found)


def _different_strings(expected: Array, actual: Array) -> tuple[tuple[str, str, str, str], ...]:
    def text(array: Array, position: int) -> str:
        return str(array.flat[position][:_TEXT_LENGTH].decode(errors="backslashreplace"))

    positions = np.flatnonzero(expected != actual)[:_WORST].tolist()
    return tuple(
        (_index(at, expected), text(expected, at), text(actual, at), "differs") for at in positions
    )


def _index(position: int, array: Array) -> str:
    return str([int(step) for step in np.unravel_index(position, array.shape)])
