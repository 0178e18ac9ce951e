"""PyTorch Mobile's speed_benchmark_torch, for .ptl models."""

import re
from dataclasses import replace

from farm.models import pytorch
from farm.models.description import describe
from farm.records.cases import Case
from farm.records.delegates import Delegation
from farm.records.devices import Command, Completed, DeviceInfo
from farm.records.errors import ModelError
from farm.records.files import File
from farm.records.launches import LaunchKind, Measurement, Sizing
from farm.records.models import Workload
from farm.runners import Abilities, endings, programs
from farm.runners.runtimes import binaries
from farm.runners.speed_benchmark_torch import printed

ABILITIES = Abilities({"ptl": ("cpu",)})

_ORIGIN = (
    "Build it in github.com/pytorch/pytorch: ANDROID_ABI=arm64-v8a scripts/build_android.sh "
    "-DBUILD_BINARY=ON."
)
_MODEL = "model.ptl"
_OUTPUT = "output-{}.txt"
_NUMBER = r"(\d{1,15}(?:\.\d+)?(?:e\+0\d)?)"
_ITERATION = re.compile(rf'PyTorchObserver .*"unit": "us".*"value": "{_NUMBER}"')
_MEAN = re.compile(rf"Main run finished\. (Micro|Milli)seconds per iter: {_NUMBER}\. ")
# It catches nothing, so an error of the runtime's ends in an abort. Each C++ library has a wording.
_UNCAUGHT = re.compile(r"(?:what\(\): +|uncaught exception of type \S+ )(.*)")


def binary(case: Case, device: DeviceInfo) -> File:
    return programs.binary(case, device, _ORIGIN)


def command(
    case: Case, workload: Workload, kind: LaunchKind, sizing: Sizing, device: DeviceInfo
) -> Command | Measurement:
    if refusal := programs.refusal(case, workload):
        return refusal
    if case.delegate.kind not in ("cpu", "xnnpack", "gpu"):
        return Measurement("unsupported", "speed_benchmark_torch has only the CPU and Vulkan.")
    try:
        files = {_MODEL: pytorch.bundled(workload)}
    except ModelError as error:
        return Measurement("not-run", str(error))
    flags: dict[str, object] = {"model": _MODEL}
    if case.delegate.kind == "gpu":
        flags["vulkan"] = True
    if kind == "accuracy":
        # It prints the outputs of a call of their own, before any warm-up.
        once = {"print_output": True, "warmup": 0, "iter": 1}
        processes = [
            programs.Process({"use_bundled_input": number, **once}, _OUTPUT.format(number))
            for number in range(len(workload.call.samples))
        ]
        made = programs.command(
            case, device, sizing.time_limit_s(kind), flags, files, processes, [_OUTPUT.format("*")]
        )
    else:
        flags |= {"use_bundled_input": 0, "report_pep": True, "warmup": programs.WARMUPS}
        flags["iter"] = sizing.iterations or programs.ITERATIONS
        made = programs.command(case, device, sizing.time_limit_s(kind), flags, files)
    # There is no flag for threads. Builds for desktops heed this, and those for phones do not.
    return replace(made, env={"OMP_NUM_THREADS": str(case.delegate.threads)} | made.env)


def read(case: Case, workload: Workload, kind: LaunchKind, completed: Completed) -> Measurement:
    measurement = failure(completed)
    if measurement is None:
        is_timed = kind != "accuracy"
        measurement = (
            timings(completed.log) if is_timed else _with_outputs(case, workload, completed)
        )
        measurement = replace(measurement, delegation=_delegation(case, workload))
    return replace(measurement, log=endings.trimmed_log(completed), notes=_notes(case, workload))


def heeded(case: Case, measurement: Measurement) -> set[str]:
    """Only builds for desktops heed OMP_NUM_THREADS, and the program has no flag for threads."""
    assert case.runner.path
    for_android = binaries.misfit(case.runner.path.path, "linux-aarch64") == "Android"
    return {"flags"} if for_android else {"flags", "threads"}


def failure(completed: Completed) -> Measurement | None:
    log = completed.log
    if (uncaught := _UNCAUGHT.search(log)) and not completed.timed_out:
        return Measurement("unsupported", uncaught[1][:500].strip() or "The runtime refuses it.")
    if ended := endings.abnormal(completed, "invoke" if "Starting benchmark" in log else ""):
        return ended
    if completed.exit_code:
        said = " ".join(log.split())[-300:]
        return Measurement(
            "not-run", f"speed_benchmark_torch exited with {completed.exit_code}. {said}"
        )
    return None


def timings(log: str) -> Measurement:
    if not (mean := _MEAN.search(log)):
        message = "The runner exited with 0 and printed no timings. Is it speed_benchmark_torch?"
        return Measurement("not-run", message)
    # Whole microseconds, so a tiny model's iterations can read 0.
    times = tuple(round(float(us) * 1e3) for us in _ITERATION.findall(log))
    if times and all(times):
        return Measurement("ok", samples_ns=times)
    mean_ns = round(float(mean[2]) * (1e3 if mean[1] == "Micro" else 1e6))
    return Measurement("ok", samples_ns=(max(1, mean_ns),), mean_only=True)


def _with_outputs(case: Case, workload: Workload, completed: Completed) -> Measurement:
    if case.delegate.kind == "gpu":
        return Measurement("ok", no_outputs="On Vulkan, speed_benchmark_torch makes up its inputs.")
    if workload.call.repeat > 1:
        return Measurement("ok", no_outputs="speed_benchmark_torch prints only its first call.")
    desktop, outputs = programs.expected(case, workload), []
    for number in range(len(workload.call.samples)):
        names = [t.name for t in desktop[number]] if desktop else workload.call.output_names
        text = str(completed.files.get(_OUTPUT.format(number), b""), errors="replace")
        try:
            found = printed.tensors(text)
            if len(found) != len(names):
                raise ValueError(f"it printed {len(found)} tensors, and the model has {len(names)}")
        except ValueError as error:
            reason = f"The outputs of speed_benchmark_torch cannot be read: {error}."
            return Measurement("ok", no_outputs=reason)
        outputs.append(tuple(replace(t, name=name) for t, name in zip(found, names, strict=True)))
    return Measurement("ok", outputs=tuple(outputs))


def _delegation(case: Case, workload: Workload) -> Delegation:
    """XNNPACK and Vulkan are chosen by optimize_for_mobile, which leaves its own operators."""
    operators = describe(workload.model).signature(None).operators
    on_cpu = "xnnpack" if any(name.startswith("prepacked::") for name in operators) else "cpu"
    if case.delegate.kind == "gpu":  # an operator that Vulkan lacks is an error, not a fallback
        return Delegation("gpu", took_any=True, backend="vulkan")
    if case.delegate.kind in ("cpu", on_cpu):
        return Delegation(on_cpu, took_any=True)
    reason = "The file has no XNNPACK operators: pass the module through optimize_for_mobile."
    return Delegation("cpu", took_any=False, reason=reason)


def _notes(case: Case, workload: Workload) -> tuple[str, ...]:
    given = case.inputs.files or any(one.shape or one.files for one in case.inputs.tensors.values())
    if given or not describe(workload.model).signature(None).guessed:
        return ()
    tensors = (tensor for tensor in workload.call.samples[0] if tensor.data.shape)
    shapes = ", ".join(f"{tensor.name} {list(tensor.data.shape)}" for tensor in tensors)
    return (f"The file declares no shapes, so farm guessed {shapes}. Give the suite a `shape`.",)
