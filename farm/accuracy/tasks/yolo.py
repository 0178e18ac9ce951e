"""The raw output of YOLO, which has candidates for each cell of its grids and no NMS."""

import numpy as np

from farm.accuracy import boxes
from farm.accuracy.tasks import planes
from farm.accuracy.values import Values, real
from farm.records.accuracy import Box
from farm.records.tensors import Tensor

_MOST_BOXES = 100
_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32))


def is_table(tensor: Tensor) -> bool:
    shape = tensor.data.shape
    return len(shape) == 3 and shape[0] == 1 and min(shape[1:]) >= 5


def candidate_axis(tensor: Tensor, image: Tensor | None) -> int | None:
    """The axis that has a candidate, or three, for each cell of YOLO's grids."""
    if not (is_table(tensor) and image and (size := planes.size(image))):
        return None
    cells = {sum((size[0] // s) * (size[1] // s) for s in strides) for strides in _STRIDES}
    shape = tensor.data.shape
    return next((axis for axis in (2, 1) if shape[axis] in cells or shape[axis] / 3 in cells), None)


def is_in_pixels(coordinates: Values) -> bool:
    """Exports differ in this. Fractions of the image can exceed 1, but not by much."""
    return bool(coordinates.max(initial=0) > 4)


def decoded(
    tensor: Tensor, reference: Tensor, image: Tensor | None, least_score: float
) -> tuple[Box, ...]:
    """The boxes after NMS. A candidate is its centre's x and y, width, height and scores."""
    shape = tensor.data.shape
    axis = candidate_axis(tensor, image) or int(np.argmax(shape))
    like, rows = (
        np.moveaxis(np.nan_to_num(real(t), posinf=0, neginf=0).reshape(shape), axis, 1)[0]
        for t in (reference, tensor)
    )
    size = np.ones(2)
    if is_in_pixels(like[:, :4]):
        size = np.array((image and planes.size(image)) or like[:, 1::-1].max(axis=0).clip(1))
    # Up to version 7 there is a row for each candidate, with an objectness before the classes.
    scores = rows[:, 5:] * rows[:, 4:5] if axis == 1 and shape[2] > 5 else rows[:, 4:]
    sure = scores.max(axis=1) >= least_score
    centre, half = rows[sure, 1::-1] / size, rows[sure, 3:1:-1] / size / 2
    corners = np.hstack([centre - half, centre + half])
    labels = scores[sure].argmax(axis=1).astype(np.float64)
    return boxes.suppress(corners, labels, scores[sure].max(axis=1), _MOST_BOXES)
