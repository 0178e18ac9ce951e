"""The `.tflite` file format, through the schema's object API and without an interpreter."""

import math
import mmap
import struct
from collections.abc import Iterator
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from farm.records.errors import ModelError
from farm.records.files import File
from farm.records.tensors import NUMPY_DTYPES

IDENTIFIER = b"TFL3"
# What reading past the end, or at a wild offset, raises inside the flatbuffers library.
READ_ERRORS = (struct.error, IndexError, ValueError, TypeError, OverflowError)

_OPERATORS: dict[int, str] = {
    code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()
}
_DTYPES: dict[int, str] = {
    code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()
}


def load(file: File) -> Any:
    """The model as a `ModelT` whose indices are all in range, and whose lists are never None.

    Weights stay in the mapped file. Raises ModelError if it is cut off or damaged.
    """
    with file.path.open("rb") as stream:
        content = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    try:
        model = schema.ModelT.InitFromPackedBuf(content, 0)
        _normalise(model, content)
        if fault := next(_faults(model), ""):
            raise ModelError(f"{file.name} is damaged: {fault}. Copy or convert it again.")
    except READ_ERRORS as error:
        raise ModelError(
            f"{file.name} is truncated or corrupt: it starts like a TFLite model, but refers to "
            f"data outside its {file.size:,} bytes. Copy or download it again, in binary mode."
        ) from error
    return model


def pack(model: Any) -> bytes:
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), file_identifier=IDENTIFIER)
    return bytes(builder.Output())


class AlignedBuffer(schema.BufferT):  # type: ignore[misc]
    """The schema wants weights on 16-byte boundaries, which its generated Python forgets."""

    def __init__(self, data: NDArray[np.uint8] | None) -> None:
        super().__init__()
        self.data = data

    def Pack(self, builder: Any) -> Any:
        if self.data is not None:
            builder.Prep(16, len(self.data))
        return super().Pack(builder)


def text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")


def dtype(tensor: Any) -> str:
    """The name that numpy has for the tensor's type, or else the schema's in lower case."""
    return _DTYPES.get(tensor.type, f"type {tensor.type}")


def quantisation(tensor: Any) -> tuple[float, int]:
    """Scale and zero point; (0, 0) unless it is an integer tensor with one scale."""
    given = tensor.quantization
    if given is None or given.scale is None or len(given.scale) != 1 or "int" not in dtype(tensor):
        return 0.0, 0
    if not 0 < given.scale[0] < math.inf:
        return 0.0, 0
    return float(given.scale[0]), next(iter(_integers(given.zeroPoint)), 0)


def operator_type(model: Any, operator: Any) -> str:
    """The operator's type, such as CONV_2D. A custom or Flex operator gives its own name."""
    code = model.operatorCodes[operator.opcodeIndex]
    if is_custom(model, operator):
        return text(code.customCode) or "CUSTOM"
    return _OPERATORS.get(_builtin(code), f"BUILTIN_{_builtin(code)}")


def is_custom(model: Any, operator: Any) -> bool:
    return bool(
        _builtin(model.operatorCodes[operator.opcodeIndex]) == schema.BuiltinOperator.CUSTOM
    )


def is_constant(model: Any, tensor: Any) -> bool:
    data = model.buffers[tensor.buffer].data
    return (data is not None and len(data) > 0) or bool(getattr(tensor, "externalBuffer", 0))


def constant(model: Any, tensor: Any) -> NDArray[Any] | None:
    """The values of a dense, numeric constant; None for any other tensor."""
    data = model.buffers[tensor.buffer].data
    if data is None or tensor.sparsity is not None or dtype(tensor) not in NUMPY_DTYPES:
        return None
    if len(data) != math.prod(tensor.shape) * np.dtype(dtype(tensor)).itemsize:
        return None
    return np.frombuffer(data, dtype(tensor)).reshape(tensor.shape)


def subgraph_fields(operator: Any) -> Iterator[tuple[Any, str]]:
    """Each (options, attribute) by which a control-flow operator names a subgraph."""
    for options in (operator.builtinOptions, operator.builtinOptions2):
        for name in vars(options) if options is not None else ():
            if name.endswith("SubgraphIndex"):
                yield options, name


def callees(operator: Any) -> list[int]:
    return [getattr(options, name) for options, name in subgraph_fields(operator)]


def reachable(model: Any, operators: list[Any]) -> list[int]:
    """The subgraphs that these operators call, directly or not."""
    found: list[int] = []
    pending = list(operators)
    while pending:
        for index in callees(pending.pop()):
            if index not in found:
                found.append(index)
                pending += model.subgraphs[index].operators
    return sorted(found)


def metadata(model: Any, name: str) -> bytes:
    for entry in model.metadata:
        if text(entry.name) == name and (data := model.buffers[entry.buffer].data) is not None:
            return bytes(data)
    return b""


def _builtin(code: Any) -> int:
    # Files from before there were 128 operators fill in only the deprecated field.
    return int(max(code.builtinCode, code.deprecatedBuiltinCode))


def _integers(vector: Any) -> list[int]:
    return [] if vector is None else np.asarray(vector).tolist()


def _normalise(model: Any, content: mmap.mmap) -> None:
    for name in ("subgraphs", "operatorCodes", "metadata", "signatureDefs"):
        setattr(model, name, getattr(model, name) or [])
    model.buffers = model.buffers or [schema.BufferT()]
    for buffer in model.buffers:
        # Models over 2 GB keep their weights after the flatbuffer; 0 and 1 mean that they do not.
        if buffer.offset > 1:
            buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
    for signature in model.signatureDefs:
        signature.inputs, signature.outputs = signature.inputs or [], signature.outputs or []
    for graph in model.subgraphs:
        graph.tensors, graph.operators = graph.tensors or [], graph.operators or []
        for node in (graph, *graph.operators):
            node.inputs, node.outputs = _integers(node.inputs), _integers(node.outputs)
        for operator in graph.operators:
            operator.intermediates = _integers(operator.intermediates)
        for tensor in graph.tensors:
            tensor.shape = _integers(tensor.shape)


def _faults(model: Any) -> Iterator[str]:
    if not model.subgraphs:
        yield "it has no graph"
    for graph in model.subgraphs:
        yield from _graph_faults(model, graph)
    if any(entry.buffer >= len(model.buffers) for entry in model.metadata):
        yield "its metadata is in a buffer that does not exist"
    for signature in model.signatureDefs:
        if signature.subgraphIndex >= len(model.subgraphs):
            yield f"signature {text(signature.signatureKey)!r} has no graph"
        count = len(model.subgraphs[signature.subgraphIndex].tensors)
        if any(entry.tensorIndex >= count for entry in signature.inputs + signature.outputs):
            yield f"signature {text(signature.signatureKey)!r} names a tensor that does not exist"


def _graph_faults(model: Any, graph: Any) -> Iterator[str]:
    count = len(graph.tensors)
    if not all(0 <= index < count for index in graph.inputs + graph.outputs):
        yield "an input or output is a tensor that does not exist"
    for tensor in graph.tensors:
        if tensor.buffer >= len(model.buffers):
            yield f"tensor {text(tensor.name)!r} is in a buffer that does not exist"
    for index, operator in enumerate(graph.operators):
        if operator.opcodeIndex >= len(model.operatorCodes):
            yield f"operator {index} has no type"
        if not all(-1 <= tensor < count for tensor in operator.inputs + operator.outputs):
            yield f"operator {index} uses a tensor that does not exist"
        if not all(0 <= callee < len(model.subgraphs) for callee in callees(operator)):
            yield f"operator {index} calls a subgraph that does not exist"
