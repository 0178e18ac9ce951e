"""Runs in a child process: references from ExecuTorch's desktop runtime."""

from importlib import import_module
from typing import Any

import numpy as np
import torch
from executorch.runtime import Runtime

from farm.models.pytorch import pte
from farm.records.models import Workload
from farm.records.tensors import Sample, Tensor

import_module("executorch.kernels.quantized")  # they register with the runtime, so only after it


def compute(workload: Workload) -> tuple[Sample, ...]:
    return tuple(_outputs(workload, sample) for sample in workload.call.samples)


def _outputs(workload: Workload, sample: Sample) -> Sample:
    """The program is loaded anew, since a method keeps its mutable buffers between calls."""
    method = pte.method(workload.model, workload.call.signature)
    program = Runtime.get().load_program(workload.model.path)
    loaded = program.load_method(method.signature.key)
    for _ in range(workload.call.repeat):
        outputs = loaded.execute(_arguments(method, sample))
    ports = method.signature.outputs
    return tuple(Tensor(port.name, outputs[port.position].numpy().copy()) for port in ports)


def _arguments(method: pte.Method, sample: Sample) -> list[Any]:
    arguments: list[Any] = [None] * method.input_count
    for port, tensor in zip(method.signature.inputs, sample, strict=True):
        if port.name in method.scalar_inputs:
            arguments[port.position] = tensor.data.item()
        else:
            order = method.axis_orders[port.name]
            in_memory = torch.from_numpy(tensor.data.transpose(order).copy())
            arguments[port.position] = in_memory.permute(np.argsort(order).tolist())
    return arguments
