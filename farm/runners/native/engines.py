"""The table of the runner's engines: what is particular to each format's runtime."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import Protocol, cast

from farm.records.cases import Case
from farm.records.delegates import Delegate, Delegation
from farm.records.descriptions import Description
from farm.records.devices import Completed, DeviceInfo, Platform
from farm.records.files import File
from farm.records.launches import LaunchKind, Measurement, OperatorTime
from farm.records.models import Workload
from farm.records.runtimes import Runtime, RuntimeChoice
from farm.records.tensors import Sample
from farm.runners import runtimes
from farm.runners.native.result import ResultFile
from farm.runners.runtimes.families import RuntimeFamily

# Each format, and the module of this package that drives its engine in runners/.
_MODULES = {
    "tflite": "tflite",
    "onnx": "onnxruntime",
    "litertlm": "litert_lm",
}

Line = tuple[str | int, ...]


@dataclass(frozen=True)
class EngineSetup:
    """What a launch needs besides its steps and inputs."""

    settings: list[Line]  # the plan's first lines
    files: dict[str, File]  # the model and the libraries, by their names in the working folder
    env: dict[str, str] = field(default_factory=dict)
    collect: tuple[str, ...] = ()  # patterns of files that the runtime writes for the engine
    workload: Workload | None = None  # what the plan plays, if that is not the case's own


@dataclass(frozen=True, eq=False)
class FinishedLaunch:
    case: Case
    workload: Workload
    result: ResultFile
    completed: Completed


class Engine(Protocol):
    """What each engine's module offers. Those that read a launch may raise ValueError."""

    DELEGATES: tuple[str, ...]  # which a model gets when the user names none
    RUNTIMES: RuntimeFamily

    def runtime(
        self, choice: RuntimeChoice, device: DeviceInfo, delegate: Delegate, model: Description
    ) -> Runtime:
        """The libraries that this model and delegate need. Raises UsageError."""

    def set_up(self, case: Case, workload: Workload, kind: LaunchKind) -> EngineSetup | Measurement:
        """The setup, or a measurement that says why this engine cannot run the case."""

    def heeded(self, delegate: Delegate, api: str) -> set[str]:
        """The keys of the variant that it applies."""

    def explained(self, failure: Measurement, launch: FinishedLaunch) -> Measurement:
        """The failure with the runtime's own reason, and with advice where there is some."""

    def ran(self, launch: FinishedLaunch) -> Delegation:
        """What really ran the model."""

    def notes(self, launch: FinishedLaunch, ran: Delegation) -> tuple[str, ...]: ...

    def timed(self, measured: Measurement, launch: FinishedLaunch) -> Measurement:
        """A timed or sustained launch's measurement, with whatever else the engine timed."""

    def completed_outputs(
        self, launch: FinishedLaunch, outputs: tuple[Sample, ...]
    ) -> tuple[Sample, ...]:
        """The outputs with whatever the runtime does not tell about them, such as their scales."""

    def profile(self, launch: FinishedLaunch) -> tuple[OperatorTime, ...]: ...


def of(model_format: str) -> Engine:
    return cast(Engine, import_module(f"farm.runners.native.{_MODULES[model_format]}"))


def default_delegates() -> dict[str, tuple[str, ...]]:
    return {name: of(name).DELEGATES for name in _MODULES}


def serves(choice: RuntimeChoice, model_format: str, platform: Platform) -> bool:
    """A source that holds no known runtime counts for every format, so that `find` says why."""
    held = [name for name in _MODULES if runtimes.holds(choice, of(name).RUNTIMES, platform)]
    return model_format in held or not held


def find(
    choice: RuntimeChoice, device: DeviceInfo, delegate: Delegate, model: Description
) -> Runtime:
    return of(model.format).runtime(choice, device, delegate, model)
