"""References from the `Interpreter` class, which is the same in all three packages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.models.playing import Arrays, LoadedModel, Played, play
from farm.records.models import Call, Workload
from farm.records.tensors import Sample

_RESOLVERS = {
    "reference": "BUILTIN_REF",
    "builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
    "xnnpack": "AUTO",
}


def compute(interpreter_class: Any, resolvers: Any, workload: Workload, kernels: str) -> Played:
    def load() -> LoadedModel:
        interpreter = interpreter_class(
            model_path=str(workload.model.path),
            num_threads=1,
            experimental_op_resolver_type=resolvers[_RESOLVERS[kernels]],
        )
        return lambda call, sample: _invoke(interpreter, call, sample)

    return play(workload, load)


def _invoke(interpreter: Any, call: Call, sample: Sample) -> Arrays:
    if call.signature:
        return _invoke_signature(interpreter, call, sample)
    indices = [details["index"] for details in interpreter.get_input_details()]
    inputs = list(zip(indices, sample, strict=True))
    for index, tensor in inputs:
        interpreter.resize_tensor_input(index, tensor.data.shape)
    interpreter.allocate_tensors()
    for index, tensor in inputs:
        interpreter.set_tensor(index, tensor.data)
    interpreter.invoke()
    return [_output(interpreter, details, 0) for details in interpreter.get_output_details()]


def _invoke_signature(interpreter: Any, call: Call, sample: Sample) -> Arrays:
    runner = interpreter.get_signature_runner(call.signature)
    try:
        named = runner(**{tensor.name: tensor.data for tensor in sample})
    except ValueError as error:
        outputs = runner.get_output_details()
        if "Invalid tensor size" not in str(error) or not any(map(_is_empty, outputs.values())):
            raise
        subgraph = runner._subgraph_index
        return [_output(interpreter, outputs[name], subgraph) for name in call.output_names]
    return [np.asarray(named[name]) for name in call.output_names]


def _is_empty(details: dict[str, Any]) -> bool:
    return 0 in details["shape"]


def _output(interpreter: Any, details: dict[str, Any], subgraph: int) -> NDArray[Any]:
    # The interpreter refuses to read a tensor that has shrunk to nothing, as detections do.
    if _is_empty(details):
        return np.empty(details["shape"], details["dtype"])
    return np.asarray(interpreter.get_tensor(details["index"], subgraph))
