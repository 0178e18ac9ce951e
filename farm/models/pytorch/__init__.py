"""ExecuTorch (.pte) and PyTorch Mobile (.ptl) models. Only child processes import torch."""

import re
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from typing import TYPE_CHECKING

from farm.models import foreign
from farm.models.cache import remembered
from farm.models.formats import ModelFormat
from farm.models.pytorch import java, pte
from farm.records import children
from farm.records.descriptions import Description
from farm.records.errors import ModelError
from farm.records.files import File
from farm.records.models import Workload
from farm.records.references import Kernels, Reference

if TYPE_CHECKING:
    from farm.models.inspection import Inspection

_TIMEOUT_S = 120.0
_SAVE_AGAIN = "Save it again with _save_for_lite_interpreter, or install the torch that saved it."
_NO_XNNPACK = (
    "It went through optimize_for_mobile, and needs a torch that is built with XNNPACK "
    "(torch.backends.xnnpack.enabled), such as the one that saved it."
)


class _PytorchFormat(ModelFormat):
    kernel_sets = ("builtin",)
    declares_outputs = False
    extra: str  # which is also the name of the distribution that computes references

    def interpreter(self, workload: Workload) -> str:
        return _installed(self.extra)

    def reference(self, workload: Workload, kernels: Kernels, timeout_s: float) -> Reference:
        label = _installed(self.extra)
        try:
            outputs = children.call(f"{__name__}.{self.name}_child", "compute", workload, timeout_s)
        except children.ChildFailed as error:
            failure = f"The desktop ({label}) cannot run it: {_brief(error)}"
            return Reference(label, failure=failure, timed_out=error.timed_out)
        return Reference(label, outputs)

    def snippet(self, file: File, inspections: "Sequence[Inspection]") -> str:
        calls = (java.code(one.signature, file.name, self.name == "ptl") for one in inspections)
        return "\n\n".join(calls)

    def _require_extra(self, file: File, title: str, packages: str, runner: str) -> None:
        if not _installed(extra := self.extra):
            raise ModelError(
                f"{file.name} is {title} model, which needs the `{extra}` extra. In farm's "
                f"checkout: pip install '.[{extra}]'. Beside an installed farm: pip install "
                f"{packages}. Measuring it also takes --runner {runner}=PATH, built from "
                f"{extra}'s source."
            )


class ExecutorchFormat(_PytorchFormat):
    name, suffixes, extra = "pte", (".pte",), "executorch"

    def recognises(self, file: File, head: bytes) -> bool:
        return head[4:6] == b"ET" and head[6:8].isdigit()

    def describe(self, file: File) -> Description:
        self._require_extra(file, "an ExecuTorch", "executorch torch", "executor_runner")
        return Description(self.name, tuple(method.signature for method in pte.methods(file)))


class PytorchMobileFormat(_PytorchFormat):
    name, suffixes, extra = "ptl", (".ptl",), "torch"

    def recognises(self, file: File, head: bytes) -> bool:
        return any(name.endswith("bytecode.pkl") for name in foreign.archive_members(file, head))

    def describe(self, file: File) -> Description:
        """The file declares no shapes, so this runs its code in a child process."""
        self._require_extra(file, "a PyTorch Mobile", "torch", "speed_benchmark_torch")
        try:
            signature = children.call(f"{__name__}.ptl_child", "describe", file.path, _TIMEOUT_S)
        except children.ChildFailed as error:
            lacks_xnnpack = re.search("xnnpack|prepacked", str(error), re.I)
            advice = _NO_XNNPACK if lacks_xnnpack else _SAVE_AGAIN
            message = f"{_installed(self.extra)} cannot load {file.name}: {_brief(error)} {advice}"
            raise ModelError(message) from error
        return Description(self.name, (signature,))


FORMATS = (ExecutorchFormat(), PytorchMobileFormat())


def bundled(workload: Workload) -> File:
    """A copy of a .ptl with the workload's samples as its bundled inputs. Raises ModelError."""
    # No two saves give the same bytes, and all phones and launches should get one file.
    key = ("bundled", workload.model.sha256, workload.inputs_sha256, _installed("torch"))
    try:
        content = remembered(
            key, lambda: children.call(f"{__name__}.ptl_child", "bundle", workload, _TIMEOUT_S)
        )
    except children.ChildFailed as error:
        raise ModelError(
            f"The inputs cannot be bundled into {workload.model.name}: {_brief(error)}"
        ) from error
    return File.of(workload.model.name, content)


@cache
def _installed(distribution: str) -> str:
    """The distribution's name and version, or "" if it is not installed."""
    try:
        return f"{distribution} {metadata.version(distribution)}"
    except metadata.PackageNotFoundError:
        return ""


def _brief(error: children.ChildFailed) -> str:
    """The error without the TorchScript and C++ stack traces that torch adds."""
    text = str(error).rpartition("RuntimeError: ")[2]
    for trace in (" Debug info for handle", " Exception raised from", " Module hierarchy:"):
        text = text.partition(trace)[0]
    return f"{text[:400].rstrip('. ')}."
