"""Chooses the package that computes a TFLite model's references, and calls it in a child process.

Each package has a module of its own here, because no process can load two of them.
"""

import os
from contextlib import suppress
from functools import cache
from importlib import metadata
from typing import Any

from numpy.typing import NDArray

from farm.models.description import describe
from farm.records import children
from farm.records.errors import UsageError, nearest
from farm.records.models import Workload
from farm.records.references import Kernels, Reference
from farm.records.tensors import Tensor, TensorSpec

FP16_KERNELS = "xnnpack-fp16"

# The distributions that provide each interpreter, by the name that FARM_REFERENCE gives it.
_DISTRIBUTIONS = {
    "litert": ("ai-edge-litert",),
    "tflite-runtime": ("tflite-runtime",),
    "tensorflow": ("tensorflow", "tensorflow-cpu", "tensorflow-aarch64", "tf-nightly"),
}
_GET_TENSORFLOW = "Install one that has the Flex operators: pip install 'tensorflow<2.19'."


def identity(workload: Workload) -> str:
    return f"{_installed(_chosen(workload))}; {_installed('litert')}"


def notes(workload: Workload) -> tuple[str, ...]:
    """The extra `tflite-runtime` changes the reference by being installed, so results say so."""
    if os.environ.get("FARM_REFERENCE") or _chosen(workload) != "tflite-runtime":
        return ()
    return (
        f"The reference is {_installed('tflite-runtime')}, because that package is installed. "
        "Set FARM_REFERENCE to litert or tflite-runtime to choose.",
    )


def reference(workload: Workload, kernels: Kernels, timeout_s: float) -> Reference:
    description = describe(workload.model)
    interpreter = "litert" if kernels == FP16_KERNELS else _chosen(workload)
    label = f"{_installed(interpreter) or interpreter}, {kernels}"
    signatures = [description.signature(c.signature) for c in (*workload.prelude, workload.call)]
    if not _installed(interpreter):
        flex = ", ".join(sorted({name for signature in signatures for name in signature.flex}))
        return Reference(label, failure=f"TensorFlow is needed to run {flex}. {_GET_TENSORFLOW}")
    name = "litert_fp16" if kernels == FP16_KERNELS else interpreter.replace("-", "_")
    module = f"{__name__}.{name}"
    try:
        played, collected = children.call(module, "compute", (workload, kernels), timeout_s)
    except children.ChildFailed as error:
        failure = f"{label}: {str(error).rstrip('.')}."
        if "Select TensorFlow op" in failure:
            failure = f"{label}: it lacks a Flex operator of the model. {_GET_TENSORFLOW}"
        return Reference(label, failure=failure, timed_out=error.timed_out)
    specs = {port.name: port.spec for port in signatures[-1].outputs}
    wanted = [specs[name] for name in workload.call.output_names]
    outputs = tuple(tuple(map(_tensor, wanted, arrays)) for arrays in played)
    return Reference(label, outputs, collected=collected)


def _tensor(spec: TensorSpec, data: NDArray[Any]) -> Tensor:
    values = data.astype(object) if data.dtype.kind == "S" else data
    return Tensor(spec.name, values, spec.scale, spec.zero_point)


def _chosen(workload: Workload) -> str:
    if workload.needs_flex:
        return "tensorflow"
    if not (chosen := os.environ.get("FARM_REFERENCE", "").lower()):
        return "tflite-runtime" if _installed("tflite-runtime") else "litert"
    if chosen not in _DISTRIBUTIONS:
        raise UsageError(f"FARM_REFERENCE is {chosen!r}. {nearest(chosen, _DISTRIBUTIONS)}")
    if not _installed(chosen):
        raise UsageError(
            f"FARM_REFERENCE is {chosen!r}, which is not installed. Install or unset it."
        )
    return chosen


@cache
def _installed(interpreter: str) -> str:
    """The interpreter's distribution and version, or "". The package is not imported."""
    for distribution in _DISTRIBUTIONS[interpreter]:
        with suppress(metadata.PackageNotFoundError):
            return f"{distribution} {metadata.version(distribution)}"
    return ""
