"""Runs in a child process: all that loads an ONNX model into the desktop's ONNX Runtime."""

import os
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.models import inputs, playing
from farm.models.onnx import extra, packages, variants
from farm.records.descriptions import Signature
from farm.records.files import File
from farm.records.models import Call, InputSet, Workload
from farm.records.tensors import Sample

os.environ.update(extra.NO_TELEMETRY)
onnxruntime = import_module("onnxruntime")
onnxruntime.disable_telemetry_events()

_LOG_ERRORS = 3


def compute(request: tuple[Workload, str]) -> playing.Played:
    workload, kernels = request

    def load() -> playing.LoadedModel:
        session = _session(workload.model, kernels)

        def invoke(call: Call, sample: Sample) -> playing.Arrays:
            return _run(session, call.output_names, sample)

        return invoke

    return playing.play(workload, load)


def first_working(request: tuple[File, Sequence[Signature]]) -> int:
    """The index of the first signature whose generated inputs the model takes, or else 0."""
    file, signatures = request
    session = _session(file, "optimised")
    for number, signature in enumerate(signatures):
        with suppress(Exception):  # the runtime's errors have no other base class
            call = inputs.call(file.name, signature, InputSet(samples=2), find_state=False)
            for sample in call.samples:
                _run(session, call.output_names, sample)
            return number
    return 0


def _session(file: File, kernels: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, _LOG_ERRORS
    if kernels in ("unoptimised", "fp16"):
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if kernels == "unsaturated":
        # Without VNNI, x86's fastest 8-bit products saturate, which those of arm64 never do.
        options.add_session_config_entry("session.x64quantprecision", "1")
    model: str | bytes = str(packages.main_path(file))
    if kernels == "fp16":
        model = variants.rounded_to_fp16(file)
    elif kernels == "unoptimised" and (dithered := variants.dithered(file)):
        model = dithered
    elif packages.kind_of(file) == "ort":
        options.add_session_config_entry("session.load_model_format", "ORT")
    return onnxruntime.InferenceSession(
        model, options, providers=["CPUExecutionProvider"], enable_fallback=False
    )


def _run(session: Any, names: Sequence[str], sample: Sample) -> playing.Arrays:
    feeds = {tensor.name: _with_text(tensor.data, bytes.decode) for tensor in sample}
    return [_with_text(found, str.encode) for found in session.run(list(names), feeds)]


def _with_text(data: NDArray[Any], convert: Any) -> NDArray[Any]:
    """Our strings are bytes, and the runtime's are `str`."""
    if data.dtype != object:
        return data
    return np.array([convert(item) for item in data.flat], object).reshape(data.shape)
