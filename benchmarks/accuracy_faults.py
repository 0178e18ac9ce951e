"""Faults, planted in healthy outputs. Each takes and gives the outputs of all samples."""

from dataclasses import replace

import numpy as np

from farm.models import reference, workloads


def standard(workload, outputs, kernels):
    """The faults that the targets are about."""
    yield "zeroed", _each(outputs, _zeroed_from(0))
    yield "half zeroed", _each(outputs, _zeroed_from(0.5))
    yield "stale", (outputs[0], *outputs[:-1])
    yield "scaled by 0.9", _each(outputs, _scaled(0.9))
    yield "transposed input", _computed(workload, kernels, _transposed)


def subtle(workload, outputs, kernels):
    """Harder ones, to show where the rule's power ends."""
    last = outputs[0][-1].name
    yield "one output zeroed", _each(outputs, _zeroed_from(0), last)
    yield "one sample scaled by 0.9", (*outputs[:-1], *_each(outputs[-1:], _scaled(0.9)))
    yield "scaled by 0.98", _each(outputs, _scaled(0.98))
    yield "shifted by one", _each(outputs, lambda tensor: np.roll(tensor.data, 1))
    yield "one value wrong", _each(outputs, _spiked, last)
    yield "mirrored input", _computed(workload, kernels, _mirrored)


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


def _zeroed_from(share):
    def zeroed(tensor):
        data = tensor.data.copy()
        data.reshape(-1)[int(share * data.size) :] = (
            b"" if tensor.dtype == "string" else tensor.zero_point
        )
        return data

    return zeroed


def _scaled(factor):
    def scaled(tensor):
        if tensor.scale:
            steps = (tensor.data.astype(float) - tensor.zero_point) * factor
            return (steps.round() + tensor.zero_point).astype(tensor.dtype)
        return tensor.data * np.float32(factor) if "float" in tensor.dtype else tensor.data

    return scaled


def _spiked(tensor):
    data = tensor.data.copy()
    data.reshape(-1)[data.argmin()] = data.max()
    return data


def _transposed(tensor):
    data = tensor.data
    axes = [axis for axis, size in enumerate(data.shape) if size > 1]
    return data.swapaxes(*axes[:2]).reshape(data.shape).copy() if len(axes) > 1 else data


def _mirrored(tensor):
    return (
        np.flip(tensor.data, int(np.argmax(tensor.data.shape))).copy()
        if tensor.data.ndim
        else tensor.data
    )


def _computed(workload, kernels, change):
    """The desktop's outputs for changed inputs; none if that changes no output."""
    changed = workloads.with_samples(workload, _each(workload.call.samples, change))
    found = reference.run(changed, kernels).outputs
    return found if differ(found, reference.run(workload, kernels).outputs) else ()


def differ(first, second):
    return any(
        not np.array_equal(ours.data, theirs.data)
        for samples in zip(first, second, strict=False)
        for ours, theirs in zip(*samples, strict=True)
    )
