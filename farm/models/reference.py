"""The desktop's outputs for a workload, computed in a child process and cached by content."""

import hashlib
import json
import os
import platform
import time
from contextlib import suppress
from dataclasses import astuple, replace
from functools import cache
from importlib import import_module, metadata
from itertools import chain
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from farm.models import children
from farm.models.description import describe
from farm.records.errors import UsageError, nearest
from farm.records.files import cache_dir, write_atomically
from farm.records.models import Workload
from farm.records.references import Kernels, Reference
from farm.records.tensors import Tensor, TensorSpec

TIMEOUT_S = 120.0

# By FARM_REFERENCE's spelling: the distributions that provide each interpreter.
_DISTRIBUTIONS = {
    "litert": ("ai-edge-litert",),
    "tflite-runtime": ("tflite-runtime",),
    "tensorflow": ("tensorflow", "tensorflow-cpu", "tensorflow-aarch64", "tf-nightly"),
}
_CACHE_FORMAT = 1
# A failure may be the machine's, such as a lack of memory, so it is kept only long enough to spare
# the run's other cases the same wait.
_FAILURE_KEPT_S = 1800
_failures: dict[tuple[Path, float], tuple[float, Reference]] = {}
_GET_TENSORFLOW = "Install one that has the Flex operators: pip install 'tensorflow<2.19'."


def run(
    workload: Workload, kernels: Kernels, keep: bool = True, timeout_s: float = TIMEOUT_S
) -> Reference:
    """Never raises for a bad model: the reason is in `failure`. Without `keep`, skips the cache."""
    if not keep:
        return _compute(workload, kernels, timeout_s)
    call = workload.call
    parts = (_CACHE_FORMAT, identity(workload), kernels, workload.model.sha256)
    key = repr(
        (*parts, workload.inputs_sha256, call.signature, call.output_names, workload.collect)
    )
    path = cache_dir("references") / hashlib.sha256(key.encode()).hexdigest()
    with suppress(OSError, ValueError, KeyError, TypeError):  # not there, or damaged
        return _load(path)
    until, failed = _failures.get((path, timeout_s), (0.0, None))
    if failed and time.monotonic() < until:
        return failed
    found = _compute(workload, kernels, timeout_s)
    if found.failure:
        _failures[path, timeout_s] = time.monotonic() + _FAILURE_KEPT_S, found
    else:
        _store(path, found)
    return found


def identity(workload: Workload) -> str:
    """All that a workload's references depend on, besides the workload itself."""
    if (kind := describe(workload.model).format) != "tflite":
        return f"{import_module('farm.models.pytorch').identity(kind)}; {_cpu()}"
    return f"{_installed(_interpreter(workload))}; {_installed('litert')}; {_cpu()}"


def _compute(workload: Workload, kernels: Kernels, timeout_s: float) -> Reference:
    if (kind := describe(workload.model).format) == "tflite":
        return _interpreted(workload, kernels, timeout_s)
    pytorch = import_module("farm.models.pytorch")
    if kernels == "xnnpack-fp16":
        return Reference(pytorch.identity(kind), failure="It has no fp16 mode.")
    found: Reference = pytorch.reference(workload, kind, timeout_s)
    return found


def _interpreted(workload: Workload, kernels: Kernels, timeout_s: float) -> Reference:
    description = describe(workload.model)
    interpreter = "litert" if kernels == "xnnpack-fp16" else _interpreter(workload)
    label = f"{_installed(interpreter) or interpreter}, {kernels}"
    signatures = [description.signature(c.signature) for c in (*workload.prelude, workload.call)]
    if not _installed(interpreter):
        flex = ", ".join(sorted({name for signature in signatures for name in signature.flex}))
        return Reference(label, failure=f"TensorFlow is needed to run {flex}. {_GET_TENSORFLOW}")
    module = f"farm.models.tflite.interpreters.{interpreter.replace('-', '_')}"
    try:
        played, collected = children.call(
            module, "compute", (_located(workload), kernels), timeout_s
        )
    except children.ChildFailed as error:
        failure = f"{label}: {str(error).rstrip('.')}."
        if "Select TensorFlow op" in failure:
            failure = f"{label}: it lacks a Flex operator of the model. {_GET_TENSORFLOW}"
        return Reference(label, failure=failure)
    specs = {port.name: port.spec for port in signatures[-1].outputs}
    wanted = [specs[name] for name in workload.call.output_names]
    outputs = tuple(tuple(map(_tensor, wanted, arrays)) for arrays in played)
    return Reference(label, outputs, collected=collected)


def _tensor(spec: TensorSpec, data: NDArray[Any]) -> Tensor:
    values = data.astype(object) if data.dtype.kind == "S" else data
    return Tensor(spec.name, values, spec.scale, spec.zero_point)


def _located(workload: Workload) -> Workload:
    """With every file's path spelt out, since a warm child may not share our FARM_CACHE."""
    model, *checkpoints = (
        replace(f, origin=f.path) for f in (workload.model, *workload.checkpoints)
    )
    return replace(workload, model=model, checkpoints=tuple(checkpoints))


def _interpreter(workload: Workload) -> str:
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
    """Its distribution and version, or nothing. The package is not imported."""
    for distribution in _DISTRIBUTIONS[interpreter]:
        with suppress(metadata.PackageNotFoundError):
            return f"{distribution} {metadata.version(distribution)}"
    return ""


@cache
def _cpu() -> str:
    """Kernels are chosen by the CPU's features, and round differently."""
    traits = {platform.machine(), platform.system()}
    with suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        traits |= {
            x for x in lines if x.startswith(("model name", "flags", "Features", "CPU part"))
        }
    return f"{platform.machine()} {hashlib.sha256(repr(sorted(traits)).encode()).hexdigest()[:12]}"


def _store(path: Path, found: Reference) -> None:
    """A line of JSON, then each tensor and collected file with its length before it."""
    header = {
        "interpreter": found.interpreter,
        "outputs": [[astuple(tensor.spec) for tensor in sample] for sample in found.outputs],
        "collected": list(found.collected),
    }
    tensors = (tensor.to_bytes() for sample in found.outputs for tensor in sample)
    blocks = chain(tensors, found.collected.values())
    framed = (part for block in blocks for part in (len(block).to_bytes(8), block))
    write_atomically(path, chain([json.dumps(header).encode(), b"\n"], framed))


def _load(path: Path) -> Reference:
    with path.open("rb") as stream:

        def block() -> bytes:
            length = stream.read(8)
            if (
                len(length) < 8
                or (size := int.from_bytes(length)) > path.stat().st_size - stream.tell()
            ):
                raise ValueError("cut off")
            return stream.read(size)

        header = json.loads(stream.readline())
        outputs = tuple(
            tuple(
                Tensor.from_bytes(TensorSpec(name, dtype, tuple(shape), *rest), block())
                for name, dtype, shape, *rest in sample
            )
            for sample in header["outputs"]
        )
        collected = {name: block() for name in header["collected"]}
        return Reference(header["interpreter"], outputs, collected=collected)
