"""Makes `.tflite` files from the schema, without TensorFlow."""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from farm.models.tflite import flatbuffer


class Graph:
    """A subgraph under construction. A tensor is its index. `key` names its signature."""

    def __init__(self, key: str | None = "serving_default") -> None:
        self.key = key
        self.tensors: list[Any] = []
        self.weights: dict[int, bytes] = {}
        self.operators: list[tuple[str, int, Any]] = []
        self.inputs: dict[str, int] = {}
        self.outputs: dict[str, int] = {}

    def tensor(self, shape: Any, dtype: str = "float32", name: str = "") -> int:
        """A size of -1 is dynamic."""
        tensor = schema.TensorT()
        tensor.name = name or f"t{len(self.tensors)}"
        tensor.type = getattr(schema.TensorType, dtype.upper())
        tensor.shape = [1 if n < 0 else int(n) for n in shape]
        tensor.shapeSignature = list(shape) if -1 in shape else None
        tensor.hasRank = True
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def constant(self, values: Any, dtype: str = "float32") -> int:
        array = np.asarray(values, dtype)
        index = self.tensor(array.shape, dtype)
        self.weights[index] = array.tobytes()
        return index

    def quantise(self, index: int, scale: Any, zero_point: int = 0, axis: int = 0) -> int:
        given = self.tensors[index].quantization = schema.QuantizationParametersT()
        given.scale = np.ravel(scale).astype(np.float32)
        given.zeroPoint = [zero_point] * len(given.scale)
        given.quantizedDimension = axis
        return index

    def input(self, name: str, shape: Any, dtype: str = "float32") -> int:
        self.inputs[name] = self.tensor(shape, dtype, f"{self.key}_{name}:0" if self.key else name)
        return self.inputs[name]

    def output(self, name: str, index: int) -> None:
        self.tensors[index].name = f"Identity:{len(self.outputs)}" if self.key else name
        self.outputs[name] = index

    def apply(
        self,
        kind: str,
        inputs: Any,
        outputs: Any,
        options: str = "",
        version: int = 1,
        **fields: Any,
    ) -> None:
        """`options` names the schema's table, such as "Conv2D". An unknown kind is custom."""
        operator = schema.OperatorT()
        operator.inputs, operator.outputs = list(inputs), list(outputs)
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")()
            vars(operator.builtinOptions).update(fields)
        self.operators.append((kind, version, operator))

    def op(
        self,
        kind: str,
        inputs: Any,
        shape: Any,
        dtype: str = "float32",
        options: str = "",
        **fields: Any,
    ) -> int:
        """An operator with one output, which is returned."""
        result = self.tensor(shape, dtype)
        self.apply(kind, inputs, [result], options, **fields)
        return result


def assemble(*graphs: Graph) -> Any:
    """A `ModelT` with these subgraphs, and a signature for each that has a key."""
    model = schema.ModelT()
    model.version, model.buffers = 3, [schema.BufferT()]
    codes = list(dict.fromkeys(entry[:2] for graph in graphs for entry in graph.operators))
    model.operatorCodes = [_operator_code(*code) for code in codes]
    model.subgraphs = [_subgraph(graph, model.buffers, codes) for graph in graphs]
    model.signatureDefs = [_signature(graph, i) for i, graph in enumerate(graphs) if graph.key]
    return model


def build(*graphs: Graph) -> bytes:
    return flatbuffer.pack(assemble(*graphs))


def _operator_code(kind: str, version: int) -> Any:
    code = schema.OperatorCodeT()
    code.builtinCode = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
    code.deprecatedBuiltinCode, code.version = min(code.builtinCode, 127), version
    code.customCode = None if hasattr(schema.BuiltinOperator, kind) else kind
    return code


def _subgraph(graph: Graph, buffers: list[Any], codes: list[Any]) -> Any:
    for index, content in graph.weights.items():
        graph.tensors[index].buffer = len(buffers)
        buffers.append(flatbuffer.AlignedBuffer(np.frombuffer(content, np.uint8)))
    for kind, version, operator in graph.operators:
        operator.opcodeIndex = codes.index((kind, version))
    subgraph = schema.SubGraphT()
    subgraph.name, subgraph.tensors = graph.key or "main", graph.tensors
    subgraph.operators = [operator for _, _, operator in graph.operators]
    subgraph.inputs, subgraph.outputs = list(graph.inputs.values()), list(graph.outputs.values())
    return subgraph


def _signature(graph: Graph, subgraph: int) -> Any:
    def entry(name: str, index: int) -> Any:
        named = schema.TensorMapT()
        named.name, named.tensorIndex = name, index
        return named

    signature = schema.SignatureDefT()
    signature.signatureKey, signature.subgraphIndex = graph.key, subgraph
    # By name, as the converter lists them, which need not be the subgraph's order.
    signature.inputs = [entry(*item) for item in sorted(graph.inputs.items())]
    signature.outputs = [entry(*item) for item in sorted(graph.outputs.items())]
    return signature
