"""Delegates: what was asked for, and what really ran."""

from dataclasses import dataclass, field
from typing import Literal

from farm.records.files import File
from farm.records.selectors import Selector
from farm.records.setting import Count, Name, Setting

DelegateKind = Literal["cpu", "xnnpack", "gpu", "nnapi", "npu", "external"]


@dataclass(frozen=True)
class Delegate(Setting):
    """A delegate with its options: a built-in one, or a variant that a suite names."""

    name: Name
    kind: DelegateKind
    threads: Count = 1
    fp16: bool = False
    backend: Literal["auto", "opencl", "opengl"] = "auto"  # gpu
    preference: Literal["fast", "sustained", "low-power"] | None = None  # gpu, nnapi, npu
    kernel_cache: bool = False  # gpu, nnapi, npu
    accelerator: str | None = None  # nnapi
    plugin: File | None = None  # external
    options: dict[str, str] = field(default_factory=dict)  # external, npu
    libraries: tuple[File, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    flags: tuple[str, ...] = ()  # for runners other than ours
    models: dict[str, dict[str, File]] = field(default_factory=dict)  # model -> chip -> file
    devices: tuple[str | Selector, ...] = ()  # narrows the suite's
    use_xnnpack: bool | None = None  # for the operators that it leaves; None is yes, as in an app

    @property
    def leaves_to_xnnpack(self) -> bool:
        return self.kind not in ("cpu", "xnnpack") and self.use_xnnpack is not False


BUILT_IN = {
    delegate.name: delegate
    for delegate in (
        Delegate("cpu", "cpu"),
        Delegate("xnnpack", "xnnpack"),
        Delegate("xnnpack-fp16", "xnnpack", fp16=True),
        Delegate("gpu", "gpu"),
        Delegate("gpu-fp16", "gpu", fp16=True),
        Delegate("nnapi", "nnapi"),
        Delegate("npu", "npu"),
    )
}


@dataclass(frozen=True)
class Delegation:
    """What took the graph. A count is None where the runner cannot tell."""

    delegate: str  # the kind that ran most of the graph, in DelegateKind's words
    took_any: bool  # whether the delegate asked for ran anything; always true for `cpu`
    delegated: int | None = None  # operators that the delegate asked for took
    total: int | None = None
    partitions: int | None = None
    cpu_operators: tuple[str, ...] = ()
    backend: str = ""
    driver: str = ""
    reason: str = ""  # why it took nothing
    revealed: bool = True  # if false, the runtime did not tell, and the rest is only what was asked

    @property
    def share(self) -> float | None:
        return self.delegated / self.total if self.delegated is not None and self.total else None

    @property
    def left(self) -> int | None:
        """How many operators the delegate that was asked for did not take."""
        return None if self.delegated is None or not self.total else self.total - self.delegated
