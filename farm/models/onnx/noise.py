"""What an ONNX graph says about the noise of its outputs."""

from dataclasses import dataclass, field
from typing import Any

from onnx import TensorProto

from farm.accuracy.traits import OutputTraits
from farm.models.description import describe
from farm.models.onnx import graphs, loading
from farm.models.onnx.graphs import GraphIndex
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


@dataclass
class NoiseTrace:
    """The tensors that follow a sum, quantised arithmetic, and a decision on either."""

    rounded: set[str] = field(default_factory=set)
    quantised: set[str] = field(default_factory=set)
    decided: set[str] = field(default_factory=set)

    def follow(self, graph: Any) -> "NoiseTrace":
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
    index, trace = GraphIndex(model), NoiseTrace().follow(model.graph)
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


def _quantises(node: Any) -> bool:
    """Weights that are dequantised before use lose nothing more on the way."""
    if node.op_type == "MatMulNBits":
        return bool(graphs.attribute(node, "accuracy_level") == _INT8_ACCURACY)
    return any(word in node.op_type for word in _QUANTISING)


def _decides(node: Any) -> bool:
    if node.op_type == "Cast":
        return graphs.attribute(node, "to") not in _FLOATS
    return node.op_type in _DECISIONS
