"""The size limits. They are checked on declared shapes, before anything is allocated."""

import math

from farm.records.descriptions import size_bytes
from farm.records.errors import ModelError, UsageError
from farm.records.tensors import TensorSpec

MAX_TENSOR_BYTES = 1 << 30
MAX_INPUT_BYTES = 4 << 30  # of all the samples of one case
MAX_SAMPLES = 10_000
MAX_FRAMES = 100_000  # of one stream
MAX_RANK = 32
# Generated strings are short sentences.
_STRING_BYTES = 64


def check_tensor(subject: str, spec: TensorSpec) -> None:
    if len(spec.shape) > MAX_RANK:
        raise ModelError(
            f"{subject}: tensor {spec.name!r} has {len(spec.shape):,} axes, and the limit is "
            f"{MAX_RANK}. The file is probably damaged: copy or convert it again."
        )
    if (size := _bytes(spec)) > MAX_TENSOR_BYTES:
        raise ModelError(
            f"{subject}: tensor {spec.name!r}, {spec.dtype} {list(spec.shape)}, would take "
            f"{size:,} bytes, and the limit for one tensor is {MAX_TENSOR_BYTES >> 30} GiB. "
            "Use a smaller shape."
        )


def check_count(subject: str, count: int, unit: str) -> None:
    """`unit` is "samples", or "frames" for those of one stream."""
    if count > (most := MAX_FRAMES if unit == "frames" else MAX_SAMPLES):
        raise UsageError(
            f"{subject}: it has {count:,} {unit}, and the limit is {most:,}. Use fewer {unit}."
        )


def check_inputs(subject: str, specs: list[TensorSpec], samples: int) -> None:
    check_count(subject, samples, "samples")
    for spec in specs:
        check_tensor(subject, spec)
    size = samples * sum(map(_bytes, specs))
    check_input_bytes(f"{subject}: {samples:,} samples of its inputs", size)


def check_stream(subject: str, specs: list[TensorSpec], frames: int, samples: int) -> None:
    """`specs` are those of one frame."""
    check_count(subject, frames, "frames")
    size = samples * frames * sum(map(_bytes, specs))
    check_input_bytes(f"{subject}: {samples:,} streams of {frames:,} frames", size)


def check_input_bytes(what: str, size: int) -> None:
    if size > MAX_INPUT_BYTES:
        raise UsageError(
            f"{what} would take {size:,} bytes, and the limit is {MAX_INPUT_BYTES >> 30} GiB. "
            "Use fewer samples or smaller shapes."
        )


def _bytes(spec: TensorSpec) -> int:
    if spec.dtype == "string":
        return math.prod(spec.shape) * _STRING_BYTES
    return size_bytes(spec) or math.prod(spec.shape)
