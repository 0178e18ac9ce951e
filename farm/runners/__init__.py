"""One module per benchmark binary: a case becomes a command, and its files a measurement."""

from importlib import import_module
from typing import Protocol, cast

from farm.records.cases import Case
from farm.records.devices import Command, Completed, DeviceInfo
from farm.records.files import File
from farm.records.launches import LaunchKind, Measurement, Sizing
from farm.records.models import Workload
from farm.records.runtimes import RunnerKind

_MODULES: dict[RunnerKind, str] = {
    "farm": "native",
    "benchmark_model": "benchmark_model",
    "executor_runner": "executor_runner",
    "speed_benchmark_torch": "speed_benchmark_torch",
}


class Adapter(Protocol):
    """What each runner's module offers."""

    FORMAT: str  # of the models that it runs: tflite, pte or ptl
    NEEDS_RUNTIME: bool
    PROFILES: bool  # whether it has profiled launches
    DELEGATES: tuple[str, ...]  # its defaults, when neither suite nor command line names any

    def binary(self, case: Case, device: DeviceInfo) -> File:
        """The program. Raises UsageError, saying where to get it, if there is none."""

    def command(
        self, case: Case, workload: Workload, kind: LaunchKind, sizing: Sizing, device: DeviceInfo
    ) -> Command | Measurement:
        """The same command for the same arguments, or at once the reason that it cannot be run."""

    def read(
        self, case: Case, workload: Workload, kind: LaunchKind, completed: Completed
    ) -> Measurement:
        """Never raises, whatever the process left behind."""


def adapter(kind: RunnerKind) -> Adapter:
    return cast(Adapter, import_module(f"{__name__}.{_MODULES[kind]}"))
