"""Looks things up in an ONNX graph: who makes and reads a tensor, and the values of constants."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

_FIRST, _ANY = range(1), range(1 << 16)
# Operators that hand on the values in these inputs, only moved or selected.
_CARRIERS = {
    **dict.fromkeys(
        (
            *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Cast"),
            *("Slice", "Split", "Gather", "GatherND", "Expand", "Tile", "Pad", "Resize", "Clip"),
            *("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "SpaceToDepth"),
        ),
        _FIRST,
    ),
    **dict.fromkeys(("Concat", "Min", "Max"), _ANY),
    "Where": range(1, 3),
}
# Where an operator has the scale of its first input, and of its output. The zero point follows.
_INPUT_SCALES = {"DequantizeLinear": 1, "QLinearConv": 1, "QLinearMatMul": 1, "QGemm": 1}
_OUTPUT_SCALES = {"QuantizeLinear": 1, "QLinearConv": 6, "QLinearMatMul": 6, "QLinearAdd": 6}
_MOVES = frozenset({"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice"})


@dataclass(frozen=True, eq=False)
class NodeUse:
    """A node that gets `input * scale + offset` as its input number `slot`."""

    node: Any
    slot: int
    scale: float
    offset: float
    is_direct: bool  # whether the tensor still has the input's axes

    @property
    def type(self) -> str:
        return str(self.node.op_type)


def attribute(node: Any, name: str, default: Any = None) -> Any:
    found = (helper.get_attribute_value(one) for one in node.attribute if one.name == name)
    return next(found, default)


def subgraphs(node: Any) -> list[Any]:
    return [one.g for one in node.attribute if one.type == onnx.AttributeProto.GRAPH]


def nested(graph: Any) -> Iterator[Any]:
    """The graph, and those of its branches and loops at any depth."""
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from nested(inner)


def reads(node: Any) -> list[str]:
    """The node's inputs, and the tensors that its subgraphs take from around them."""
    names = list(node.input)
    for graph in subgraphs(node):
        own = {one.name for one in (*graph.input, *graph.initializer)}
        own |= {name for inner in graph.node for name in inner.output}
        used = [name for inner in graph.node for name in reads(inner)]
        names += [n for n in (*used, *(one.name for one in graph.output)) if n not in own]
    return [name for name in dict.fromkeys(names) if name]


def fed_inputs(graph: Any) -> list[Any]:
    """The inputs that a caller must give. Others have a default, or are optional."""
    defaults = {one.name for one in graph.initializer}
    inputs = (one for one in graph.input if one.name not in defaults)
    return [one for one in inputs if not one.type.HasField("optional_type")]


