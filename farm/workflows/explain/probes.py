"""Runs a case, or a few of its operators, on the device and says whether it goes wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from farm.measuring import judging
from farm.measuring.held_device import HeldDevice
from farm.measuring.judging import Judgement
from farm.models import formats, reference, workloads
from farm.models.description import describe
from farm.records.cases import Case
from farm.records.errors import ModelError
from farm.records.files import File
from farm.records.launches import Measurement
from farm.records.models import Model, Workload
from farm.records.tensors import Sample, Tensor


@dataclass(frozen=True, eq=False)
class Probe:
    """One launch for accuracy, judged."""

    case: Case
    workload: Workload
    measurement: Measurement
    judgement: Judgement | None  # None if the launch failed

    @property
    def outcome(self) -> str:
        """The verdict on its outputs, or else the status that kept it from having any."""
        return self.judgement.accuracy.verdict if self.judgement else self.measurement.status

    @property
    def detail(self) -> str:
        return self.judgement.accuracy.message if self.judgement else self.measurement.message

    @property
    def fell_back(self) -> bool:
        return bool(self.measurement.delegation and not self.measurement.delegation.took_any)


def run(held: HeldDevice, case: Case, workload: Workload) -> Probe:
    on_device = replace(workload, model=case.model.path)
    return _judged(case, workload, held.launch(case, on_device, "accuracy").measurement)


def failure(held: HeldDevice, case: Case, workload: Workload, symptom: str) -> Probe | None:
    """Runs a cut, and returns its probe if it shows the symptom. Exact outputs skip judging."""
    measurement = held.launch(case, workload, "accuracy").measurement
    if measurement.status == "ok" and (symptom != "mismatch" or _is_exact(workload, measurement)):
        return None
    probe = _judged(case, workload, measurement)
    return probe if probe.outcome == symptom else None


def _judged(case: Case, workload: Workload, measurement: Measurement) -> Probe:
    judgement = judging.judge(case, workload, measurement) if measurement.status == "ok" else None
    return Probe(case, workload, measurement, judgement)


def _is_exact(workload: Workload, measurement: Measurement) -> bool:
    def content(samples: Sequence[Sample]) -> list[bytes]:
        return [tensor.to_bytes() for sample in samples for tensor in sample]

    runs = (reference.run(workload, kernels) for kernels in _quick_kernels(workload))
    return any(content(run.outputs) == content(measurement.outputs) for run in runs)


def _quick_kernels(workload: Workload) -> tuple[str, ...]:
    return formats.of(workload.model).kernel_sets[:2]


class CutCases:
    """Makes a case of any run of a case's operators, with the desktop's tensors as its inputs."""

    def __init__(
        self, case: Case, workload: Workload, cutter: formats.Cutter, folder: Path
    ) -> None:
        signature = describe(workload.model).signature(workload.call.signature)
        self.cutter = cutter
        self._suffix = formats.of(workload.model).suffixes[0]
        self._case, self._folder = case, folder
        # Each tensor whose values are known, over all samples.
        self._values: dict[Any, tuple[Tensor, ...]] = {
            self.cutter.graph_inputs[port.position]: tuple(s[i] for s in workload.call.samples)
            for i, port in enumerate(signature.inputs)
        }
        self._samples = len(workload.call.samples)

    def case(self, window: Sequence[int]) -> tuple[Case, Workload] | None:
        """The case of these operators alone, or None if the desktop cannot compute their inputs."""
        if not self._learn(self.cutter.inputs(window), window[0]):
            return None
        if (workload := self._cut(window, self.cutter.outputs(window))) is None:
            return None
        model = Model(self._case.model.name, workload.model, task="tensor")
        return replace(self._case, model=model), workload

    def _learn(self, tensors: Sequence[Any], before: int) -> bool:
        if not (missing := [tensor for tensor in tensors if tensor not in self._values]):
            return True
        prefix = [index for index in self.cutter.operators if index < before]
        if not prefix or (workload := self._cut(prefix, missing)) is None:
            return False
        for kernels in _quick_kernels(workload):
            if outputs := reference.run(workload, kernels, keep=False).outputs:
                self._values |= dict(zip(missing, zip(*outputs, strict=True), strict=True))
                return True
        return False

    def _cut(self, window: Sequence[int], outputs: Sequence[Any]) -> Workload | None:
        inputs = self.cutter.inputs(window)
        if not outputs or not all(tensor in self._values for tensor in inputs):
            return None
        read = [tuple(self._values[tensor][at] for tensor in inputs) for at in range(self._samples)]
        path = self._folder / f"cut-{len(list(self._folder.iterdir()))}{self._suffix}"
        path.write_bytes(formats.cut_for(self.cutter, window, inputs, read, outputs))
        file = File.at(path)
        try:
            ports = describe(file).signature(None).inputs
        except ModelError:
            return None
        samples = [
            tuple(replace(tensor, name=port.name) for tensor, port in zip(one, ports, strict=True))
            for one in read
        ]
        return workloads.of_samples(file, None, samples)
