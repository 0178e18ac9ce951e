"""Runtimes and runners: the programs that run a model on a device."""

from dataclasses import dataclass
from typing import Literal

from farm.records.files import File
from farm.records.setting import Name, Setting

Api = Literal["auto", "classic", "litert"]
RunnerKind = Literal["farm", "benchmark_model", "executor_runner", "speed_benchmark_torch"]


@dataclass(frozen=True)
class RuntimeChoice(Setting):
    """A runtime as the user names it, before it is resolved for a device's platform."""

    label: Name = "default"
    source: str | None = None  # an absolute path, or a name such as litert:1.4.1
    api: Api = "auto"
    mirror: str | None = None  # a Maven repository to download a name from, in place of Google's


@dataclass(frozen=True)
class Runtime:
    """The libraries for one platform."""

    name: str  # for people: litert:1.4.1, or a file's name
    library: File
    api: Api = "auto"
    gpu: File | None = None  # the classic GPU delegate's library
    flex: File | None = None
    extras: tuple[File, ...] = ()  # accelerators and whatever else `library` looks for beside it


@dataclass(frozen=True)
class Runner(Setting):
    kind: RunnerKind = "farm"
    path: File | None = None  # None: ours, as shipped for the device's platform
    flags: tuple[str, ...] = ()
