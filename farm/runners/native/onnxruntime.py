"""The runner's engine for ONNX models: ONNX Runtime, whose delegates are execution providers."""

import json
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from statistics import median
from typing import Any

from farm.models.description import describe
from farm.models.onnx import extra, packages
from farm.records.cases import Case
from farm.records.delegates import Delegate, Delegation
from farm.records.errors import nearest
from farm.records.launches import LaunchKind, Measurement, OperatorTime
from farm.records.models import Workload
from farm.records.tensors import Sample
from farm.runners import endings, npu
from farm.runners.native.engines import EngineSetup, FinishedLaunch, Line
from farm.runners.runtimes import binaries, onnxruntime

# XNNPACK is only in Microsoft's builds for phones, and there it replaces few of the CPU's kernels.
DELEGATES = ("cpu",)
RUNTIMES = onnxruntime.FAMILY
runtime = onnxruntime.find

_PROFILE = "farm-profile*.json"
_CPU_PROVIDER = "CPUExecutionProvider"
_CPU_DEVICE = "0"  # OrtHardwareDeviceType_CPU
_PROVIDERS = {"xnnpack": "XNNPACK", "gpu": "WebGPU", "nnapi": "NNAPI", "npu": "QNN"}
_WHERE_TO_GET = {
    "xnnpack": "Microsoft's builds for Android have it, and those for desktops do not.",
    "nnapi": "Microsoft's builds for Android have it.",
    "gpu": "Put libonnxruntime_providers_webgpu.so beside the runtime, or use a build that has it.",
    "npu": "Use the AAR onnxruntime-android-qnn, with Qualcomm's libQnn libraries beside it.",
}
# These run each node as a kernel of its own, so the runtime's parts are not partitions.
_WITHOUT_PARTITIONS = ("xnnpack", "gpu")
_ROUTINE_WARNING = re.compile(
    r"WARNING: (Some nodes were not assigned|Rerunning with verbose|ORT_WEBGPU_EP_ALLOW).*"
)
# The runtime has no status codes for these two refusals.
_NOT_IN_BUILD = re.compile(r"not supported in this build|Unknown provider name")
_TOO_NEW = re.compile(r"Opset (\d+) is under development|Unsupported model IR version: (\d+)")
_OPTIMIZATION_KEY, _OPERATORS_KEY = "graph_optimization_level", "custom_ops_library"
_OPTIMIZATION_LEVELS = {"disabled": 0, "basic": 1, "extended": 2, "all": 99}
_NNAPI_FLAGS = {"use_fp16": 1, "use_nchw": 2, "cpu_disabled": 4, "cpu_only": 8}
_PREFERENCES = {
    "gpu": ("powerPreference", {"fast": "high-performance", "low-power": "low-power"}),
    "npu": (
        "htp_performance_mode",
        {"fast": "burst", "sustained": "sustained_high_performance", "low-power": "power_saver"},
    ),
}


@dataclass(frozen=True)
class _AssignedNode:
    part: int
    provider: str
    type: str


def set_up(case: Case, workload: Workload, kind: LaunchKind) -> EngineSetup | Measurement:
    delegate, runtime = case.delegate, case.runtime
    assert runtime
    if delegate.fp16 and delegate.kind not in ("nnapi", "npu"):
        message = f"ONNX Runtime has no fp16 switch for {delegate.kind}: it computes in the "
        return Measurement("unsupported", f"{message}model's own types. Convert the model to fp16.")
    try:
        options = _options(delegate, packages.kind_of(workload.model) == "ort")
    except ValueError as error:
        return Measurement("unsupported", f"variants.{delegate.name}.options: {error}")
    parts = packages.parts(workload.model)
    plugin = delegate.plugin or (runtime.gpu if delegate.kind == "gpu" else None)
    if delegate.plugin and not binaries.exports(delegate.plugin.path, "CreateEpFactories"):
        message = f"{delegate.plugin.name} is not a plug-in provider for ONNX Runtime"
        return Measurement("unsupported", f"{message}: it has no function CreateEpFactories.")
    settings = {
        "runtime": runtime.library.name,
        "api": "onnxruntime",
        "model": next(iter(parts)),
        "delegate": delegate.kind,
        "threads": delegate.threads,
        "backend": _PROVIDERS.get(delegate.kind),
        "plugin": plugin and plugin.name,
        "accelerator": delegate.plugin and delegate.accelerator,
    }
    lines: list[Line] = [(key, str(value)) for key, value in settings.items() if value]
    lines += [("option", key, value) for key, value in options.items()]
    libraries = (*runtime.extras, runtime.library, *delegate.libraries, plugin)
    # As with LiteRT, a software Vulkan driver may stand in for a GPU. The result says so.
    env = {**extra.NO_TELEMETRY, "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1"}
    env |= npu.environment(delegate)
    files = {file.name: file for file in libraries if file} | parts
    return EngineSetup(lines, files, env, (_PROFILE,))


