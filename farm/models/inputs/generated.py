"""Inputs for a model that is given none: valid, like real data, and unlike each other."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from farm.models.inputs import images, layouts, scenes, sounds
from farm.records.descriptions import Port
from farm.records.models import Input

CHECKPOINT = "checkpoint"

_DYNAMIC_SIDE, _DYNAMIC_LENGTH = 256, 32
_MAX_SIDE, _MAX_FRAMES = 1024, 64  # larger pictures are enlarged, and longer videos repeat
_MASKED = -1e4  # as good as minus infinity after a softmax, and finite in fp16
# Loud and quiet samples in turn, since either kind alone leaves some models saturated or idle.
_AMPLITUDES = (1.0, 0.5, 0.25)
_WORDS = (
    *("the", "a", "this", "film", "story", "weather", "phone", "music", "food", "service", "was"),
    *("is", "not", "very", "really", "good", "bad", "great", "terrible", "slow", "new", "and"),
    *("but", "I", "we", "love", "hate", "play", "call", "today", "again", "how", "are", "you"),
)

Seed = tuple[int, ...]


def sized(port: Port) -> Port:
    """The port with its `default_shape`."""
    return layouts.with_shape(port, default_shape(port))


def default_shape(port: Port) -> tuple[int, ...]:
    """The declared shape, with a usual size for each open axis but the batch.

    Converters write 1 for an open axis, and nobody runs a model on one pixel.
    """
    if port.axis_names:
        return port.spec.shape
    if one_second := sounds.default_shape(port):
        return one_second
    layout = layouts.of(port.spec.shape, port.dynamic_axes)
    sides = (layout.height, layout.width) if layout else ()
    shape = list(port.spec.shape)
    for axis in port.dynamic_axes:
        if axis > 0 and shape[axis] == 1 and not (layout and axis == layout.channels):
            shape[axis] = _DYNAMIC_SIDE if axis in sides else _DYNAMIC_LENGTH
    return tuple(shape)


def values(port: Port, given: Input, seed: Seed, sample: int, length: int) -> NDArray[Any]:
    """One sample of the port's shape. `length` is that of the sequences in the other inputs."""
    spec, role = port.spec, "data" if given.range else port.domain.role
    seed = (*seed, sample)
    random, count = RandomState(seed), math.prod(spec.shape)
    if spec.dtype == "string":
        texts = [CHECKPOINT if role == "path" else _sentence(random) for _ in range(count)]
        return np.array([text.encode() for text in texts], object).reshape(spec.shape)
    if not count:
        return np.zeros(spec.shape, spec.dtype)
    span = given.range or port.domain.range
    whole = "int" in spec.dtype and not spec.scale
    data: Any
    if role == "fixed":
        data = np.resize(port.domain.values, spec.shape)
    elif role == "position":
        low, high = span or (0, math.inf)
        data = np.broadcast_to(_positions(spec.shape, sample, high - low) + low, spec.shape)
    elif role == "length":
        data = np.full(spec.shape, max(length - sample, 1))
    elif role in ("mask", "additive-mask"):
        keep = _mask(spec.shape, sample)
        data = np.where(keep, 0, _MASKED) if role == "additive-mask" else keep
    elif spec.dtype == "bool":
        data = _flags(random, spec.shape, sample)
    elif role == "index" and span:
        data = _indices(seed, spec.shape, span)
    elif layout := layouts.of(spec.shape):
        return images.encode(_frames(seed, layout, spec.shape), layout, port, given)
    elif whole and (span or np.dtype(spec.dtype).itemsize > 2):
        data = _indices(seed, spec.shape, span or (1, 9))
    else:
        amplitude = _AMPLITUDES[sample % len(_AMPLITUDES)]
        data = _spread(
            scenes.signal(random, spec.shape), span or layouts.representable(spec), amplitude
        )
    return layouts.encode(np.asarray(data), spec)


