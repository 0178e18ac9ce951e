"""ExecuTorch (.pte) and PyTorch Mobile (.ptl) models. Only child processes import torch."""

import hashlib
import re
from dataclasses import replace
from functools import cache
from importlib import metadata

from filelock import FileLock

from farm.models import children
from farm.models.pytorch import pte
from farm.models.pytorch.java import code
from farm.records.descriptions import Description, Format
from farm.records.errors import ModelError
from farm.records.files import File, cache_dir, write_atomically
from farm.records.models import Workload
from farm.records.references import Reference

__all__ = ["bundled", "code", "describe", "identity", "reference"]

_EXTRAS = {"pte": "executorch", "ptl": "torch"}  # each is also its distribution's name
_INSTALL = {"pte": "pip install executorch torch", "ptl": "pip install torch"}
_NAMES = {"pte": "an ExecuTorch", "ptl": "a PyTorch Mobile"}
_RUNNERS = {"pte": "executor_runner", "ptl": "speed_benchmark_torch"}
_TIMEOUT_S = 120.0
_SAVE_AGAIN = "Save it again with _save_for_lite_interpreter, or install the torch that saved it."
_NO_XNNPACK = (
    "It went through optimize_for_mobile, and needs a torch that is built with XNNPACK "
    "(torch.backends.xnnpack.enabled), such as the one that saved it."
)


def describe(file: File, kind: Format) -> Description:
    """Raises ModelError without the format's extra. Describing a .ptl runs its code."""
    if not identity(kind):
        extra = _EXTRAS[kind]
        raise ModelError(
            f"{file.name} is {_NAMES[kind]} model, which needs the `{extra}` extra. In farm's "
            f"checkout: pip install '.[{extra}]'. Beside an installed farm: {_INSTALL[kind]}. "
            f"Measuring it also takes --runner {_RUNNERS[kind]}=PATH, built from {extra}'s source."
        )
    if kind == "pte":
        return Description(kind, tuple(method.signature for method in pte.methods(file)))
    try:
        signature = children.call(f"{__name__}.ptl_child", "describe", file.path, _TIMEOUT_S)
    except children.ChildFailed as error:
        advice = _NO_XNNPACK if re.search("xnnpack|prepacked", str(error), re.I) else _SAVE_AGAIN
        message = f"{identity(kind)} cannot load {file.name}: {_brief(error)} {advice}"
        raise ModelError(message) from error
    return Description(kind, (signature,))


@cache
def identity(kind: Format) -> str:
    """The package that computes references, with its version; nothing if it is not installed."""
    try:
        return f"{_EXTRAS[kind]} {metadata.version(_EXTRAS[kind])}"
    except metadata.PackageNotFoundError:
        return ""


def reference(workload: Workload, kind: Format, timeout_s: float) -> Reference:
    try:
        module = f"{__name__}.{kind}_child"
        outputs = children.call(module, "compute", _located(workload), timeout_s)
    except children.ChildFailed as error:
        failure = f"The desktop ({identity(kind)}) cannot run it: {_brief(error)}"
        return Reference(identity(kind), failure=failure)
    return Reference(identity(kind), outputs)


def bundled(workload: Workload) -> File:
    """A copy of a .ptl with the workload's samples as its bundled inputs. Raises ModelError."""
    key = repr((workload.model.sha256, workload.inputs_sha256, identity("ptl")))
    path = cache_dir("bundles") / f"{hashlib.sha256(key.encode()).hexdigest()}.ptl"
    # No two saves give the same bytes, and all phones and launches should get one file.
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            try:
                module = f"{__name__}.ptl_child"
                content = children.call(module, "bundle", _located(workload), _TIMEOUT_S)
            except children.ChildFailed as error:
                raise ModelError(
                    f"The inputs cannot be bundled into {workload.model.name}: {_brief(error)}"
                ) from error
            write_atomically(path, [content])
    return File.at(path)


def _located(workload: Workload) -> Workload:
    """With the model's path spelt out, since a warm child may not share our FARM_CACHE."""
    return replace(workload, model=replace(workload.model, origin=workload.model.path))


def _brief(error: children.ChildFailed) -> str:
    """Without the TorchScript and C++ stack traces that torch adds."""
    text = str(error).rpartition("RuntimeError: ")[2]
    for trace in (" Debug info for handle", " Exception raised from", " Module hierarchy:"):
        text = text.partition(trace)[0]
    return f"{text[:400].rstrip('. ')}."
