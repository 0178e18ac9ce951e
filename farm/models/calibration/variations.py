"""Variations of a sample of inputs: barely changed, quite different, and mishandled."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.records.tensors import Sample, Tensor

Array = NDArray[Any]

_MAX_SWAPS = 6
_MOVED_SHARE = 0.1  # of a quantised input's values


def jittered(
    sample: Sample, names: Collection[str], share: float | None, strength: int, seed: int
) -> Sample:
    """The named inputs moved by `strength` rounding errors.

    One such error changes little of the answer, but every rounding on the way to it. For a float
    it is `share` of the value. Integers, and floats without a `share` because the model quantises
    them, move by about one step of eight bits in some of their values.
    """
    random = np.random.default_rng(seed)

    def moved(tensor: Tensor) -> Array:
        data = tensor.data
        draws = random.random(data.shape, np.float32) * 2 - 1
        if data.dtype.kind == "f" and share:
            return np.asarray(data * (1 + draws * (share * strength)), data.dtype)
        steps = np.where(np.abs(draws) < _MOVED_SHARE, draws * strength / _MOVED_SHARE, 0)
        if data.itemsize == 1:
            steps = np.sign(steps) * strength
        elif (finite := data[np.isfinite(data)]).size:
            # Up to two steps, since this sample may use only a part of the input's range.
            steps *= 2 * (float(finite.max()) - float(finite.min())) / 255
        if data.dtype.kind == "f":
            return np.asarray(data + steps, data.dtype)
        limits = np.iinfo(data.dtype)
        return np.asarray((data + steps.round()).clip(limits.min, limits.max), data.dtype)

    return _changed(sample, names, moved)


def redrawn(sample: Sample, ranges: Mapping[str, tuple[float, float]], seed: int) -> Sample:
    """The named inputs, which are indices, with others from their ranges."""
    random = np.random.default_rng(seed)

    def drawn(tensor: Tensor) -> Array:
        low, high = map(int, ranges[tensor.name])
        return np.asarray(random.integers(low, high + 1, tensor.data.shape), tensor.data.dtype)

    return _changed(sample, ranges, drawn)


def contrasts(sample: Sample, names: Collection[str]) -> Iterator[Sample]:
    """Other inputs, with values that stay valid as indices: these shuffled, and these halved."""
    random = np.random.default_rng(0)

    def shuffled(tensor: Tensor) -> Array:
        return random.permutation(tensor.data.reshape(-1)).reshape(tensor.data.shape)

    def halved(tensor: Tensor) -> Array:
        data = tensor.data
        if data.dtype == object:
            return np.array([text[len(text) // 2 :] for text in data.flat], object).reshape(
                data.shape
            )
        if data.dtype == bool:
            return np.asarray(~data)
        if not data.any():
            return np.ones_like(data)
        return np.asarray(data / 2 if data.dtype.kind in "fc" else data // 2, data.dtype)

    return (_changed(sample, names, change) for change in (shuffled, halved))


def mishandlings(sample: Sample) -> Iterator[tuple[str, Callable[[Sample], Sample]]]:
    """The usual mistakes in feeding inputs of these shapes, each with the words for it."""
    for tensor in sample:
        for how, change in _layout_mistakes(tensor.data.shape):
            yield f"input {tensor.name!r} {how}", _for_one(tensor.name, change)
    alike = [(a.name, b.name) for a, b in combinations(sample, 2) if _same_size(a, b)]
    for first, second in alike[:_MAX_SWAPS]:
        how = f"inputs {first!r} and {second!r} are swapped; bind inputs by name, not by position"
        yield how, _swap(first, second)


def _layout_mistakes(shape: tuple[int, ...]) -> Iterator[tuple[str, Callable[[Array], Array]]]:
    axes = [axis for axis, count in enumerate(shape) if count > 1]
    if len(shape) == 4 and shape[1] in (3, 4) and shape[3] > 4:
        yield "is fed with its channels last", lambda data: data.transpose(0, 2, 3, 1)
        yield "is transposed", lambda data: data.swapaxes(2, 3)
    elif len(axes) >= 2:
        first, second = (1, 2) if len(shape) == 4 and {1, 2} <= set(axes) else axes[:2]
        yield "is transposed", lambda data: data.swapaxes(first, second)
    if len(shape) == 4 and shape[3] == 3:
        yield "is fed with its channels first", lambda data: data.transpose(0, 3, 1, 2)
        yield "has red and blue swapped", lambda data: data[..., ::-1]


def _for_one(name: str, change: Callable[[Array], Array]) -> Callable[[Sample], Sample]:
    return lambda sample: _changed(
        sample, (name,), lambda tensor: change(tensor.data).reshape(tensor.data.shape).copy()
    )


def _swap(first: str, second: str) -> Callable[[Sample], Sample]:
    def swapped(sample: Sample) -> Sample:
        data = {tensor.name: tensor.data for tensor in sample}
        data[first], data[second] = data[second], data[first]
        return tuple(replace(tensor, data=data[tensor.name]) for tensor in sample)

    return swapped


def _same_size(first: Tensor, second: Tensor) -> bool:
    return first.data.shape == second.data.shape and first.dtype == second.dtype


def _changed(sample: Sample, names: Collection[str], change: Callable[[Tensor], Array]) -> Sample:
    return tuple(replace(t, data=change(t)) if t.name in names else t for t in sample)
