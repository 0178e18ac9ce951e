"""The four outputs of a detector's post-processing: boxes, classes, scores and a count.

Their rows are a set. Close scores swap places on healthy kernels, and rows past the count hold
whatever was in memory.
"""

from dataclasses import dataclass, replace

import numpy as np

from farm.accuracy import boxes
from farm.accuracy.values import Values, by_name, comparable, real
from farm.records.accuracy import Box
from farm.records.tensors import Sample, Tensor

_MAX_ROWS = 1000  # pairing is quadratic


@dataclass(frozen=True)
class Layout:
    """The outputs' names, which like their order differ from one converter to the next."""

    boxes: str
    classes: str
    scores: str
    count: str


def layout(reference: Sample) -> Layout | None:
    """Recognised by shapes and values; None for any other model."""
    numeric = [tensor for tensor in reference if tensor.data.dtype.kind in "fiu"]
    corners = [t for t in numeric if t.data.shape[::2] == (1, 4) and t.data.ndim == 3]
    if len(corners) != 1 or not 0 < (rows := corners[0].data.shape[1]) <= _MAX_ROWS:
        return None
    counts = [tensor for tensor in numeric if tensor.data.shape == (1,)]
    columns = [tensor for tensor in numeric if tensor.data.shape == (1, rows)]
    if len(counts) != 1 or len(columns) != 2 or real(counts[0])[0] not in range(rows + 1):
        return None
    valid = slice(int(real(counts[0])[0]))
    for classes, scores in (columns, columns[::-1]):
        labels = real(classes, valid)
        if (labels == labels.round()).all() and (np.diff(real(scores, valid)) <= 0).all():
            return Layout(corners[0].name, classes.name, scores.name, counts[0].name)
    return None


def aligned(reference: Sample, other: Sample) -> Sample:
    """`other` with each detection in the row of its partner in `reference`, and junk cleared.

    For any other model, `other` as it is.
    """
    names, theirs = layout(reference), by_name(other)
    if names is None or not all(comparable(t, theirs.get(t.name)) for t in reference):
        return other
    ours, found = _rows(names, reference), _rows(names, other)
    same_class = np.equal.outer(ours[:, 4], found[:, 4])
    score_gap = np.abs(np.subtract.outer(ours[:, 5], found[:, 5]))
    partners = boxes.pair_up(boxes.overlaps(ours[:, :4], found[:, :4]) + same_class / 2 - score_gap)
    extra = sorted(set(range(len(found))) - set(partners.values()))
    partners |= dict(enumerate(extra, len(ours)))
    moved = (names.boxes, names.classes, names.scores)
    result = tuple(_reordered(t, partners) if t.name in moved else t for t in other)
    if len(ours) == len(found) == theirs[names.scores].data.size:
        tied = _tied_for_last(ours, found[[partners[row] for row in range(len(ours))]])
        tied = [row for row in tied if all(_is_finite(by_name(result)[n], row) for n in moved)]
        for name in moved:
            by_name(result)[name].data[0, tied] = by_name(reference)[name].data[0, tied]
    return result


def detections(names: Layout, sample: Sample) -> tuple[Box, ...]:
    return tuple(boxes.box(row[:4], row[4], row[5]) for row in _rows(names, sample))


def _rows(names: Layout, sample: Sample) -> Values:
    """Corners, class and score of each detection up to the count, with 0 for what is not finite."""
    named = by_name(sample)
    corners, classes, scores, count = (
        np.nan_to_num(real(named[name]), posinf=0, neginf=0)
        for name in (names.boxes, names.classes, names.scores, names.count)
    )
    return np.column_stack([corners.reshape(-1, 4), classes, scores])[: max(0, int(count[0]))]


def _tied_for_last(expected: Values, actual: Values) -> list[int]:
    """The rows of a full list that are arbitrary: a sort may keep any with the lowest score."""
    tied = (expected[:, 5] == expected[-1, 5]) & (actual[:, 5] == expected[:, 5])
    # Another candidate has a box of its own.
    other = (actual[:, 2:4] > actual[:, :2]).all(axis=1) & (actual != expected)[:, :4].any(axis=1)
    rows: list[int] = np.flatnonzero(tied & other).tolist()
    return rows if tied.sum() <= len(expected) // 2 else []


def _is_finite(tensor: Tensor, row: int) -> bool:
    return bool(np.isfinite(tensor.data[0, row]).all())


def _reordered(tensor: Tensor, sources: dict[int, int]) -> Tensor:
    data = np.full_like(tensor.data, tensor.zero_point)
    data[0, list(sources)] = tensor.data[0, list(sources.values())]
    return replace(tensor, data=data)
