"""One module per benchmark program: a case becomes a command, and its files a measurement."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Protocol, cast

from farm.records.cases import Case
from farm.records.delegates import Delegate
from farm.records.descriptions import Description
from farm.records.devices import Command, Completed, DeviceInfo, Platform
from farm.records.files import File
from farm.records.launches import LaunchKind, Measurement, Sizing
from farm.records.models import Workload
from farm.records.runtimes import RunnerKind, Runtime, RuntimeChoice

# A model gets the first runner here that has its format, unless the suite names another.
_MODULES: dict[RunnerKind, str] = {
    "farm": "native",
    "benchmark_model": "benchmark_model",
    "executor_runner": "executor_runner",
    "speed_benchmark_torch": "speed_benchmark_torch",
}


class RuntimeFinder(Protocol):
    """How a runner that loads the user's runtime finds its libraries."""

    def serves(self, choice: RuntimeChoice, model_format: str, platform: Platform) -> bool:
        """Whether to try the choice for this format. A faulty one is tried, so that it is told."""

    def find(
        self, choice: RuntimeChoice, device: DeviceInfo, delegate: Delegate, model: Description
    ) -> Runtime:
        """The libraries that this model and delegate need, and no more. Raises UsageError."""


@dataclass(frozen=True)
class Abilities:
    """What a runner declares about itself, so that no other code asks which runner it has."""

    formats: Mapping[str, tuple[str, ...]]  # each with the delegates that it gets by default
    launches: tuple[LaunchKind, ...] = ("accuracy", "timed")
    runtimes: RuntimeFinder | None = None  # None if its runtime is built in
    explains: bool = False  # whether reports should suggest `farm explain` for its faults
    streams: bool = False  # whether it can play a sample that is a sequence of frames


class Adapter(Protocol):
    """What each runner's module offers."""

    ABILITIES: Abilities

    def binary(self, case: Case, device: DeviceInfo) -> File:
        """The program. Raises UsageError, saying where to get it, if there is none."""

    def command(
        self, case: Case, workload: Workload, kind: LaunchKind, sizing: Sizing, device: DeviceInfo
    ) -> Command | Measurement:
        """The command for one launch, or a measurement that says why it cannot be made.

        The same arguments always give the same command.
        """

    def read(
        self, case: Case, workload: Workload, kind: LaunchKind, completed: Completed
    ) -> Measurement:
        """What the launch measured. It never raises, whatever the process left behind."""

    def heeded(self, case: Case, measurement: Measurement) -> set[str]:
        """The keys of the variant and of `[measure]` that it applied in that launch."""


def adapter(kind: RunnerKind) -> Adapter:
    return cast(Adapter, import_module(f"{__name__}.{_MODULES[kind]}"))


def abilities(name: str) -> Abilities:
    """The abilities of the runner of that name. An imported result's unknown runner has none."""
    return adapter(name).ABILITIES if name in _MODULES else Abilities({})


def usual_for(model_format: str | None) -> RunnerKind:
    """The runner that a format gets by default. A file of no known format gets the first."""
    fitting = (kind for kind in _MODULES if model_format in abilities(kind).formats)
    return next(fitting, next(iter(_MODULES)))