def stream(
    port: Port, given: Input, seed: Seed, sample: int, length: int, frames: int
) -> NDArray[Any]:
    """The frames of one stream on a new first axis. Each follows on from the one before."""
    spec, role = port.spec, "data" if given.range else port.domain.role
    shape, count = (frames, *spec.shape), math.prod(spec.shape)
    span = given.range or port.domain.range
    width = spec.shape[-1] if spec.shape else 1
    data: Any
    if role == "position":
        low, high = span or (0, math.inf)
        steps = np.arange(frames * width).reshape(frames, 1, width)
        steps = low + steps % ((high - low + 1) // width * width or width if span else math.inf)
        data = np.broadcast_to(np.minimum(steps, high), (frames, count // width, width))
    elif role == "data" and count and (spec.scale or spec.dtype.startswith("float")):
        if layout := layouts.of(spec.shape):
            pictures = _frames((*seed, sample), layout, shape)
            each = count // math.prod(layout.size(spec.shape))
            clips = (np.roll(pictures, -each * n, 0)[:each] for n in range(frames))
            return np.stack([images.encode(clip, layout, port, given) for clip in clips])
        signal = scenes.bursts(RandomState((*seed, sample)), shape)
        amplitude = _AMPLITUDES[sample % len(_AMPLITUDES)]
        data = _spread(signal, span or layouts.representable(spec), amplitude)
    else:
        return np.stack([values(port, given, (*seed, sample), n, length) for n in range(frames)])
    return layouts.encode(np.asarray(data), spec).reshape(shape)


def _sentence(random: RandomState) -> str:
    return " ".join(random.choice(_WORDS, random.randint(3, 9)))


def _positions(shape: tuple[int, ...], sample: int, last: float) -> NDArray[Any]:
    """0, 1, 2... along the last axis. A single one, as in decoding, moves with the sample."""
    count = shape[-1] if shape else 1
    steps = np.arange(count) + (sample if count == 1 else 0)
    return np.minimum(steps, last).reshape(shape[-1:])


def _mask(shape: tuple[int, ...], sample: int) -> NDArray[np.bool_]:
    """A mask that ends in padding, and is causal if square. Every row keeps its first element."""
    if len(shape) > 1 and shape[-1] == 1:
        return _mask(shape[:-1], sample)[..., None]
    count = shape[-1] if shape else 1
    keep = np.arange(count) < max(count - 1 - (sample % 4) * max(count // 8, 1), 1)
    if len(shape) > 2 and shape[-2] == count:
        return np.broadcast_to(keep & np.tri(count, dtype=bool), shape)
    return np.broadcast_to(keep.reshape(shape[-1:]), shape)


def _flags(random: RandomState, shape: tuple[int, ...], sample: int) -> NDArray[np.bool_]:
    """Booleans with both values in every row, so that as a mask they never hide a whole row."""
    if not shape or shape[-1] == 1:
        return np.resize([sample % 2 == 0, sample % 2 == 1], shape)
    field = scenes.signal(random, shape)
    return np.asarray(field > np.median(field, -1, keepdims=True))


def _indices(seed: Seed, shape: tuple[int, ...], span: tuple[float, float]) -> NDArray[Any]:
    low, high = math.ceil(span[0]), math.floor(span[1])
    # Each sample starts from the same draw and moves on, so that even one index differs.
    *common, sample = seed
    size = max(high - low + 1, 1)
    drawn = RandomState(common).randint(0, size, shape, np.int64)
    stride = RandomState([*common, 0]).randint(1, max(size // 3, 2), shape, np.int64)
    return np.asarray(low + (drawn + sample * stride) % size)


def _spread(signal: NDArray[Any], span: tuple[float, float], amplitude: float) -> NDArray[Any]:
    """Stretches a signal over a range. It is centred on zero if the range has both signs."""
    low, high = span
    if math.isinf(low):
        return np.asarray(signal * amplitude)
    centre = 0 if low < -0.05 * high and high > -0.05 * low else (low + high) / 2
    reach = np.where(signal < 0, np.float32(centre - low), np.float32(high - centre))
    return np.asarray(np.clip(centre + signal * reach * (amplitude / 3), low, high))


def _frames(seed: Seed, layout: layouts.ImageLayout, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Pixels from 0 to 255. The frames of a video, or a batch, pan across one picture."""
    height, width, depth = layout.size(shape)
    count = min(math.prod(shape) // (height * width * depth), _MAX_FRAMES)
    tall, wide = min(height, _MAX_SIDE), min(width, _MAX_SIDE)
    scene = _picture(seed, tall, wide + count - 1)
    rows, columns = np.arange(height) * tall // height, np.arange(width) * wide // width
    frames = np.stack([scene[rows][:, columns + shift] for shift in range(count)])
    if depth == 1:
        return np.asarray(np.rint(frames.mean(-1, keepdims=True)))
    return frames[..., np.arange(depth) % 3]


@lru_cache(maxsize=12)
def _picture(seed: Seed, height: int, width: int) -> NDArray[np.float32]:
    portrait = seed[-1] % 2 == 0
    return np.rint(255 * scenes.picture(RandomState(seed), height, width, portrait))
