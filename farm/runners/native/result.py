"""The runner's result file, and the outputs that it describes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self
from urllib.parse import unquote

from farm.records.files import Content
from farm.records.models import Call
from farm.records.tensors import Sample, Tensor, TensorSpec
from farm.runners.native import streams

_HEADER = ("farm-result", "1")

# TfLiteType's numbers, for the types that numpy has too.
_DTYPES = {
    "1": "float32",
    "2": "int32",
    "3": "uint8",
    "4": "int64",
    "5": "string",
    "6": "bool",
    "7": "int16",
    "8": "complex64",
    "9": "int8",
    "10": "float16",
    "11": "float64",
    "12": "complex128",
    "13": "uint64",
    "16": "uint32",
    "17": "uint16",
}

Fields = tuple[str, ...]


@dataclass(frozen=True)
class ResultFile:
    """Lines of a key and its fields. Methods raise ValueError for fields that make no sense."""

    lines: tuple[Fields, ...]

    @classmethod
    def parse(cls, content: Content) -> Self:
        """Read the complete lines of a result file. A file of another version gives none."""
        whole = str(content, errors="replace").split("\n")[:-1]
        lines = tuple(map(_fields, whole))
        return cls(lines if lines[:1] == (_HEADER,) else ())

    @property
    def complete(self) -> bool:
        return self.lines[-1:] == (("end",),)

    @property
    def stage(self) -> str:
        return self.text("stage")

    def all(self, key: str) -> list[Fields]:
        return [line[1:] for line in self.lines if line[0] == key]

    def text(self, key: str) -> str:
        """The last line with this key, or ""."""
        return next((" ".join(fields) for fields in reversed(self.all(key))), "")

    def numbers(self, key: str) -> tuple[int, ...]:
        return tuple(self.each_number(key))

    def each_number(self, key: str) -> Iterator[int]:
        for fields in self.all(key):
            for field in fields:
                yield from map(int, field.split("\t"))

    def cpus(self) -> tuple[int, ...]:
        """The CPUs that the process could run on, which the kernel spells as 0-3,7."""
        spans = [span.split("-") for span in self.text("cpus").split(",") if span]
        return tuple(cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1))

    def unreadable_output(self) -> str:
        """Why the outputs cannot become arrays, or ""."""
        for name, type_number, *_ in self.all("output"):
            if type_number not in _DTYPES:
                return (
                    f"Output '{name}' has a type that cannot be compared (TFLite's {type_number})."
                )
        return ""

    def outputs(self, call: Call, content: Content) -> tuple[Sample, ...]:
        """The outputs for each of the call's samples."""
        if call.stream:
            return tuple(streams.outputs(call, self._tensors(content)))
        tensors, width = tuple(self._tensors(content)), len(call.output_names)
        if len(tensors) != width * len(call.samples):
            raise ValueError(f"it has {len(tensors)} outputs for {len(call.samples)} samples")
        return tuple(tensors[i * width : (i + 1) * width] for i in range(len(call.samples)))

    def _tensors(self, content: Content) -> Iterator[Tensor]:
        offset = 0
        for name, type_number, scale, zero_point, size, *dimensions in self.all("output"):
            shape = tuple(map(int, dimensions))
            spec = TensorSpec(name, _DTYPES[type_number], shape, float(scale), int(zero_point))
            if offset + int(size) > len(content):
                raise ValueError(f"output '{name}' is cut off")
            yield Tensor.from_bytes(spec, content[offset : offset + int(size)])
            offset += int(size)


def _fields(line: str) -> Fields:
    """A long launch has millions of times, so their lines are split only as they are read."""
    if line.startswith(("samples\t", "starts\t")):
        return tuple(line.split("\t", 1))
    return tuple(map(unquote, line.split("\t")))