def heeded(delegate: Delegate, api: str) -> set[str]:
    keys = {"threads", "options", "fp16"}
    if delegate.preference in _PREFERENCES.get(delegate.kind, ("", {}))[1]:
        keys.add("preference")
    return keys | {"plugin", "accelerator"} if delegate.plugin else keys


def _options(delegate: Delegate, is_ort_file: bool) -> dict[str, str]:
    """The variant's options by the scopes of onnxruntime_session.c. Raises ValueError."""
    given = dict(delegate.options)
    level = given.pop(_OPTIMIZATION_KEY, "all").lower()
    if level not in _OPTIMIZATION_LEVELS:
        raise ValueError(f"unknown level {level!r}. {nearest(level, _OPTIMIZATION_LEVELS)}")
    found = {"optimization": str(_OPTIMIZATION_LEVELS[level])}
    if library := given.pop(_OPERATORS_KEY, None):
        if library not in (file.name for file in delegate.libraries):
            raise ValueError(f"{library} is not among the variant's `libraries`. Add it there.")
        found["operators/library"] = library
    session = {"session.record_ep_graph_assignment_info": "1"}
    if is_ort_file:
        session["session.load_model_format"] = "ORT"
    if delegate.kind == "xnnpack":  # its own threads would compete with the session's
        session["session.intra_op.allow_spinning"] = "0"
    session |= {key: value for key, value in given.items() if "." in key}
    found |= {f"session/{key}": value for key, value in session.items()}
    own = {key: value for key, value in given.items() if "." not in key}
    if delegate.kind == "nnapi":
        return found | {"nnapi-flags": str(_nnapi_flags(delegate, own))}
    if delegate.kind == "cpu" and own:
        raise ValueError(
            f"the CPU provider has no option {min(own)!r}. It takes {_OPTIMIZATION_KEY}, "
            f"{_OPERATORS_KEY} and the session's entries, such as session.disable_prepacking."
        )
    own = _provider_defaults(delegate, own) | own
    return found | {f"provider/{key}": value for key, value in own.items()}


def _provider_defaults(delegate: Delegate, given: dict[str, str]) -> dict[str, str]:
    defaults = {}
    if delegate.kind == "xnnpack":
        defaults["intra_op_num_threads"] = str(delegate.threads)
    if delegate.kind == "npu" and "backend_type" not in given:
        defaults["backend_path"] = "libQnnHtp.so"
    if delegate.kind in _PREFERENCES:
        key, values = _PREFERENCES[delegate.kind]
        if value := values.get(delegate.preference or "fast"):
            defaults[key] = value
    return defaults


def _nnapi_flags(delegate: Delegate, given: dict[str, str]) -> int:
    """NNAPI's own CPU code is off unless asked for, since it would pass for an accelerator."""
    flags = {"use_fp16": delegate.fp16, "cpu_disabled": "cpu_only" not in given}
    for key, value in given.items():
        if key not in _NNAPI_FLAGS or value.lower() not in ("0", "1", "true", "false"):
            known = ", ".join(_NNAPI_FLAGS)
            raise ValueError(f"NNAPI takes {known}, each 0 or 1, and not {key} = {value}.")
        flags[key] = value.lower() in ("1", "true")
    if flags["use_fp16"] != delegate.fp16:
        raise ValueError("write `fp16 = true` in the variant, so that the tolerance follows it.")
    return sum(_NNAPI_FLAGS[key] for key, is_set in flags.items() if is_set)


def explained(failure: Measurement, launch: FinishedLaunch) -> Measurement:
    refusals = [said for cause, said in launch.result.all("failed") if cause == "refused"]
    if failure.status != "unsupported" or not refusals:
        return failure
    kind, said = launch.case.delegate.kind, extra.plain_words(refusals[0])
    message = f"{said[:1].upper()}{said[1:]}."
    lacks = launch.result.text("lacks")
    if lacks == "provider" or (_NOT_IN_BUILD.search(said) and kind in _WHERE_TO_GET):
        message += f" {_WHERE_TO_GET[kind]}"
    elif lacks == "device" and kind == "gpu":
        message += " Without a GPU, set VK_ICD_FILENAMES to a software Vulkan driver."
    elif newer := _TOO_NEW.search(said):
        what = f"opset {newer[1]}" if newer[1] else f"IR version {newer[2]}"
        message = (
            f"The model has {what}, which is newer than ONNX Runtime "
            f"{launch.result.text('version')} supports. Export it for that release, or use a "
            "newer runtime."
        )
    return replace(failure, message=message)


