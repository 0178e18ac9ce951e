"""A model that every delegate should take whole, and the proof that one really runs it."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from farm.devices import Device
from farm.measuring import judging, planning
from farm.models.tflite import flatbuffer
from farm.records.cases import Case
from farm.records.files import File
from farm.records.launches import Measurement, Sizing
from farm.records.models import Model
from farm.runners import adapter

_IMAGE, _FILTERS = (1, 16, 16, 8), (8, 3, 3, 8)


def model() -> Model:
    """One float convolution."""
    random = np.random.RandomState(0)
    constants = [
        random.uniform(-0.2, 0.2, shape).astype("<f4") for shape in (_FILTERS, _FILTERS[:1])
    ]
    tensors = [
        schema.TensorT(name=name, shape=list(shape), buffer=buffer, type=schema.TensorType.FLOAT32)
        for name, shape, buffer in (
            ("image", _IMAGE, 0),
            ("filters", _FILTERS, 1),
            ("bias", _FILTERS[:1], 2),
            ("features", _IMAGE, 0),
        )
    ]
    convolution = schema.OperatorT(
        inputs=[0, 1, 2],
        outputs=[3],
        builtinOptionsType=schema.BuiltinOptions.Conv2DOptions,
        builtinOptions=schema.Conv2DOptionsT(strideW=1, strideH=1),
    )
    code = schema.BuiltinOperator.CONV_2D
    weights = (flatbuffer.AlignedBuffer(data=array.ravel().view(np.uint8)) for array in constants)
    whole = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code)],
        subgraphs=[
            schema.SubGraphT(tensors=tensors, inputs=[0], outputs=[3], operators=[convolution])
        ],
        buffers=[schema.BufferT(), *weights],
    )
    return Model("probe", File.of("probe.tflite", flatbuffer.pack(whole)))


def attempt(device: Device, case: Case, sizing: Sizing) -> tuple[str, str]:
    """What became of the case on a held device, as a status or a verdict, and why.

    Unlike a run, it retries nothing and reboots nothing: a fault is what it is looking for.
    """
    workload, runner = planning.workload(case), adapter(case.runner.kind)
    found = runner.command(case, workload, "accuracy", sizing, device.info)
    if not isinstance(found, Measurement):
        found = runner.read(case, workload, "accuracy", device.execute(found))
    if found.status != "ok":
        return found.status, found.message
    if found.delegation and not found.delegation.took_any:
        return "fallback", found.delegation.reason or f"{found.delegation.delegate} ran instead."
    accuracy = judging.judge(case, workload, found).accuracy
    if accuracy.verdict != "match":
        return accuracy.verdict, accuracy.message
    return "ok", _working(found)


def _working(found: Measurement) -> str:
    ran = found.delegation
    details: tuple[str, ...] = (found.api and f"{found.api} API", found.runtime_version)
    details += (ran.backend, ran.driver) if ran else ()
    return f"Works, and its output matches ({', '.join(filter(None, details))})."
