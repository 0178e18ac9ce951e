"""Finds explicit state: an input whose updated value is an output, for the app to feed back."""

from functools import lru_cache
from typing import Any

from farm.models.tflite import flatbuffer
from farm.models.tflite.dataflow import Dataflow

# Operators that hand on the values of their data operands, only moved or selected.
_MOVES = frozenset(
    {"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "QUANTIZE", "DEQUANTIZE", "SPLIT", "SPLIT_V"}
    | {"SLICE", "STRIDED_SLICE", "UNPACK", "PACK", "CONCATENATION"}
)


def state_output(flow: Dataflow, subgraph: int, tensor: int) -> int | None:
    """The position of the output that is this input's next value, or None if there is none."""
    return _pairs(flow, subgraph).get(tensor)


@lru_cache(maxsize=1)
def _pairs(flow: Dataflow, subgraph: int) -> dict[int, int]:
    graph = flow.model.subgraphs[subgraph]
    if len(graph.inputs) < 2 or len(graph.outputs) < 2:
        return {}

    def form(tensor: int) -> tuple[Any, ...]:
        return (graph.tensors[tensor].type, *graph.tensors[tensor].shape)

    pairs: dict[int, int] = {}
    for tensor in graph.inputs:
        updated = _updated_forms(flow.model, graph, tensor)
        found = [o for o in graph.outputs if o in updated and form(o) == form(tensor)]
        if len(found) == 1 and found[0] not in pairs.values():
            pairs[tensor] = found[0]
    # An LSTM's hidden state is computed afresh, but has the shape of the cell state beside it.
    for shared in {form(tensor) for tensor in pairs}:
        inputs = [i for i in graph.inputs if form(i) == shared and i not in pairs]
        outputs = [o for o in graph.outputs if form(o) == shared and o not in pairs.values()]
        if len(inputs) == len(outputs) == 1 and len(pairs) + 1 < len(graph.inputs):
            pairs[inputs[0]] = outputs[0]
    return {tensor: graph.outputs.index(output) for tensor, output in pairs.items()}


def _updated_forms(model: Any, graph: Any, start: int) -> set[int]:
    """The tensors that hold what `start` holds after one of the updates that state gets.

    These are a gate and then a sum (in an LSTM or a GRU), a write into a part of it (in a KV
    cache), and a join with new values (in a buffer of recent frames).
    """
    kinds = [flatbuffer.operator_type(model, operator) for operator in graph.operators]
    gates: set[int] = set()
    stages = {start: "kept"}
    for kind, operator in zip(kinds, graph.operators, strict=True):
        if kind == "LOGISTIC" or (kind in (*_MOVES, "SUB") and gates.intersection(operator.inputs)):
            gates.update(operator.outputs)
        if stage := _next_stage(kind, operator, stages, gates):
            stages.update(dict.fromkeys(operator.outputs, stage))
    return {tensor for tensor, stage in stages.items() if stage == "updated"}


def _next_stage(kind: str, operator: Any, stages: dict[int, str], gates: set[int]) -> str | None:
    before = [stages.get(tensor) for tensor in operator.inputs]
    if kind == "CONCATENATION" and "kept" in before and None in before:
        return "updated"
    if kind in _MOVES:
        return next((stage for stage in ("updated", "kept") if stage in before), None)
    if kind == "MUL" and "kept" in before and gates.intersection(operator.inputs):
        return "gated"
    if kind == "ADD" and "gated" in before:
        return "updated"
    if kind == "DYNAMIC_UPDATE_SLICE" and before[0] in ("kept", "updated"):
        return "updated"
    return None
