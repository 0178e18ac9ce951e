"""What the verdict on an app's tensors means for the app, and the usual causes of a bad one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from farm.measuring import judging
from farm.models.description import describe
from farm.records.accuracy import Accuracy
from farm.records.models import Workload
from farm.records.tensors import Sample, Tensor

_OUTSIDE = (
    "If the app still misbehaves, the cause lies outside the model: in its pre-processing, "
    "which made these inputs, or in its post-processing."
)
# Real values lie between this size and its inverse, while half of all bit patterns do not.
_SENSIBLE = 1e20
# It takes at least the first number of values to tell their byte order, and at most the second.
_TELLING = range(8, 4096)


def advise(
    workload: Workload,
    terms: judging.Terms,
    outputs: Sequence[Sample],
    found: Accuracy,
    named_signature: bool,
) -> Iterator[str]:
    """The sentences of advice that follow the verdict's own message."""
    if swapped := [t.name for t in (*workload.call.samples[0], *outputs[0]) if _is_swapped(t)]:
        yield (
            f"{swapped[0]!r} has sensible values only with its bytes swapped. Java writes "
            "big-endian by default: give each ByteBuffer order(ByteOrder.nativeOrder())."
        )
    if found.verdict == "match":
        if found.error_ratio:
            yield f"The app's outputs agree with the desktop's. {found.ruled_out}"
        else:
            yield "The app's outputs agree with the desktop's exactly."
        yield found.task.message if found.task else ""
        yield _OUTSIDE
    if found.verdict != "mismatch":
        return
    yield from _cures(workload, terms, outputs, found)
    if workload.stateful:
        yield "The model has state, and each reference starts from fresh state."
    if len(describe(workload.model).signatures) > 1 and not named_signature:
        yield f"This is signature {workload.call.signature!r}; --signature names another."


def _cures(
    workload: Workload, terms: judging.Terms, outputs: Sequence[Sample], found: Accuracy
) -> Iterator[str]:
    def agree(terms: judging.Terms, outputs: Sequence[Sample]) -> bool:
        return judging.judge_outputs(workload, terms, outputs).accuracy.verdict == "match"

    drifted = all(output.kind in (None, "drift") for output in found.outputs)
    if drifted and not terms.fp16 and agree(replace(terms, kind="gpu", fp16=True), outputs):
        yield (
            "That is an ordinary error for fp16: if the app uses it, as the GPU delegate does "
            "by default, add --delegate gpu-fp16."
        )
    if any(map(_is_bytes, outputs[0])) and agree(terms, [_shifted(one) for one in outputs]):
        yield "Every value is off by 128: the app has converted between int8 and uint8."


def _is_bytes(tensor: Tensor) -> bool:
    return tensor.dtype in ("int8", "uint8")


def _shifted(sample: Sample) -> Sample:
    return tuple(
        replace(t, data=t.data ^ np.uint8(128).view(t.dtype)) if _is_bytes(t) else t for t in sample
    )


def _is_swapped(tensor: Tensor) -> bool:
    if tensor.dtype != "float32" or tensor.data.size < _TELLING.start:
        return False
    values = tensor.data.reshape(-1)[: _TELLING.stop]
    return _absurd_share(values) > 0.25 and not _absurd_share(values.byteswap())


def _absurd_share(values: NDArray[np.float32]) -> float:
    sizes = np.abs(values)
    return float(np.mean(~((sizes == 0) | ((sizes > 1 / _SENSIBLE) & (sizes < _SENSIBLE)))))
