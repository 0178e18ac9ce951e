"""The runner's engines for TFLite models: the classic C API and the LiteRT API."""

from collections.abc import Iterator
from dataclasses import replace

from farm.records.cases import Case
from farm.records.delegates import Delegate, Delegation
from farm.records.files import File
from farm.records.launches import LaunchKind, Measurement, OperatorTime
from farm.records.models import Workload
from farm.records.runtimes import Runtime
from farm.records.tensors import Sample
from farm.runners import endings, npu, runtimes
from farm.runners.native import api_limits, delegation, masks
from farm.runners.native.engines import EngineSetup, FinishedLaunch, Line
from farm.runners.runtimes import families

DELEGATES = ("cpu", "xnnpack")
RUNTIMES = families.TFLITE
runtime = runtimes.find

_MODEL = "farm-model.tflite"
_KEPT_FOLDER = "kept"  # the device's, which outlives a command
# The keys of a variant that each kind of delegate takes, through either API.
_KEYS = {
    "xnnpack": ("fp16",),
    "gpu": ("fp16", "backend", "kernel_cache", "use_xnnpack"),
    "nnapi": ("fp16", "accelerator", "preference", "kernel_cache", "use_xnnpack"),
    "npu": ("preference", "kernel_cache", "use_xnnpack"),
    "external": ("plugin", "options"),
}


def set_up(case: Case, workload: Workload, kind: LaunchKind) -> EngineSetup:
    delegate, runtime = case.delegate, case.runtime
    assert runtime
    libraries = {file.name: file for file in _libraries(delegate, runtime, workload) if file}
    settings = list(_settings(delegate, runtime, workload))
    return EngineSetup(settings, {**libraries, _MODEL: workload.model}, npu.environment(delegate))


def heeded(delegate: Delegate, api: str) -> set[str]:
    classic, keys = api == "classic", {"threads", *_KEYS.get(delegate.kind, ())}
    if delegate.kind == "gpu" and classic and delegate.preference != "low-power":
        keys.add("preference")
    if delegate.kind == "external" and (classic or not delegate.use_xnnpack):
        keys.add("use_xnnpack")
    if delegate.kind == "npu" and all("." in key for key in delegate.options):
        keys.add("options")
    return keys


def explained(failure: Measurement, launch: FinishedLaunch) -> Measurement:
    """TFLite's functions return only a status, so the reason for a refusal is in its log."""
    if failure.status == "unsupported":
        log, message = launch.completed.log, failure.message
        if reason := endings.logged_reason(log):
            message = f"{message.removesuffix('.')}: {reason}"
        failure = replace(failure, message=message + _advice(launch.case, launch.workload, log))
    return api_limits.explained(failure, launch.case, launch.workload, launch.result)


def ran(launch: FinishedLaunch) -> Delegation:
    delegate, log = launch.case.delegate, launch.completed.log
    return delegation.read(delegate, launch.workload, launch.result, log)


def notes(launch: FinishedLaunch, ran: Delegation) -> tuple[str, ...]:
    return (
        *api_limits.notes(launch.case, launch.workload, launch.result),
        *delegation.notes(launch.case.delegate, ran, launch.result),
    )


def timed(measured: Measurement, launch: FinishedLaunch) -> Measurement:
    return measured


def completed_outputs(launch: FinishedLaunch, outputs: tuple[Sample, ...]) -> tuple[Sample, ...]:
    return outputs


def profile(launch: FinishedLaunch) -> tuple[OperatorTime, ...]:
    return delegation.profile(launch.case.delegate, launch.result)


def _libraries(delegate: Delegate, runtime: Runtime, workload: Workload) -> Iterator[File | None]:
    """The libraries that a launch needs. They keep their names, by which they find each other."""
    yield from (*runtime.extras, runtime.library)
    yield runtime.gpu if delegate.kind == "gpu" else None
    yield runtime.flex if workload.needs_flex else None
    yield from (*delegate.libraries, delegate.plugin)


def _settings(delegate: Delegate, runtime: Runtime, workload: Workload) -> Iterator[Line]:
    precision = "fp16" if delegate.fp16 else "fp32"
    token = f"{workload.model.sha256[:16]}-{runtime.library.sha256[:8]}-{precision}"
    settings = {
        "runtime": runtime.library.name,
        "api": runtime.api,
        "model": _MODEL,
        "delegate": delegate.kind,
        "threads": delegate.threads,
        "fp16": int(delegate.fp16),
        "use-xnnpack": int(delegate.leaves_to_xnnpack),
        "backend": delegate.backend != "auto" and delegate.backend,
        "preference": delegate.preference,
        "accelerator": delegate.accelerator,
        "cache-folder": delegate.kernel_cache and _KEPT_FOLDER,
        "cache-token": delegate.kernel_cache and token,
        "plugin": delegate.plugin and delegate.plugin.name,
        "gpu-library": delegate.kind == "gpu" and runtime.gpu and runtime.gpu.name,
        "flex-library": workload.needs_flex and runtime.flex and runtime.flex.name,
    }
    yield from ((key, str(value)) for key, value in settings.items() if value)
    options = npu.options(delegate) if delegate.kind == "npu" else delegate.options
    yield from (("option", key, value) for key, value in options.items())
    for mask in masks.applied(delegate, runtime, workload):
        yield "mask", mask.offset, int(mask.restore)


def _advice(case: Case, workload: Workload, log: str) -> str:
    if "Select TensorFlow op" in log and case.runtime and not case.runtime.flex:
        # The runtime names only the first Flex operator that it met, which may be in a prelude.
        flex = ", ".join(sorted({op for op in workload.operators if op.startswith("Flex")}))
        return (
            f" To run {flex or 'it'}, add the Flex library to the runtime: "
            "libtensorflowlite_flex_jni.so, from the tensorflow-lite-select-tf-ops AAR."
        )
    if "Couldn't load Vulkan" in log:
        return " Install the Vulkan loader (Debian's libvulkan1)."
    if "No adapters found" in log:
        return " Without a GPU, set VK_ICD_FILENAMES to a software Vulkan driver."
    return ""