def ran(launch: FinishedLaunch) -> Delegation:
    kind = launch.case.delegate.kind
    nodes = [_AssignedNode(int(part), *rest) for part, *rest in launch.result.all("assigned")]
    is_counted = bool(nodes)
    if kind == "cpu":
        return Delegation("cpu", True, total=len(nodes) or None)
    if not is_counted:
        # A runtime before 1.24. Its profile shows a compiled partition as one node.
        nodes = [
            _AssignedNode(index, provider, name) for index, name, provider in _node_times(launch)
        ]
    taken = [node for node in nodes if node.provider != _CPU_PROVIDER]
    left = tuple(node.type for node in nodes if node.provider == _CPU_PROVIDER)
    if not taken:
        log = _ROUTINE_WARNING.sub("", launch.completed.log)
        reason = f"The provider supports none of the model's nodes. {endings.logged_reason(log)}"
        return Delegation("cpu", False, 0, len(nodes), 0, left, reason=reason.strip())
    return Delegation(
        delegate=kind if len(taken) >= len(left) or not is_counted else "cpu",
        took_any=True,
        delegated=len(taken) if is_counted else None,
        total=len(nodes) if is_counted else None,
        partitions=None if kind in _WITHOUT_PARTITIONS else len({node.part for node in taken}),
        cpu_operators=left,
        backend=_PROVIDERS.get(kind) or taken[0].provider.removesuffix("ExecutionProvider"),
        driver=_device(launch),
    )


def _device(launch: FinishedLaunch) -> str:
    """The hardware that a plug-in provider was given, unless that is only the CPU."""
    for kind, vendor, *pairs in launch.result.all("provider-device"):
        details = (f"{key} {value}" for key, value in zip(pairs[::2], pairs[1::2], strict=True))
        return "" if kind == _CPU_DEVICE else ", ".join(filter(None, (vendor, *details)))
    return ""


def notes(launch: FinishedLaunch, ran: Delegation) -> tuple[str, ...]:
    kinds = [kind for kind, *_ in launch.result.all("provider-device")]
    if ran.backend.lower() != "webgpu" or _CPU_DEVICE not in kinds:
        return ()
    return (
        "ONNX Runtime found no GPU, so WebGPU may have run on a software driver, whose times say "
        "nothing about a GPU.",
    )


def timed(measured: Measurement, launch: FinishedLaunch) -> Measurement:
    return measured


def completed_outputs(launch: FinishedLaunch, outputs: tuple[Sample, ...]) -> tuple[Sample, ...]:
    """An ONNX tensor has no scale of its own. That is in the node that quantises it."""
    specs = {p.name: p.spec for p in describe(launch.workload.model).signatures[0].outputs}
    return tuple(
        tuple(
            replace(one, scale=specs[one.name].scale, zero_point=specs[one.name].zero_point)
            for one in sample
        )
        for sample in outputs
    )


def profile(launch: FinishedLaunch) -> tuple[OperatorTime, ...]:
    return tuple(
        OperatorTime(index, name, 1e3 * time_us, provider != _CPU_PROVIDER)
        for (index, name, provider), time_us in _node_times(launch).items()
    )


def _node_times(launch: FinishedLaunch) -> dict[tuple[int, str, str], float]:
    """The median microseconds of each node of the optimised main graph: index, type, provider."""
    files = launch.completed.files
    events = [
        event
        for name in files
        if fnmatch(name, _PROFILE)
        for event in json.loads(bytes(files[name]))
    ]
    starts = sorted(event["ts"] for event in events if event["name"] == "model_run")
    by_inference: dict[int, Counter[Any]] = defaultdict(Counter)
    end_us = 0
    nodes = (e for e in events if e["cat"] == "Node" and e["name"].endswith("_kernel_time"))
    for event in sorted(nodes, key=lambda event: (event["ts"], -event["dur"])):
        if event["ts"] >= end_us:  # or else it is part of a branch's or a loop's own time
            end_us, about = event["ts"] + event["dur"], event["args"]
            node = (int(about.get("node_index", 0)), about["op_name"], about["provider"])
            by_inference[bisect_right(starts, event["ts"])][node] += event["dur"]
    inferences = list(by_inference.values())
    steady = inferences[1:] or inferences
    return {node: median(one[node] for one in steady) for node in (steady[0] if steady else ())}
