"""Faults, planted in healthy outputs. They share no code with those that farm plants itself."""

from dataclasses import replace

import numpy as np

from farm.accuracy import detections, tasks
from farm.accuracy.values import is_discrete, real
from farm.models import reference, workloads

# A change that leaves every output within this share of its norm, or of its labels, is no fault.
SLIGHT = 0.02


def planted(workload, healthy, kernels):
    """Each fault that changes these outputs, with the outputs of all samples after it."""
    task = tasks.recognise(workload.call.samples[0], healthy)
    layout = detections.layout(healthy)
    last = healthy[0][-1].name
    faults = {
        "zeroed": _each(healthy, _zeroed_from(0)),
        "half zeroed": _each(healthy, _zeroed_from(0.5)),
        "one output zeroed": _each(healthy, _zeroed_from(0), last),
        "stale": (healthy[0], *healthy[:-1]),
        "scaled by 0.9": _each(healthy, _numbers(lambda values: values * 0.9)),
        "one output scaled by 0.9": _each(healthy, _numbers(lambda values: values * 0.9), last),
        "offset by a tenth": _each(healthy, _numbers(lambda values: values + _rms(values) / 10)),
        "gain 0.7 and an offset": _each(healthy, _numbers(lambda v: 0.7 * v + _rms(v) / 5)),
        "swapped axes": _each(healthy, _transposed),
        "transposed input": _computed(workload, kernels, _transposed),
    }
    if layout:
        faults |= {name: _listed(healthy, layout, fault) for name, fault in _DETECTION.items()}
    else:
        faults["shifted by one"] = _each(healthy, lambda tensor: np.roll(tensor.data, 1))
        faults |= {name: _each(healthy, fault) for name, fault in _BY_TASK.get(task, {}).items()}
    for name, outputs in faults.items():
        if outputs and differ(healthy, outputs, layout):
            yield name, outputs


def differ(first, second, layout):
    """Whether the two differ by more than `SLIGHT` in some output. Any other detection counts."""
    for samples in zip(first, second, strict=True):
        aligned = (detections.aligned(layout, samples[0], sample) for sample in samples)
        for ours, theirs in zip(*aligned, strict=True):
            if ours.data.shape != theirs.data.shape:
                return True
            if layout and ours.name in layout.outputs:
                if not np.array_equal(ours.data, theirs.data):
                    return True
            elif is_discrete(ours):
                if np.count_nonzero(ours.data != theirs.data) > SLIGHT * ours.data.size:
                    return True
            elif ours.data.size and _rms(real(ours) - real(theirs)) > SLIGHT * _rms(real(ours)):
                return True
    return False


def _rms(values):
    return np.sqrt(np.mean(values**2))


def _each(samples, change, only=None):
    return tuple(
        tuple(
            replace(tensor, data=np.asarray(change(tensor)))
            if tensor.data.size and only in (None, tensor.name)
            else tensor
            for tensor in sample
        )
        for sample in samples
    )


def _numbers(change):
    """Makes a fault of tensors from one of real values."""

    def changed(tensor):
        if is_discrete(tensor):
            return tensor.data
        values = change(real(tensor).reshape(tensor.data.shape))
        if tensor.scale:
            limits = np.iinfo(tensor.dtype)
            values = np.clip(
                np.round(values / tensor.scale + tensor.zero_point), limits.min, limits.max
            )
        return np.asarray(values).astype(tensor.dtype)

    return changed


def _zeroed_from(share):
    def zeroed(tensor):
        data = tensor.data.copy()
        zero = b"" if tensor.dtype == "string" else tensor.zero_point
        data.reshape(-1)[int(share * data.size) :] = zero
        return data

    return zeroed


def _transposed(tensor):
    data = tensor.data
    axes = [axis for axis, size in enumerate(data.shape) if size > 1]
    return data.swapaxes(*axes[:2]).reshape(data.shape).copy() if len(axes) > 1 else data


def _computed(workload, kernels, change):
    """The desktop's outputs for changed inputs; none if that changes no output."""
    changed = workloads.with_samples(workload, _each(workload.call.samples, change))
    found, unchanged = (reference.run(one, kernels).outputs for one in (changed, workload))
    return found if found and unchanged and differ(unchanged, found, None) else ()


def _with(values, place, value):
    values = values.copy()
    values[place] = value
    return values


def _small_classes_gone(tensor):
    labels, counts = np.unique(tensor.data, return_counts=True)
    by_area = labels[np.argsort(counts)]
    return np.where(np.isin(tensor.data, by_area[: len(labels) // 2]), by_area[-1], tensor.data)


def _best_candidates_gone(values):
    """Of raw YOLO with a column for each candidate: all candidates of the best class."""
    return _with(values, np.s_[0, 4 + values[0, 4:].max(axis=1).argmax()], 0)


_BY_TASK = {
    "classifier": {"top class lost": _numbers(lambda v: np.where(v == v.max(), 0, v))},
    "keypoints": {
        "scores halved": _numbers(lambda points: points * [1, 1, 0.5]),
        "points in a corner": _numbers(lambda points: _with(points, np.s_[..., :5, :2], 0)),
    },
    "label-map": {"small classes gone": _small_classes_gone},
    "picture": {"a black column": _numbers(lambda pixels: _with(pixels, np.s_[:, :, 7], 0))},
    "yolo": {"best detection gone": _numbers(_best_candidates_gone)},
}
_DETECTION = {
    "best detection gone": lambda rows: np.vstack([rows[1:], rows[-1:]]),
    "best box in a corner": lambda rows: _with(rows, np.s_[0, :4], [0, 0, 0.05, 0.05]),
    "best label wrong": lambda rows: _with(rows, np.s_[0, 5], rows[0, 5] + 1),
    "all boxes in a corner": lambda rows: _with(rows, np.s_[:, :4], [0, 0, 0.05, 0.05]),
    "scores halved": lambda rows: _with(rows, np.s_[:, 4], rows[:, 4] / 2),
}


def _listed(samples, layout, change):
    """Applies a change of decoded detections to the tensors that hold them."""
    result = []
    for sample in samples:
        named = {tensor.name: replace(tensor, data=tensor.data.copy()) for tensor in sample}
        if len(rows := layout.decoded(named)):
            rows = change(rows)
            if layout.columns:
                named[layout.boxes].data[..., : len(rows), layout.columns] = rows
            else:
                named[layout.boxes].data[..., : len(rows), :] = rows[:, :4]
                named[layout.scores].data[..., : len(rows)] = rows[:, 4]
                named[layout.classes].data[..., : len(rows)] = rows[:, 5]
        result.append(tuple(named.values()))
    return tuple(result)
