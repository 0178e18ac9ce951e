"""Our own runner, from runners/: it follows a plan file and writes a result file."""

from dataclasses import replace

from farm.records.cases import Case
from farm.records.devices import Command, Completed, DeviceInfo, shipped_runner
from farm.records.errors import UsageError
from farm.records.files import File
from farm.records.launches import LaunchKind, Measurement, Sizing
from farm.records.models import Workload
from farm.runners import Abilities, endings, npu, runtimes
from farm.runners.native import api_limits, delegation, plan
from farm.runners.native.result import Result

ABILITIES = Abilities(
    formats={"tflite": ("cpu", "xnnpack")},
    launches=("accuracy", "timed", "profiled"),
    runtimes=runtimes,
    explains=True,
    streams=True,
)

_PROGRAM, _PLAN, _RESULT, _OUTPUTS = "farm-runner", "farm-plan", "farm-result", "farm-outputs"
_EXIT_CANNOT_WRITE = 3
_BEFORE_THE_MODEL = ("", "plan", "runtime")
# The keys of a variant that each kind of delegate takes, through either API.
_KEYS = {
    "xnnpack": ("fp16",),
    "gpu": ("fp16", "backend", "kernel_cache", "use_xnnpack"),
    "nnapi": ("fp16", "accelerator", "preference", "kernel_cache", "use_xnnpack"),
    "npu": ("preference", "kernel_cache", "use_xnnpack"),
    "external": ("plugin", "options"),
}


def binary(case: Case, device: DeviceInfo) -> File:
    if case.runner.path:
        return case.runner.path
    if device.platform is None:
        raise UsageError(
            f"{device.serial}: there is no runner for its processor. Use an arm64 or x86_64 one."
        )
    return File.at(shipped_runner(device.platform))


def command(
    case: Case, workload: Workload, kind: LaunchKind, sizing: Sizing, device: DeviceInfo
) -> Command | Measurement:
    if case.runtime is None:
        return Measurement("not-run", "The farm's runner needs a runtime. Give one with --runtime.")
    text, files = plan.write(case.delegate, case.runtime, workload, kind, sizing)
    return Command(
        argv=(f"./{_PROGRAM}", _PLAN, _RESULT, _OUTPUTS),
        files={**files, _PROGRAM: binary(case, device), _PLAN: File.of(_PLAN, text.encode())},
        timeout_s=sizing.time_limit_s(kind),
        collect=(_RESULT, _OUTPUTS, *workload.collect) if kind == "accuracy" else (_RESULT,),
        copies={checkpoint.name: checkpoint for checkpoint in workload.checkpoints},
        env=npu.environment(case.delegate),
    )


def read(case: Case, workload: Workload, kind: LaunchKind, completed: Completed) -> Measurement:
    result = Result.parse(completed.files.get(_RESULT, b""))
    try:
        if failure := _failure(case, workload, result, completed):
            measurement = api_limits.explained(failure, case, workload, result)
        else:
            measurement = _success(case, workload, kind, result, completed)
    except (ValueError, LookupError, ArithmeticError) as error:
        measurement = Measurement("not-run", f"The runner's result cannot be read: {error}.")
    return replace(
        measurement,
        stage=result.stage,
        log=endings.trimmed_log(completed),
        runtime_version=result.text("version"),
        api=result.text("api"),
    )


def heeded(case: Case, measurement: Measurement) -> set[str]:
    delegate, classic = case.delegate, measurement.api == "classic"
    keys = {"threads", "launch_s", "warmup_s", *_KEYS.get(delegate.kind, ())}
    if delegate.kind == "gpu" and classic and delegate.preference != "low-power":
        keys.add("preference")
    if delegate.kind == "external" and (classic or not delegate.use_xnnpack):
        keys.add("use_xnnpack")
    if delegate.kind == "npu" and all("." in key for key in delegate.options):
        keys.add("options")
    return keys


def _failure(
    case: Case, workload: Workload, result: Result, completed: Completed
) -> Measurement | None:
    if ending := endings.abnormal(completed, result.stage):
        if ending.status == "crashed" and result.stage in _BEFORE_THE_MODEL:
            message = f"The runtime could not be loaded. {ending.message}"
            return replace(ending, status="not-run", message=message)
        return ending
    for cause, said in result.all("failed"):
        if cause == "refused":
            reason = endings.logged_reason(completed.log)
            message = f"{said[:1].upper()}{said[1:]}" + (f": {reason}" if reason else ".")
            return Measurement("unsupported", message + _advice(case, workload, completed.log))
        subject = "The runtime cannot be used" if cause == "no-runtime" else "The runner failed"
        return Measurement("not-run", f"{subject}: {said}.")
    if completed.exit_code == 0 and result.complete:
        return None
    if completed.exit_code not in (0, _EXIT_CANNOT_WRITE) and result.stage not in _BEFORE_THE_MODEL:
        message = f"The runtime exited with code {completed.exit_code} at stage '{result.stage}'."
        return Measurement("crashed", message)
    said = endings.logged_reason(completed.log) or completed.log.strip()[-300:]
    message = f"The runner's result is missing or cut off (exit code {completed.exit_code}). {said}"
    return Measurement("not-run", message.strip())


def _advice(case: Case, workload: Workload, log: str) -> str:
    if "Select TensorFlow op" in log and case.runtime and not case.runtime.flex:
        # The runtime names only the first that it met, which may be a prelude's.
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


def _success(
    case: Case, workload: Workload, kind: LaunchKind, result: Result, completed: Completed
) -> Measurement:
    measured = Measurement(
        "ok",
        load_ns=result.numbers("load")[0],
        first_ns=result.numbers("first")[0],
        peak_memory_bytes=next(iter(result.numbers("peak-memory")), None),
        cpus=result.cpus(),
    )
    ran = delegation.read(case.delegate, workload, result, completed.log)
    if kind == "timed":
        if not (samples := result.numbers("samples")):
            raise ValueError("it has no times")
        # The accuracy launch has the details. Here it matters only if a driver gave up since.
        fallback = None if ran.took_any else ran
        warmup = result.numbers("warmup")
        measured = replace(measured, notes=_thinned(result, len(samples)))
        return replace(measured, warmup_ns=warmup, samples_ns=samples, delegation=fallback)
    notes = (
        *api_limits.notes(case, workload, result),
        *delegation.surprises(case.delegate, ran, result),
    )
    measured = replace(measured, delegation=ran, notes=notes)
    if kind == "profiled":
        return replace(measured, profile=delegation.profile(case.delegate, result))
    collected = {
        name: content
        for name, content in completed.files.items()
        if name not in (_RESULT, _OUTPUTS)
    }
    if unreadable := result.unreadable_output():
        return replace(measured, no_outputs=unreadable, collected=collected)
    outputs = result.outputs(workload.call, completed.files.get(_OUTPUTS, b""))
    return replace(measured, outputs=outputs, collected=collected)


def _thinned(result: Result, recorded: int) -> tuple[str, ...]:
    if recorded >= max(result.numbers("inferences"), default=0):
        return ()
    return (
        f"A launch records about {plan.MAX_RECORDED:,} inferences at most. This one ran its full "
        "length, and its times are an even sample of all its inferences.",
    )
