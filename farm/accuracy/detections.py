"""Lists of detections, as SSD's post-processing and end-to-end detectors give them.

Their rows are a set. Close scores swap places on healthy kernels, and rows past the count hold
whatever was in memory.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from farm.accuracy import boxes
from farm.accuracy.values import Values, by_name, real
from farm.records.tensors import Sample, Tensor

# The columns of a decoded list. Any after these, such as keypoints, belong to the detection too.
BOX, SCORE, LABEL = slice(4), 4, 5
_MIN_ROWS, _MAX_ROWS = 5, 1000  # fewer could be anything, and pairing is quadratic


@dataclass(frozen=True)
class Layout:
    """Where a model keeps the parts of its detections. Converters differ in names and order."""

    boxes: str
    scores: str
    classes: str
    count: str | None = None
    # If one table holds everything: its columns, in the order of a decoded list.
    columns: tuple[int, ...] = ()

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys(filter(None, (self.boxes, self.scores, self.classes, self.count)))
        )

    def decoded(self, outputs: Mapping[str, Tensor]) -> Values | None:
        """A row for each detection up to the count. None if the outputs lack this layout."""
        if not all(name in outputs and _is_numeric(outputs[name]) for name in self.outputs):
            return None
        width = len(self.columns) or 4
        if outputs[self.boxes].data.shape[-1:] != (width,):
            return None
        table = real(outputs[self.boxes]).reshape(-1, width)
        if self.columns:
            rows = table[:, self.columns]
        elif all(outputs[name].data.size == len(table) for name in (self.scores, self.classes)):
            rows = np.column_stack([table, real(outputs[self.scores]), real(outputs[self.classes])])
        else:
            return None
        if self.count:
            count = real(outputs[self.count])
            rows = rows[: int(count[0]) if count.size and count[0] in range(len(rows) + 1) else 0]
        return np.nan_to_num(rows, posinf=0, neginf=0)


def layout(references: Sequence[Sample]) -> Layout | None:
    """The layout is recognised by shapes and values. None for any other model."""
    named = [by_name(sample) for sample in references]
    for candidate in _candidates([t for t in references[0] if _is_numeric(t)]):
        lists = [candidate.decoded(outputs) for outputs in named]
        ranked = [rows for rows in lists if rows is not None and _is_ranked(rows)]
        # With a count the shapes are telling enough, even if nothing was detected.
        if len(ranked) == len(lists) and (candidate.count or any(map(_is_telling, ranked))):
            return candidate
    return None


def _candidates(tensors: Sequence[Tensor]) -> list[Layout]:
    found = []
    for table in (t for t in tensors if t.data.ndim >= 2 and set(t.data.shape[:-2]) <= {1}):
        rows, width = table.data.shape[-2:]
        if rows > _MAX_ROWS:
            continue
        if width == 4:
            vectors = [t.name for t in tensors if t.data.shape in ((rows,), (1, rows), (rows, 1))]
            counts = [t.name for t in tensors if t.data.size == 1 and t.name not in vectors]
            if len(vectors) == 2 and len(counts) <= 1:
                count = counts[0] if counts else None
                found += [Layout(table.name, a, b, count) for a, b in (vectors[::-1], vectors)]
        elif width >= 6:
            orders = [(0, 1, 2, 3, 4, 5), (0, 1, 2, 3, 5, 4)]
            if width == 7:  # these start with the number of the picture in its batch
                orders += [(1, 2, 3, 4, 6, 5), (3, 4, 5, 6, 2, 1)]
            for order in orders:
                columns = (*order, *(column for column in range(width) if column not in order))
                found.append(Layout(table.name, table.name, table.name, columns=columns))
    return found


def _is_ranked(rows: Values) -> bool:
    scores, labels = rows[:, SCORE], rows[:, LABEL]
    is_falling = (np.diff(scores) <= 0).all() and ((scores >= 0) & (scores <= 1)).all()
    return bool(is_falling and (labels == labels.round()).all())


def _is_telling(rows: Values) -> bool:
    """Whether there are boxes with several different scores, which chance would not have ranked."""
    scored = rows[rows[:, SCORE] > 0]
    is_varied = len(np.unique(rows[:, SCORE])) > 1 and len(rows) >= _MIN_ROWS
    return is_varied and bool(np.median(scored[:, 2:4] - scored[:, :2]) > 0)


def _is_numeric(tensor: Tensor) -> bool:
    return tensor.data.dtype.kind in "fiu"


def partners(ours: Values, theirs: Values) -> NDArray[np.int64]:
    """For each of our detections, the row of theirs in its place, or -1. The best go first."""
    found = np.full(len(ours), -1)
    overlaps = boxes.overlaps(ours[:, BOX], theirs[:, BOX])
    same_class = np.equal.outer(ours[:, LABEL], theirs[:, LABEL])
    affinity = (
        1 + overlaps + same_class / 4 - np.abs(np.subtract.outer(ours[:, SCORE], theirs[:, SCORE]))
    )
    affinity[overlaps < boxes.SAME_OBJECT_IOU] = 0
    for row in np.flatnonzero(affinity.any(axis=1)):
        if affinity[row, best := affinity[row].argmax()] > 0:
            found[row], affinity[:, best] = best, 0
    return found


def aligned(names: Layout | None, reference: Sample, other: Sample) -> Sample:
    """`other` with each detection in the row of its partner in `reference`, and junk cleared.

    Detections without a partner fill the rows that are left. Other outputs stay as they are.
    """
    theirs = by_name(other)
    if names is None:
        return other
    ours, found = names.decoded(by_name(reference)), names.decoded(theirs)
    if ours is None or found is None:
        return other
    paired = partners(ours, found).tolist()
    spare = iter(sorted(set(range(len(found))) - set(paired)))
    sources = [source if source >= 0 else next(spare, -1) for source in paired] + list(spare)
    moved = {
        tensor.name: _reordered(theirs[tensor.name], sources, tensor, names)
        for tensor in reference
        if tensor.name in (names.boxes, names.scores, names.classes)
    }
    return tuple(moved.get(tensor.name, tensor) for tensor in other)


def _reordered(tensor: Tensor, sources: Sequence[int], like: Tensor, names: Layout) -> Tensor:
    width = tensor.data.shape[-1] if tensor.name == names.boxes else 1
    rows = tensor.data.reshape(-1, width)
    data = np.full((like.data.size // width, width), tensor.zero_point, rows.dtype)
    for row, source in enumerate(sources[: len(data)]):
        if source >= 0:
            data[row] = rows[source]
    return replace(tensor, data=data.reshape(like.data.shape))
