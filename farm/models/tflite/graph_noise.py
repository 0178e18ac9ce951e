"""What a model's graph says about the noise of its outputs."""

from typing import Any

from farm.accuracy.traits import OutputTraits
from farm.models.description import describe
from farm.models.tflite import flatbuffer
from farm.records.models import Workload

# Operators that decide: the least change of a computed number can change their result outright.
_DECISIONS = frozenset(
    {
        *("ARG_MAX", "ARG_MIN", "TOPK_V2", "CEIL", "FLOOR", "FLOOR_DIV", "FLOOR_MOD", "ROUND"),
        *("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "SIGN", "WHERE"),
        *("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "TFLite_Detection_PostProcess"),
    }
)
# Operators that sum many products, and so round differently from one kernel to the next.
_SUMS = ("CONV", "FULLY_CONNECTED", "MATMUL", "LSTM", "RNN", "SVDF", "MEAN", "SUM", "SOFTMAX")
_SQUASHES = frozenset({"LOGISTIC", "TANH", "SOFTMAX"})
# These pass values on as they are.
_MOVES = frozenset({"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "STRIDED_SLICE", "SLICE"})
_NARROW = frozenset({"int2", "int4", "int8", "uint8", "int16"})


def traits(workload: Workload) -> dict[str, OutputTraits]:
    """The traits of each output, by its name."""
    description = describe(workload.model)
    signature = description.signature(workload.call.signature)
    model = flatbuffer.load(workload.model)
    graph = model.subgraphs[signature.subgraph]
    quantised, decided = _traced(model, graph)
    makers = {index: operator for operator in graph.operators for index in operator.outputs}
    found = {}
    for port in signature.outputs:
        index = graph.outputs[port.position]
        kind, source = _origin(model, makers, index)
        step = flatbuffer.quantisation(graph.tensors[source])[0] if kind == "DEQUANTIZE" else 0.0
        found[port.name] = OutputTraits(
            index in quantised, index in decided, port.spec.scale or step, kind in _SQUASHES
        )
    return found


def _origin(model: Any, makers: dict[int, Any], index: int) -> tuple[str, int]:
    """The type of the operator that computed a tensor's values, and that operator's first input."""
    for _ in makers:  # a damaged graph can have a cycle
        if index not in makers or not makers[index].inputs:
            break
        kind, index = flatbuffer.operator_type(model, makers[index]), makers[index].inputs[0]
        if kind not in _MOVES:
            return kind, index
    return "", index


def _traced(model: Any, graph: Any) -> tuple[set[int], set[int]]:
    """The tensors that follow quantised arithmetic, and those that follow a noisy decision."""
    rounded: set[int] = set()
    quantised: set[int] = set()
    decided: set[int] = set()
    for operator in graph.operators:
        kind = flatbuffer.operator_type(model, operator)
        inputs = [index for index in operator.inputs if index >= 0]
        if kind == "SHAPE" or not inputs:
            continue
        callees = [model.subgraphs[index] for index in flatbuffer.reachable(model, [operator])]
        used = [graph.tensors[index] for index in inputs + operator.outputs]
        used += [tensor for callee in callees for tensor in callee.tensors]
        # Weights that are dequantised before use lose nothing more on the way.
        widened = kind == "DEQUANTIZE" and flatbuffer.is_constant(model, used[0])
        if quantised.intersection(inputs) or (not widened and any(map(_is_quantised, used))):
            quantised.update(operator.outputs)
        noisy = rounded.intersection(inputs) or quantised.intersection(inputs)
        if noisy or callees or any(word in kind for word in _SUMS):
            rounded.update(operator.outputs)
        if decided.intersection(inputs):
            decided.update(operator.outputs)
        elif noisy and _decides(kind, graph, operator):
            # The largest values move no further than the noise, whichever they belong to.
            decided.update(operator.outputs[1:] if kind == "TOPK_V2" else operator.outputs)
    return quantised, decided


def _is_quantised(tensor: Any) -> bool:
    scales = tensor.quantization.scale if tensor.quantization else None
    blockwise = tensor.quantization and tensor.quantization.details
    return flatbuffer.dtype(tensor) in _NARROW and bool(
        blockwise or (scales is not None and any(scales))
    )


def _decides(kind: str, graph: Any, operator: Any) -> bool:
    if kind != "CAST":
        return kind in _DECISIONS
    source, result = (graph.tensors[i] for i in (operator.inputs[0], operator.outputs[0]))
    return "float" in flatbuffer.dtype(source) and "float" not in flatbuffer.dtype(result)
