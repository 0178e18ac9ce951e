"""What an ONNX graph says about the noise of its outputs, and variants of it that measure that."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from farm.accuracy.traits import OutputTraits
from farm.models.description import describe
from farm.models.onnx import graphs, loading
from farm.models.onnx.graphs import GraphIndex
from farm.records.files import File
from farm.records.models import Workload

# Operators that decide: the least change of a computed number can change their result outright.
_DECISIONS = frozenset(
    {
        *("ArgMax", "ArgMin", "TopK", "Hardmax", "Ceil", "Floor", "Round", "Sign", "Mod"),
        *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "NonZero"),
        "NonMaxSuppression",
    }
)
# Operators that sum many products, and so round differently from one kernel to the next.
_SUMS = (
    *("Conv", "Gemm", "MatMul", "Einsum", "Attention", "LSTM", "GRU", "RNN", "Norm", "Softmax"),
    *("ReduceMean", "ReduceSum", "ReduceL", "AveragePool", "FT"),
)
_QUANTISING = ("QuantizeLinear", "QLinear", "QGemm", "QAttention", "DynamicQuantize", "Integer")
_SQUASHES = frozenset({"Sigmoid", "Tanh", "Softmax"})
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.BFLOAT16)
_INT8_ACCURACY = 4  # MatMulNBits then quantises its activations, on a CPU
_MAX_TWIN_BYTES = 512 << 20
_FEWEST_WEIGHTS = 17  # smaller constants are shapes, scales and thresholds


@dataclass
class _Trace:
    """The tensors that follow a sum, quantised arithmetic, and a decision on either."""

    rounded: set[str] = field(default_factory=set)
    quantised: set[str] = field(default_factory=set)
    decided: set[str] = field(default_factory=set)

    def follow(self, graph: Any) -> "_Trace":
        for node in graph.node:
            if node.op_type not in ("Shape", "Size"):
                self._follow_node(node)
        return self

    def _follow_node(self, node: Any) -> None:
        inputs = set(node.input)
        for inner in graphs.subgraphs(node):
            for marked in (self.rounded, self.quantised, self.decided):
                if marked & inputs:
                    marked.update(one.name for one in inner.input)
            self.follow(inner)
            inputs |= {one.name for one in inner.output}
        noisy = bool(inputs & (self.rounded | self.quantised))
        if inputs & self.quantised or _quantises(node):
            self.quantised.update(node.output)
        if noisy or any(word in node.op_type for word in _SUMS):
            self.rounded.update(node.output)
        if inputs & self.decided:
            self.decided.update(node.output)
        elif noisy and _decides(node):
            # The largest values move no further than the noise, whichever they belong to.
            self.decided.update(node.output[1:] if node.op_type == "TopK" else node.output)


def traits(workload: Workload) -> dict[str, OutputTraits]:
    model = loading.load(workload.model)
    index, trace = GraphIndex(model), _Trace().follow(model.graph)
    found = {}
    for port in describe(workload.model).signatures[0].outputs:
        origin, step = index.origin(port.name), port.spec.scale
        kind = origin.op_type if origin else ""
        if kind == "DequantizeLinear":
            step = index.quantisation(origin, 1)[0]
        quantised = port.name in trace.quantised or bool(step)
        found[port.name] = OutputTraits(
            quantised, port.name in trace.decided, step, kind in _SQUASHES
        )
    return found


def float_twin(file: File) -> File | None:
    """The model as a GPU runs its 4-bit weights: without quantising the activations."""
    if file.size > _MAX_TWIN_BYTES:
        return None
    model = loading.load(file, with_weights=True)
    nodes = [node for node in GraphIndex(model).nodes if node.op_type == "MatMulNBits"]
    levels = [one for node in nodes for one in node.attribute if one.name == "accuracy_level"]
    if not any(level.i for level in levels):
        return None
    for level in levels:
        level.i = 0
    return File.of(file.name, model.SerializeToString())


def rounded_to_fp16(file: File) -> bytes:
    """The model with its weights and every computed tensor rounded to fp16.

    The desktop's kernels compute in fp32 whatever the model's types, so this stands in for a device
    that does not. Tensors inside branches and loops are left as they are.
    """
    model = onnx.shape_inference.infer_shapes(loading.load(file, with_weights=True))
    graph, rounded = model.graph, _Trace().follow(model.graph).rounded
    types = {one.name: one.type.tensor_type.elem_type for one in (*graph.value_info, *graph.output)}
    summed = {
        name for node in graph.node if rounded.intersection(node.output) for name in node.input
    }
    for weights in graph.initializer:
        is_float = weights.data_type == TensorProto.FLOAT and weights.name in summed
        if is_float and np.prod(weights.dims) >= _FEWEST_WEIGHTS:
            limit = np.finfo(np.float16).max
            values = numpy_helper.to_array(weights).clip(-limit, limit).astype(np.float16)
            weights.CopyFrom(numpy_helper.from_array(values.astype(np.float32), weights.name))
    nodes = []
    for original in graph.node:
        nodes.append(node := onnx.NodeProto.FromString(original.SerializeToString()))
        for slot, name in enumerate(original.output):
            if name in rounded and types.get(name) in (TensorProto.FLOAT, TensorProto.FLOAT16):
                node.output[slot] = f"{name}:exact"
                nodes += _rounding(name, types[name])
    del graph.node[:]
    graph.node.extend(nodes)
    return bytes(model.SerializeToString())


def _rounding(name: str, element_type: int) -> list[Any]:
    """From `name:exact` to `name`. The runtime would drop two casts with nothing between them."""
    exact, half, shape, kept = (f"{name}:{part}" for part in ("exact", "half", "shape", "kept"))
    return [
        helper.make_node("Cast", [exact], [half], to=TensorProto.FLOAT16),
        helper.make_node("Shape", [half], [shape]),
        helper.make_node("Expand", [half, shape], [kept]),
        helper.make_node("Cast", [kept], [name], to=element_type),
    ]


def _quantises(node: Any) -> bool:
    """Weights that are dequantised before use lose nothing more on the way."""
    if node.op_type == "MatMulNBits":
        return bool(graphs.attribute(node, "accuracy_level") == _INT8_ACCURACY)
    return any(word in node.op_type for word in _QUANTISING)


def _decides(node: Any) -> bool:
    if node.op_type == "Cast":
        return graphs.attribute(node, "to") not in _FLOATS
    return node.op_type in _DECISIONS