class GraphIndex:
    """A model's graphs taken together, since a subgraph can read any tensor around it."""

    def __init__(self, model: Any) -> None:
        graphs = list(nested(model.graph))
        self.nodes = [node for graph in graphs for node in graph.node]
        self.makers = {name: node for node in self.nodes for name in node.output}
        self._constants = {one.name: one for graph in graphs for one in graph.initializer}
        self._readers: dict[str, list[tuple[Any, int]]] = defaultdict(list)
        for node in self.nodes:
            for slot, name in enumerate(node.input):
                self._readers[name].append((node, slot))
            if node.op_type == "Constant" and (value := attribute(node, "value")) is not None:
                self._constants[node.output[0]] = value

    def shape(self, node: Any, slot: int) -> tuple[int, ...]:
        """The shape of a constant input, also of a quantised one. Any other input gives ()."""
        stored = self._stored(node, slot)[0]
        return () if stored is None else tuple(stored.dims)

    def dtype(self, node: Any, slot: int) -> str:
        """The stored type of a constant input, or "" for any other."""
        stored = self._stored(node, slot)[0]
        return "" if stored is None else helper.tensor_dtype_to_np_dtype(stored.data_type).name

    def values(self, node: Any, slot: int) -> NDArray[np.float64] | None:
        """A constant input in real numbers, or None. Per-channel scales are applied roughly."""
        stored, widening = self._stored(node, slot)
        if stored is None or stored.data_location == onnx.TensorProto.EXTERNAL:
            return None
        if stored.data_type == onnx.TensorProto.STRING or not math.prod(stored.dims):
            return None
        found = numpy_helper.to_array(stored).astype(np.float64)
        if widening is not None and widening.op_type == "DequantizeLinear":
            scale, zero_point = (self.values(widening, slot) for slot in (1, 2))
            found -= 0 if zero_point is None else np.median(zero_point)
            found *= 1 if scale is None else np.median(scale)
        return found

    def uses(self, tensor: str) -> list[NodeUse]:
        """The nodes that get an input's values, nearest first, through reshapes and scaling."""
        found, seen = [], {tensor}
        pending = deque([(tensor, 1.0, 0.0, True)])
        while pending:
            name, scale, offset, is_direct = pending.popleft()
            for node, slot in self._readers[name]:
                use = NodeUse(node, slot, scale, offset, is_direct)
                found.append(use)
                if affine := self._affine(use):
                    keeps_axes = is_direct and node.op_type.endswith(("Linear", "Cast", "Identity"))
                    carried = node.output if node.op_type == "Split" else node.output[:1]
                    pending += [(out, *affine, keeps_axes) for out in carried if out not in seen]
                    seen.update(carried)
        return found

    def origin(self, tensor: str) -> Any:
        """The node that computed a tensor's values, behind any that only move them; or None."""
        for _ in self.nodes:  # a damaged graph can have a cycle
            if (node := self.makers.get(tensor)) is None or node.op_type not in _MOVES:
                return node
            tensor = node.input[0]
        return None

    def input_quantisation(self, tensor: str) -> tuple[float, int]:
        """The scale and zero point by which the graph reads an integer input, or (0, 0)."""
        readers = (u for u in self.uses(tensor) if u.slot == 0 and u.type in _INPUT_SCALES)
        first = next(readers, None)
        return self.quantisation(first.node, _INPUT_SCALES[first.type]) if first else (0.0, 0)

    def output_quantisation(self, tensor: str) -> tuple[float, int]:
        node = self.origin(tensor)
        if node is None or node.op_type not in _OUTPUT_SCALES:
            return 0.0, 0
        return self.quantisation(node, _OUTPUT_SCALES[node.op_type])

    def quantisation(self, node: Any, slot: int) -> tuple[float, int]:
        """The one scale in this input of the node and the zero point after it, or (0, 0)."""
        scale, zero_point = self.values(node, slot), self.values(node, slot + 1)
        if scale is None or scale.size != 1 or not 0 < scale.item() < math.inf:
            return 0.0, 0
        return scale.item(), 0 if zero_point is None else int(zero_point.flat[0])

    def _stored(self, node: Any, slot: int) -> tuple[Any, Any]:
        """The constant behind an input, and the node that widens it on the way; None for each."""
        name = node.input[slot] if slot < len(node.input) else ""
        maker = self.makers.get(name)
        if maker is not None and maker.op_type in ("DequantizeLinear", "Cast", "Identity"):
            return self._constants.get(maker.input[0]), maker
        return self._constants.get(name), None

    def _affine(self, use: NodeUse) -> tuple[float, float] | None:
        """The scale and offset after this node, or None if its result is something new."""
        if use.slot in _CARRIERS.get(use.type, ()):
            return use.scale, use.offset
        if use.type not in ("Add", "Sub", "Mul", "Div"):
            return None
        other = self.values(use.node, 1 - use.slot)
        if other is None or not math.isfinite(value := float(other.mean())):
            return None
        if use.type in ("Add", "Sub"):
            own, theirs = (1, 1) if use.type == "Add" else (-1, 1) if use.slot else (1, -1)
            return own * use.scale, own * use.offset + theirs * value
        if not value or (use.type, use.slot) == ("Div", 1):
            return None
        factor = value if use.type == "Mul" else 1 / value
        return use.scale * factor, use.offset * factor
