"""Detections: their overlap, suppression and pairing."""

from collections.abc import Sequence

import numpy as np

from farm.accuracy.values import Values
from farm.records.accuracy import Box

SAME_OBJECT_IOU = 0.5


def overlaps(first: Values, second: Values) -> Values:
    """The IoU of each row of `first` with each of `second`. A row is top, left, bottom, right."""
    ours, theirs = first[:, None], second[None]
    sides = np.minimum(ours[..., 2:], theirs[..., 2:]) - np.maximum(ours[..., :2], theirs[..., :2])
    shared = sides.clip(0).prod(-1)
    union = _area(ours) + _area(theirs) - shared
    same = (ours == theirs).all(-1).astype(np.float64)  # even boxes without an area can agree
    result: Values = np.divide(shared, union, out=same, where=union > 0)
    return result


def suppress(corners: Values, labels: Values, scores: Values, limit: int) -> tuple[Box, ...]:
    """Non-maximum suppression within each class: the best boxes, at most `limit`."""
    kept: list[Box] = []
    left = np.argsort(-scores, kind="stable")
    while left.size and len(kept) < limit:
        best, left = left[0], left[1:]
        kept.append(box(corners[best], labels[best], scores[best]))
        close = overlaps(corners[best][None], corners[left])[0] > SAME_OBJECT_IOU
        left = left[~(close & (labels[left] == labels[best]))]
    return tuple(kept)


def box(corners: Values, label: float, score: float) -> Box:
    top, left, bottom, right = corners.tolist()
    return Box(top, left, bottom, right, int(label), float(score))


def matched(expected: Sequence[Box], actual: Sequence[Box]) -> dict[int, int]:
    """Maps the index of each expected box to that of an actual box of its class in its place."""
    if not expected or not actual:
        return {}
    same_class = np.equal.outer([b.label for b in expected], [b.label for b in actual])
    affinity = overlaps(_corners(expected), _corners(actual)) * same_class
    return dict(pair for pair in pair_up(affinity).items() if affinity[pair] >= SAME_OBJECT_IOU)


def share_matched(ours: Sequence[Box], theirs: Sequence[Box]) -> float:
    """The share of both sides' boxes that have one of their class in their place on the other."""
    count = len(ours) + len(theirs)
    return 2 * len(matched(ours, theirs)) / count if count else 1.0


def pair_up(affinity: Values) -> dict[int, int]:
    """Pairs rows with columns, the closest pair first, until one of them runs out."""
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for index in np.argsort(-affinity, axis=None, kind="stable").tolist():
        row, column = divmod(index, affinity.shape[1])
        if row not in pairs and column not in taken:
            pairs[row] = column
            taken.add(column)
            if len(pairs) == min(affinity.shape):
                break
    return pairs


def _area(corners: Values) -> Values:
    area: Values = (corners[..., 2:] - corners[..., :2]).clip(0).prod(-1)
    return area


def _corners(boxes: Sequence[Box]) -> Values:
    return np.array([(b.top, b.left, b.bottom, b.right) for b in boxes])
