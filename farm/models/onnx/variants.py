"""Variants of an ONNX model that round as other healthy kernels would, to measure their spread."""

import math
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from farm.models.onnx import graphs, loading
from farm.models.onnx.graphs import GraphIndex
from farm.models.onnx.noise import NoiseTrace
from farm.records.files import File

_MAX_TWIN_BYTES = 512 << 20
_FP16_ROUNDING = 2**-11  # the largest error of one rounding to fp16, as a share of the value
_USUAL_TERMS = 64  # of a product of two computed tensors, as in attention
_STEEPNESS = 12_345.0
_FEWEST_WEIGHTS = 17  # smaller constants are shapes, scales and thresholds
_DITHER = 1e-3  # as a share of the value, which moves a few in a hundred to the next step


class _Chain:
    """New nodes, whose outputs are named after one tensor of the graph."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.nodes: list[Any] = []

    def add(self, kind: str, *inputs: str, **attributes: Any) -> str:
        output = f"{self._name}:{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def noisy(self, values: str, share: float) -> str:
        """Float values with noise: a steep sine of each, so that every run gives the same."""
        noise = self.add("Sin", self.add("Mul", values, self._constant(_STEEPNESS)))
        scaled = self.add("Mul", noise, self._constant(share))
        return self.add("Add", values, self.add("Mul", values, scaled))

    def _constant(self, number: float) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.array(number, np.float32)))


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


def dithered(file: File) -> bytes | None:
    """The model with noise in front of each dynamic quantisation, or None if it has none.

    Another kernel's last bit moves a value to the next step now and then, and each such step moves
    many in the next layer. Token ids cannot be jittered to show that, so the graph is.
    """
    if file.size > _MAX_TWIN_BYTES:
        return None
    model, count = loading.load(file, with_weights=True), 0
    # Inner graphs come first, since a graph's nodes are copied when they are replaced.
    for graph in reversed(list(graphs.nested(model.graph))):
        nodes = []
        for node in graph.node:
            if node.op_type.startswith("DynamicQuantize"):
                chain, count = _Chain(f"dither{count}"), count + 1
                node.input[0] = chain.noisy(node.input[0], _DITHER)
                nodes += chain.nodes
            nodes.append(node)
        if len(nodes) > len(graph.node):
            replaced = helper.make_graph(nodes, "", [], [])
            del graph.node[:]
            graph.node.extend(replaced.node)
    return bytes(model.SerializeToString()) if count else None


def rounded_to_fp16(file: File) -> bytes:
    """The model with its weights and every computed tensor rounded to fp16.

    The desktop's kernels compute in fp32 whatever the model's types, so this stands in for a device
    that does not. Tensors inside branches and loops are left as they are.
    """
    model = onnx.shape_inference.infer_shapes(loading.load(file, with_weights=True))
    graph, rounded = model.graph, NoiseTrace().follow(model.graph).rounded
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
    nodes, index = [], GraphIndex(model)
    for original in graph.node:
        nodes.append(node := onnx.NodeProto.FromString(original.SerializeToString()))
        for slot, name in enumerate(original.output):
            if name in rounded and types.get(name) in (TensorProto.FLOAT, TensorProto.FLOAT16):
                node.output[slot] = f"{name}:exact"
                nodes += _rounding(name, types[name], _terms(index, original))
    del graph.node[:]
    graph.node.extend(nodes)
    return bytes(model.SerializeToString())


def _terms(index: GraphIndex, node: Any) -> int:
    """How many products a node adds up for each value of its output, or 0 if it adds none."""
    shape = index.shape(node, 1)
    if node.op_type in ("Conv", "FusedConv"):
        return math.prod(shape[1:])
    if node.op_type not in ("MatMul", "FusedMatMul", "Gemm", "FusedGemm"):
        return 0
    if len(shape) < 2:
        return _USUAL_TERMS
    return shape[-1] if graphs.attribute(node, "transB") else shape[-2]


def _rounding(name: str, element_type: int, terms: int) -> list[Any]:
    """The nodes that turn the tensor `name:exact` into `name`, as fp16 kernels would compute it."""
    chain, values = _Chain(name), f"{name}:exact"
    if terms:  # Kernels round after each product too, so the error grows with the root of these.
        widened = chain.add("Cast", values, to=TensorProto.FLOAT)
        values = chain.noisy(widened, _FP16_ROUNDING * math.sqrt(terms))
    half = chain.add("Cast", values, to=TensorProto.FLOAT16)
    # The runtime would drop two casts that have nothing between them.
    kept = chain.add("Expand", half, chain.add("Shape", half))
    return [*chain.nodes, helper.make_node("Cast", [kept], [name], to=element_type)]
