"""A hybrid model's twin in float, which is how a GPU runs it.

CPU kernels quantise the activations that meet integer weights, and the twin shows what that costs
even where no input can be jittered, as with token ids.
"""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from farm.models.tflite import flatbuffer
from farm.records.files import File

_MAX_MODEL_BYTES = 128 << 20  # the twin is four times as large


def twin(file: File) -> File | None:
    """The model with its weights in float, or None if it is not hybrid or is too large."""
    if file.size > _MAX_MODEL_BYTES:
        return None
    model = flatbuffer.load(file)
    weights = [tensor for graph in model.subgraphs for tensor in _hybrid_weights(model, graph)]
    if not weights:
        return None
    model.buffers = [flatbuffer.AlignedBuffer(buffer.data) for buffer in model.buffers]
    for tensor in weights:
        # Each gets a buffer of its own, since tensors with different scales can share one.
        model.buffers.append(flatbuffer.AlignedBuffer(_dequantised(model, tensor)))
        tensor.buffer = len(model.buffers) - 1
        tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None
    return File.of(file.name, flatbuffer.pack(model))


def _hybrid_weights(model: Any, graph: Any) -> list[Any]:
    """Quantised constants that an operator combines with floats."""
    indices = set()
    for operator in graph.operators:
        inputs = {index: graph.tensors[index] for index in operator.inputs if index >= 0}
        if any(flatbuffer.dtype(tensor) == "float32" for tensor in inputs.values()):
            indices |= {index for index, tensor in inputs.items() if _is_weight(model, tensor)}
    return [graph.tensors[index] for index in sorted(indices)]


def _is_weight(model: Any, tensor: Any) -> bool:
    scaled = tensor.quantization is not None and tensor.quantization.scale is not None
    is_byte = flatbuffer.dtype(tensor) in ("int8", "uint8")
    return scaled and is_byte and flatbuffer.constant(model, tensor) is not None


def _dequantised(model: Any, tensor: Any) -> Any:
    """The bytes of the weights in float. Hybrid kernels take all weights as signed."""
    values = np.asarray(flatbuffer.constant(model, tensor)).view(np.int8)
    scales = np.asarray(tensor.quantization.scale, np.float32)
    axis = tensor.quantization.quantizedDimension
    shape = [-1 if index == axis else 1 for index in range(values.ndim)]
    return (values * scales.reshape(shape)).reshape(-1).view(np.uint8)
