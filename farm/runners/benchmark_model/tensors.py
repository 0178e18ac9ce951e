"""Our inputs into the classic program, and its one headerless output file back into tensors."""

import math
from collections.abc import Sequence

from farm.records.descriptions import Signature, size_bytes
from farm.records.files import Content, File
from farm.records.tensors import Sample, Tensor, TensorSpec
from farm.runners.benchmark_model.flags import Flags

INPUT_FLAGS = frozenset({"input_layer", "input_layer_shape", "input_layer_value_files"})


def obstacle(samples: Sequence[Sample]) -> str:
    """Why the program cannot be given these inputs, if it cannot."""
    for sample in samples:
        if len(sample) == 1 and not sample[0].data.shape:
            return "benchmark_model's flags cannot describe a lone scalar input."
        if any(b"\0" in text for t in sample if t.dtype == "string" for text in t.data.flat):
            return "benchmark_model cannot read strings that hold a NUL byte."
    return ""


def feed(signature: Signature, sample: Sample, number: int) -> tuple[Flags, dict[str, File]]:
    """The flags and files for one sample. Inputs bind by position, so they get plain names."""
    position = {port.name: port.position for port in signature.inputs}
    ordered = sorted(sample, key=lambda tensor: position[tensor.name])
    names = [f"input-{number}-{index}.bin" for index in range(len(ordered))]
    flags: Flags = {
        "input_layer": ",".join(f"in{index}" for index in range(len(ordered))),
        "input_layer_shape": ":".join(",".join(map(str, t.data.shape)) for t in ordered),
        "input_layer_value_files": ",".join(f"in{i}:{name}" for i, name in enumerate(names)),
    }
    files = {name: File.of(name, _content(t)) for name, t in zip(names, ordered, strict=True)}
    return flags if ordered else {}, files


def split(signature: Signature, specs: Sequence[TensorSpec], content: Content) -> Sample:
    """Cut the output file into the tensors of `specs`. Raises ValueError if its size differs."""
    position = {port.name: port.position for port in signature.outputs}
    parts, start = {}, 0
    for spec in sorted(specs, key=lambda spec: position[spec.name]):
        end = start + _size_bytes(spec, content, start)
        parts[spec.name], start = content[start:end], end
    if start != len(content):
        raise ValueError(f"it has {len(content):,} bytes, and the outputs take {start:,}")
    return tuple(Tensor.from_bytes(spec, parts[spec.name]) for spec in specs)


def _content(tensor: Tensor) -> bytes:
    if tensor.dtype == "string":
        return b"".join(text + b"\0" for text in tensor.data.flat)
    return tensor.to_bytes()


def _size_bytes(spec: TensorSpec, content: Content, start: int) -> int:
    if spec.dtype == "string":
        # A count and the offsets come first, and the last offset is the end of the text.
        last_offset = start + 4 * (math.prod(spec.shape) + 1)
        return int.from_bytes(content[last_offset : last_offset + 4], "little")
    if (size := size_bytes(spec)) is None:
        raise ValueError(f"the size of a {spec.dtype} output is unknown")
    return size
