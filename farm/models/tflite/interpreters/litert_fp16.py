"""References from ai-edge-litert's XNNPACK kernels in fp16.

Only its CompiledModel API can pass flags to XNNPACK. Importing that takes over a second, which is
why the other kernels have a module of their own.
"""

import math

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.options import CpuOptions, Options

from farm.models import playing
from farm.records.models import Call, Workload
from farm.records.tensors import Sample

# XNNPACK's default flags for signed and unsigned 8-bit operators, and the one that forces fp16.
_XNNPACK_FP16_FLAGS = 0x3 | 0x4


def compute(request: tuple[Workload, str]) -> playing.Played:
    workload, _ = request

    def load() -> playing.LoadedModel:
        options = Options(cpu_options=CpuOptions(num_threads=1, xnnpack_flags=_XNNPACK_FP16_FLAGS))
        model = CompiledModel.from_file(str(workload.model.path), options=options)
        return lambda call, sample: _run(model, call, sample)

    return playing.play(workload, load)


def _run(model: CompiledModel, call: Call, sample: Sample) -> playing.Arrays:
    index = model.get_signature_index(call.signature) if call.signature else 0
    listed = model.get_signature_by_index(index)
    if call.signature:
        sample = tuple(sorted(sample, key=lambda tensor: listed["inputs"].index(tensor.name)))
    for position, tensor in enumerate(sample):
        if tensor.data.ndim:
            model.resize_input_tensor(position, tensor.data.shape, index, strict=False)
    inputs, outputs = model.create_input_buffers(index), model.create_output_buffers(index)
    for buffer, tensor in zip(inputs, sample, strict=True):
        buffer.write(tensor.data)
    model.run_by_index(index, inputs, outputs)
    arrays = []
    for buffer in outputs:
        details = buffer.get_tensor_details()
        values = buffer.read(math.prod(details["shape"]), np.dtype(details["dtype"]).type)
        arrays.append(np.asarray(values).reshape(details["shape"]))
    if call.signature:
        return [arrays[listed["outputs"].index(name)] for name in call.output_names]
    return arrays
