"""How far a changed model's outputs moved from those of the model before it."""

import math
from collections.abc import Sequence

import numpy as np

from farm.accuracy import detections, figures
from farm.accuracy.values import by_name, is_discrete
from farm.records.tensors import Sample, Tensor


def output_change_percent(
    base_outputs: Sequence[Sample], head_outputs: Sequence[Sample]
) -> float | None:
    """The change of the output that moved most, over all samples of the same inputs.

    That is the norm of the difference as a share of the base's norm, or for labels and text the
    share of elements that differ. None if the two sides have no output in common.
    """
    if len(base_outputs) != len(head_outputs):
        return None
    sums: dict[str, tuple[float, float]] = {}
    layout = detections.layout(base_outputs) if base_outputs else None
    for base, head in zip(base_outputs, head_outputs, strict=True):
        for before, after in _pairs(*(detections.aligned(layout, base, s) for s in (base, head))):
            moved, size = _movement(before, after)
            moved_so_far, size_so_far = sums.get(before.name, (0.0, 0.0))
            sums[before.name] = (moved_so_far + moved, size_so_far + size)
    changes = (math.sqrt(moved / size) if size else bool(moved) for moved, size in sums.values())
    return max((100.0 * change for change in changes), default=None)


def _pairs(base: Sample, head: Sample) -> list[tuple[Tensor, Tensor]]:
    """Pairs outputs by name, or by position if converting the model again has renamed them."""
    named = by_name(head)
    pairs = [(tensor, named[tensor.name]) for tensor in base if tensor.name in named]
    if len(pairs) < len(base) == len(head):
        pairs = list(zip(base, head, strict=True))
    return [
        (before, after)
        for before, after in pairs
        if before.data.shape == after.data.shape and is_discrete(before) == is_discrete(after)
    ]


def _movement(before: Tensor, after: Tensor) -> tuple[float, float]:
    """The squares of the change and of the size that it is measured against."""
    if is_discrete(before):
        return float(np.count_nonzero(before.data != after.data)) ** 2, before.data.size**2
    found = figures.measure(before, after)
    if not np.array_equal(np.isfinite(before.data), np.isfinite(after.data)):
        return max(found.signal, 1.0), max(found.signal, 1.0)
    return found.noise, found.signal
