"""Follows an input through a graph, to the operators that do something with its values."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.models.tflite import flatbuffer

_FIRST, _ANY = range(1), range(1 << 16)
# Operators that hand on the values in these operands, only moved or selected.
_CARRIERS = {
    **dict.fromkeys(
        (
            *("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "CAST", "DEQUANTIZE", "QUANTIZE"),
            *("SLICE", "STRIDED_SLICE", "SPLIT_V", "UNPACK", "GATHER", "GATHER_ND", "REVERSE_V2"),
            *("TILE", "BROADCAST_TO", "PAD", "PADV2", "MIRROR_PAD", "SPACE_TO_DEPTH"),
            *("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "ABS", "FLOOR", "ROUND"),
        ),
        _FIRST,
    ),
    **dict.fromkeys(("CONCATENATION", "PACK", "MINIMUM", "MAXIMUM"), _ANY),
    "SPLIT": range(1, 2),
    "SELECT": range(1, 3),
    "SELECT_V2": range(1, 3),
}


@dataclass(frozen=True, eq=False)
class Use:
    """An operator that gets `input * scale + offset` as its operand number `slot`."""

    type: str
    slot: int
    scale: float
    offset: float
    operator: Any
    graph: Any

    def operand(self, slot: int) -> Any:
        return self.graph.tensors[self.operator.inputs[slot]]

    @property
    def result(self) -> Any:
        return self.graph.tensors[self.operator.outputs[0]]


class Dataflow:
    def __init__(self, model: Any) -> None:
        self.model = model
        self._readers: dict[tuple[int, int], list[tuple[Any, int]]] = defaultdict(list)
        for number, graph in enumerate(model.subgraphs):
            for operator in graph.operators:
                for slot, tensor in enumerate(operator.inputs):
                    self._readers[number, tensor].append((operator, slot))

    def uses(self, subgraph: int, tensor: int) -> list[Use]:
        """The tensor's readers, nearest first, through reshapes, casts, scaling and calls."""
        found, seen = [], set()
        pending = deque([(subgraph, tensor, 1.0, 0.0)])
        while pending:
            subgraph, tensor, scale, offset = pending.popleft()
            if (subgraph, tensor) in seen:
                continue
            seen.add((subgraph, tensor))
            for operator, slot in self._readers[subgraph, tensor]:
                kind = flatbuffer.operator_type(self.model, operator)
                use = Use(kind, slot, scale, offset, operator, self.model.subgraphs[subgraph])
                found.append(use)
                pending += self._onward(use, subgraph)
        return found

    def weights(self, use: Use, slot: int) -> NDArray[Any] | None:
        """A constant operand in real numbers, also if it is stored in fp16 or quantised."""
        if slot >= len(use.operator.inputs) or use.operator.inputs[slot] < 0:
            return None
        tensor = use.operand(slot)
        if not flatbuffer.is_constant(self.model, tensor):
            for operator in use.graph.operators:
                if operator.outputs == [use.operator.inputs[slot]] and (
                    flatbuffer.operator_type(self.model, operator) == "DEQUANTIZE"
                ):
                    tensor = use.graph.tensors[operator.inputs[0]]
        values = flatbuffer.constant(self.model, tensor)
        if values is None or not values.size or values.dtype.kind == "c":
            return None
        scale, zero_point = flatbuffer.quantisation(tensor)
        if scale:
            return (values.astype(np.float64) - zero_point) * scale
        scales = tensor.quantization and tensor.quantization.scale
        if values.dtype.kind == "i" and scales is not None and len(scales):
            # There is one for each channel; a rough size will do.
            return np.asarray(values * float(np.median(scales)))
        return values.astype(np.float64)

    def _onward(self, use: Use, subgraph: int) -> Iterator[tuple[int, int, float, float]]:
        position = use.slot - (use.type == "IF")  # whose first operand is its condition
        for callee in flatbuffer.callees(use.operator):
            if 0 <= position < len(inputs := self.model.subgraphs[callee].inputs):
                yield callee, inputs[position], use.scale, use.offset
        if affine := self._affine(use):
            for output in use.operator.outputs:
                yield subgraph, output, *affine

    def _affine(self, use: Use) -> tuple[float, float] | None:
        """The scale and offset after this operator, or None if its result is something new."""
        if use.slot in _CARRIERS.get(use.type, ()):
            return use.scale, use.offset
        if use.type not in ("ADD", "SUB", "MUL", "DIV") or use.slot > 1:
            return None
        if (other := self.weights(use, 1 - use.slot)) is None:
            # A sum of two indices is still an index, but a sum of two activations is not an input.
            is_index = use.type == "ADD" and flatbuffer.dtype(use.result) in ("int32", "int64")
            return (use.scale, use.offset) if is_index else None
        value = float(other.mean())
        if not np.isfinite(value):
            return None
        match use.type, use.slot:
            case "ADD", _:
                return use.scale, use.offset + value
            case "SUB", 0:
                return use.scale, use.offset - value
            case "SUB", 1:
                return -use.scale, value - use.offset
            case "MUL", _ if value:
                return use.scale * value, use.offset * value
            case "DIV", 0 if value:
                return use.scale / value, use.offset / value
        return None
