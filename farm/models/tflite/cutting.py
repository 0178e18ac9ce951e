"""Cuts a run of operators out of a model, as a small model of its own."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from farm.models.tflite import flatbuffer
from farm.records.files import File

# These only prepare weights or handles. A cut takes along those that it needs, wherever they are,
# because a convolution whose weights arrive as an input is another operator to a delegate.
_WEIGHTS = ("DEQUANTIZE", "DENSIFY")
_HANDLES = ("VAR_HANDLE", "HASHTABLE", "CALL_ONCE")
# The only metadata that changes how a runtime computes.
_PRECISION = "reduced_precision_support"


class TfliteCutter:
    """One subgraph of a model. Operators and tensors are known by their indices in it."""

    def __init__(self, file: File, subgraph: int) -> None:
        self._model = flatbuffer.load(file)
        self._graph = self._model.subgraphs[subgraph]
        self._prepared: dict[int, int] = {}  # tensor -> the operator that prepares it
        self._initialisers: list[int] = []
        self.operators: list[int] = []  # those that compute, in order
        for index, operator in enumerate(self._graph.operators):
            kind = self.type_of(index)
            if kind in _HANDLES or (kind in _WEIGHTS and all(map(self._is_fixed, operator.inputs))):
                self._prepared |= dict.fromkeys(operator.outputs, index)
                self._initialisers += [index] if kind == "CALL_ONCE" else []
            else:
                self.operators.append(index)

    @property
    def graph_inputs(self) -> list[int]:
        return list(self._graph.inputs)

    @property
    def graph_outputs(self) -> list[int]:
        return list(self._graph.outputs)

    def type_of(self, operator: int) -> str:
        return flatbuffer.operator_type(self._model, self._graph.operators[operator])

    def name_of(self, operator: int) -> str:
        return ""

    def inputs(self, window: Sequence[int]) -> list[int]:
        """The tensors that these operators read, and that something else must supply."""
        operators = [self._graph.operators[index] for index in window]
        made = {tensor for operator in operators for tensor in operator.outputs}
        before = self._graph.operators[: window[0]]
        supplied = {*self._graph.inputs, *(t for operator in before for t in operator.outputs)}
        read = dict.fromkeys(tensor for operator in operators for tensor in operator.inputs)
        return [t for t in read if t in supplied and t not in made and t not in self._prepared]

    def outputs(self, window: Sequence[int]) -> list[int]:
        """The tensors that these operators make for later ones. Any more would undo fusions."""
        later = self._graph.operators[window[-1] + 1 :]
        needed = {*self._graph.outputs, *(t for operator in later for t in operator.inputs)}
        made = [tensor for index in window for tensor in self._graph.operators[index].outputs]
        return [tensor for tensor in made if tensor in needed]

    def cut(
        self,
        window: Sequence[int],
        shapes: Mapping[int, Sequence[int]],
        outputs: Sequence[int],
        dtypes: Mapping[int, str] | None = None,
    ) -> bytes:
        """A model without signatures. Its inputs are the keys of `shapes`, where -1 is open.

        The file declares every tensor's type, so `dtypes` is not needed.
        """
        operators = [self._graph.operators[index] for index in self._with_preparation(window)]
        used = [t for operator in operators for t in _tensors_of(operator) if t >= 0]
        numbers = {tensor: new for new, tensor in enumerate(dict.fromkeys([*shapes, *used]))}
        main = schema.SubGraphT()
        main.name = "main"
        main.tensors = [_resized(self._graph.tensors[t], shapes.get(t)) for t in numbers]
        main.operators = [_renumbered(operator, numbers) for operator in operators]
        main.inputs, main.outputs = [numbers[t] for t in shapes], [numbers[t] for t in outputs]
        return flatbuffer.pack(self._model_around(main))

    def _is_fixed(self, tensor: int) -> bool:
        is_constant = flatbuffer.is_constant(self._model, self._graph.tensors[tensor])
        return is_constant or tensor in self._prepared

    def _with_preparation(self, window: Sequence[int]) -> list[int]:
        found = [*self._initialisers, *window]
        for index in found:
            inputs = self._graph.operators[index].inputs
            found += [self._prepared[tensor] for tensor in inputs if tensor in self._prepared]
        return sorted(set(found))

    def _model_around(self, main: Any) -> Any:
        """A model with only the subgraphs, operator types and weights that `main` needs."""
        source = self._model
        callees = flatbuffer.reachable(source, main.operators)
        model = schema.ModelT()
        model.version, model.description = source.version, "Cut by farm explain."
        model.subgraphs = [main, *(_copied(source.subgraphs[index]) for index in callees)]
        codes: dict[int, int] = {}
        buffers: dict[int, int] = {}
        for graph in model.subgraphs:
            for operator in graph.operators:
                operator.opcodeIndex = codes.setdefault(operator.opcodeIndex, len(codes))
                for options, name in flatbuffer.subgraph_fields(operator):
                    setattr(options, name, 1 + callees.index(getattr(options, name)))
            for tensor in graph.tensors:
                has_data = flatbuffer.is_constant(source, tensor)
                tensor.buffer = (
                    buffers.setdefault(tensor.buffer, len(buffers) + 1) if has_data else 0
                )
        model.metadata = [
            copy.copy(m) for m in source.metadata if flatbuffer.text(m.name) == _PRECISION
        ]
        for entry in model.metadata:
            entry.buffer = buffers.setdefault(entry.buffer, len(buffers) + 1)
        model.operatorCodes = [source.operatorCodes[index] for index in codes]
        contents = [None, *(source.buffers[index].data for index in buffers)]
        model.buffers = [flatbuffer.AlignedBuffer(data) for data in contents]
        return model


def _tensors_of(operator: Any) -> list[int]:
    return [*operator.inputs, *operator.outputs, *operator.intermediates]


def _renumbered(operator: Any, numbers: Mapping[int, int]) -> Any:
    new = copy.deepcopy(operator)
    for name in ("inputs", "outputs", "intermediates"):
        setattr(new, name, [numbers.get(tensor, -1) for tensor in getattr(operator, name)])
    return new


def _copied(graph: Any) -> Any:
    new = copy.copy(graph)
    new.tensors = [copy.copy(tensor) for tensor in graph.tensors]
    new.operators = copy.deepcopy(graph.operators)
    return new


def _resized(tensor: Any, shape: Sequence[int] | None) -> Any:
    """A copy of the tensor that is dynamic wherever `shape` differs from the declared one."""
    new = copy.copy(tensor)
    if shape is not None and list(shape) != tensor.shape:
        if len(shape) != len(tensor.shape):
            new.shape = [1] * len(shape)
        new.shapeSignature = [
            n if n == real else -1 for n, real in zip(new.shape, shape, strict=True)
        ]
    return new
