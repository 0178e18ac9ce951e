"""Our delegates and sizes as flags.

A file's name does not say which of the two programs it is, and a wrapper script hides the rest.
Both only warn about flags that they do not know, so each launch gets the flags of both, and its
log says which program ran.
"""

import re
from collections.abc import Collection

from farm.records.delegates import Delegate
from farm.records.launches import Sizing
from farm.runners import programs
from farm.runners.benchmark_model.log import Log

Flags = dict[str, object]

PROFILING: Flags = {"enable_op_profiling": True, "use_profiler": True}
_LEAST_RUNS = 3
_GPU_BACKENDS = {"opencl": "cl", "opengl": "gl"}
_NNAPI_PREFERENCES = {
    "fast": "fast_single_answer",
    "sustained": "sustained_speed",
    "low-power": "low_power",
}
_KEYS = {
    "xnnpack": ("fp16",),
    "gpu": ("fp16", "backend", "preference", "kernel_cache"),
    "nnapi": ("fp16", "accelerator", "preference", "kernel_cache"),
    "npu": ("kernel_cache",),
    "external": ("plugin", "options"),
}
# The flags of ours that each program may ignore, because it has another flag for the purpose or no
# need of one. The flag for precision was renamed within LiteRT 2.
_NOT_MEANT_FOR = {
    "classic": re.compile(
        r"use_profiler|gpu-precision|gpu_serialization_dir|gpu_model_cache_key|\w+_library_path"
    ),
    "litert": re.compile(
        r"use_xnnpack|enable_op_profiling|gpu_precision_loss_allowed|gpu-precision|allow_fp16"
        r"|delegate_serialize_\w+|input_layer\w*|output_filepath"
    ),
}


def of_sizing(sizing: Sizing) -> Flags:
    """The flags for a launch's size. Its counts are minimums, so an exact one needs no time."""
    # The program cannot end its warm-up early, so the default of a second would cost every launch.
    by_default = sizing.warmup_s == Sizing().warmup_s
    return {
        "num_runs": sizing.iterations or _LEAST_RUNS,
        "min_secs": 0 if sizing.iterations else sizing.duration_s,
        "max_secs": sizing.time_limit_s("timed"),
        "warmup_runs": 1,
        "warmup_min_secs": min(sizing.warmup_s, sizing.duration_s / 2)
        if by_default
        else sizing.warmup_s,
    }


def of_fresh_call(repeat: int) -> Flags:
    """The flags for a call without warm-up, so that a model with state gives its first outputs."""
    return {"warmup_runs": 0, "warmup_min_secs": 0, "num_runs": repeat, "min_secs": 0}


def of_delegate(delegate: Delegate, model_sha256: str) -> Flags:
    flags: Flags = {"num_threads": delegate.threads}
    # Without this flag XNNPACK takes what other delegates leave. If true, it competes with them.
    if not delegate.leaves_to_xnnpack:
        flags["use_xnnpack"] = delegate.kind == "xnnpack"
    match delegate.kind:
        case "xnnpack" if delegate.fp16:
            flags["xnnpack_force_fp16"] = True
        case "gpu":
            flags |= _gpu(delegate, model_sha256)
        case "nnapi":
            flags |= _nnapi(delegate, model_sha256)
        case "npu":
            flags |= {"use_npu": True, "dispatch_library_path": "."}
            flags["compiler_plugin_library_path"] = "."
            if delegate.kernel_cache:
                flags["compiler_cache_path"] = "kept"
        case "external" if delegate.plugin:
            flags["external_delegate_path"] = f"./{delegate.plugin.name}"
            if delegate.options:
                pairs = (f"{key}:{value}" for key, value in delegate.options.items())
                flags["external_delegate_options"] = ";".join(pairs)
    return flags


def heeded(delegate: Delegate, program: str) -> set[str]:
    """The keys that became flags. The log tells of any flag that the program did not know."""
    keys = {"threads", "flags", "launch_s", "warmup_s", *_KEYS.get(delegate.kind, ())}
    if delegate.kind not in ("cpu", "xnnpack") and (delegate.use_xnnpack or program == "classic"):
        keys.add("use_xnnpack")
    # A GPU has no mode for low power, and LiteRT 2's program always asks an NPU for its fastest.
    if (delegate.kind, delegate.preference) == ("gpu", "low-power"):
        keys.remove("preference")
    if (delegate.kind, delegate.preference) == ("npu", "fast"):
        keys.add("preference")
    return keys


def ignored(log: Log, users_flags: Collection[str]) -> list[str]:
    """The flags that the program should have taken, and did not."""
    users = programs.flag_names(users_flags)

    def matters(flag: str) -> bool:
        names = programs.flag_names([flag]) - users
        return not any(map(_NOT_MEANT_FOR[log.program].fullmatch, names))

    return list(filter(matters, log.ignored_flags))


def _gpu(delegate: Delegate, model_sha256: str) -> Flags:
    # Unlike the C API, both programs allow fp16 unless told otherwise.
    flags: Flags = {
        "use_gpu": True,
        "gpu_precision_loss_allowed": delegate.fp16,
        "gpu-precision": "fp16" if delegate.fp16 else "fp32",
    }
    if not delegate.fp16:
        flags["allow_fp16"] = False
    if delegate.backend != "auto":
        flags["gpu_backend"] = _GPU_BACKENDS[delegate.backend]
    if delegate.preference == "sustained":
        flags["gpu_inference_for_sustained_speed"] = True
    if delegate.kernel_cache:
        token = f"{model_sha256[:32]}-{flags['gpu-precision']}"
        flags |= {"delegate_serialize_dir": "kept", "delegate_serialize_token": token}
        flags |= {"gpu_serialization_dir": "kept", "gpu_model_cache_key": token}
    return flags


def _nnapi(delegate: Delegate, model_sha256: str) -> Flags:
    flags: Flags = {"use_nnapi": True, "disable_nnapi_cpu": True, "nnapi_allow_fp16": delegate.fp16}
    if delegate.accelerator:
        flags["nnapi_accelerator_name"] = delegate.accelerator
    if delegate.preference:
        flags["nnapi_execution_preference"] = _NNAPI_PREFERENCES[delegate.preference]
    if delegate.kernel_cache:
        token = f"{model_sha256[:32]}-{'fp16' if delegate.fp16 else 'fp32'}"
        flags |= {"delegate_serialize_dir": "kept", "delegate_serialize_token": token}
    return flags
