"""A model that every delegate should take whole, and the proof that one really runs it."""

import numpy as np

from farm.devices import Device
from farm.measuring import judging, planning
from farm.models.tflite.building import Graph, build
from farm.records.cases import Case
from farm.records.files import File
from farm.records.launches import Measurement, Sizing
from farm.records.models import Model
from farm.runners import adapter

_IMAGE, _FILTERS = (1, 16, 16, 8), (8, 3, 3, 8)


def model() -> Model:
    """One float convolution."""
    random = np.random.RandomState(0)
    graph = Graph(None)
    weights = [
        graph.constant(random.uniform(-0.2, 0.2, shape)) for shape in (_FILTERS, _FILTERS[0])
    ]
    operands = [graph.input("image", _IMAGE), *weights]
    features = graph.op("CONV_2D", operands, _IMAGE, options="Conv2D", strideW=1, strideH=1)
    graph.output("features", features)
    return Model("probe", File.of("probe.tflite", build(graph)))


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
