"""ExecuTorch's executor_runner, for .pte models."""

import re
from dataclasses import replace

import numpy as np

from farm.models.pytorch import pte
from farm.records.cases import Case
from farm.records.delegates import Delegation
from farm.records.devices import Command, Completed, DeviceInfo
from farm.records.files import Content, File
from farm.records.launches import LaunchKind, Measurement, Sizing
from farm.records.models import Workload
from farm.records.tensors import Sample, Tensor, TensorSpec
from farm.runners import Abilities, endings, programs

ABILITIES = Abilities({"pte": ("cpu",)})

_ORIGIN = (
    "Build the CMake target executor_runner in github.com/pytorch/executorch, with "
    "-DEXECUTORCH_ENABLE_LOGGING=ON and your model's backends."
)
_MODEL = "model.pte"
_KINDS = {"xnnpack": "xnnpack", "vulkan": "gpu", "mps": "gpu", "metal": "gpu", "cuda": "gpu"}
_MILLISECONDS = r"(\d{1,12}(?:\.\d+)?) ms"
_ITERATION = re.compile(rf"Iteration (\d{{1,9}}) of (\d{{1,9}}): {_MILLISECONDS}")
_TOTAL = re.compile(rf"executed successfully ([1-9]\d{{0,8}}) time\(s\) in {_MILLISECONDS}")
_LOADED = re.compile(rf"Model loaded in {_MILLISECONDS}")
_COMPLAINT = re.compile(
    r"^(?:[EF] \S+ executorch:\S+\] |ERROR: )(?:.*?assert failed \(.*?\): )?(.*)"
)
_LOGCAT_TAG = "ExecuTorch"
_LOGCAT_LINE = re.compile(rf" ([DIEF]) {_LOGCAT_TAG}: (.*)")
# It aborts on every error that the runtime returns, which are refusals and no crashes.
_REFUSED = re.compile(r"assert failed .*(failed with status|Could not prepare inputs)")


def binary(case: Case, device: DeviceInfo) -> File:
    return programs.binary(case, device, _ORIGIN)


def command(
    case: Case, workload: Workload, kind: LaunchKind, sizing: Sizing, device: DeviceInfo
) -> Command | Measurement:
    method = pte.method(workload.model, workload.call.signature)
    if refusal := programs.refusal(case, workload) or _unfit(method, workload):
        return refusal
    flags: dict[str, object] = {"model_path": _MODEL, "cpu_threads": case.delegate.threads}
    if method.signature.subgraph:  # releases before 1.3 lack the flag, and run the first method
        flags["method_name"] = method.signature.key
    samples = workload.call.samples if kind == "accuracy" else workload.call.samples[:1]
    inputs = [_inputs(method, sample, number) for number, sample in enumerate(samples)]
    files = {name: file for one in inputs for name, file in one.items()} | {_MODEL: workload.model}
    if kind != "accuracy":
        executions = programs.WARMUPS + (sizing.iterations or programs.ITERATIONS)
        flags |= {"inputs": ",".join(inputs[0]), "num_executions": executions}
        made = programs.command(case, device, sizing.time_limit_s(kind), flags, files)
        return _with_logcat(made, device)
    repeat = {"num_executions": workload.call.repeat}
    processes = [
        programs.Process({"inputs": ",".join(one), "output_file": f"output-{number}", **repeat})
        for number, one in enumerate(inputs)
    ]
    made = programs.command(
        case, device, sizing.time_limit_s(kind), flags, files, processes, ["output-*.bin"]
    )
    return _with_logcat(made, device)


def _with_logcat(command: Command, device: DeviceInfo) -> Command:
    on_android = (device.platform or "").startswith("android")
    return replace(command, logcat_tag=_LOGCAT_TAG) if on_android else command


def whole_log(completed: Completed) -> str:
    """The program's output, then what an Android build sent to logcat, in the same form."""
    logged = _LOGCAT_LINE.findall(completed.logcat)
    return completed.log + "".join(
        f"\n{level} - executorch:logcat] {text}" for level, text in logged
    )


def read(case: Case, workload: Workload, kind: LaunchKind, completed: Completed) -> Measurement:
    measurement = failure(completed)
    if measurement is None:
        method = pte.method(workload.model, workload.call.signature)
        measurement = (
            _with_outputs(case, workload, method, completed)
            if kind == "accuracy"
            else timings(whole_log(completed))
        )
        measurement = replace(measurement, delegation=_delegation(case, method))
    return replace(measurement, log=endings.trimmed_log(completed))


def heeded(case: Case, measurement: Measurement) -> set[str]:
    return {"threads", "flags"}


def _unfit(method: pte.Method, workload: Workload) -> Measurement | None:
    for sample in workload.call.samples:
        for port, tensor in zip(method.signature.inputs, sample, strict=True):
            if tensor.data.shape != port.spec.shape:
                return Measurement(
                    "unsupported",
                    f"executor_runner feeds a dynamic input only at its largest shape, which for "
                    f"{port.name!r} is {list(port.spec.shape)}. Give it that shape.",
                )
    return None


def _inputs(method: pte.Method, sample: Sample, number: int) -> dict[str, File]:
    """One file for each argument, in order. That of a None is read and ignored."""
    contents = [b""] * method.input_count
    for port, tensor in zip(method.signature.inputs, sample, strict=True):
        contents[port.position] = tensor.data.transpose(method.axis_orders.get(port.name)).tobytes()
    names = (f"input-{number}-{position}.bin" for position in range(method.input_count))
    return {name: File.of(name, content) for name, content in zip(names, contents, strict=True)}


def failure(completed: Completed) -> Measurement | None:
    log = whole_log(completed)
    stage = "invoke" if _LOADED.search(log) else "load" if "executorch:" in log else ""
    complaints = (match[1] for line in log.splitlines() if (match := _COMPLAINT.match(line)))
    said = " ".join(f"{text[:200].rstrip('. ')}." for text in list(dict.fromkeys(complaints))[:4])
    if _REFUSED.search(log) and not completed.timed_out:
        return Measurement("unsupported", said or "The runtime refuses the model.", stage)
    if ended := endings.abnormal(completed, stage):
        return replace(ended, message=f"{ended.message} {said}".strip())
    if completed.exit_code:
        message = f"executor_runner exited with {completed.exit_code}. {said or log.strip()[-300:]}"
        if "unknown command line flag" in log:
            message += " Check the suite's flags; farm's own need ExecuTorch 1.0 or later."
        return Measurement("not-run", message.strip(), stage)
    return None


def timings(log: str) -> Measurement:
    loaded = _LOADED.search(log)
    found = Measurement("ok", load_ns=_nanoseconds(loaded[1]) if loaded else None)
    iterations = _ITERATION.findall(log)
    if iterations and len(iterations) == int(iterations[-1][1]):
        times = tuple(_nanoseconds(milliseconds) for _, _, milliseconds in iterations)
        warmups = min(programs.WARMUPS, len(times) - 1)
        return replace(
            found, first_ns=times[0], warmup_ns=times[:warmups], samples_ns=times[warmups:]
        )
    if total := _TOTAL.search(log):
        mean_ns = max(1, _nanoseconds(total[2]) // int(total[1]))
        note = "This executor_runner logs only a total, so the mean includes the warm-up."
        return replace(found, samples_ns=(mean_ns,), mean_only=True, notes=(note,))
    message = "executor_runner logged no timings, in its output or in logcat."
    return Measurement("not-run", f"{message} {_ORIGIN}")


def _nanoseconds(milliseconds: str) -> int:
    return max(1, round(float(milliseconds) * 1e6))


def _with_outputs(
    case: Case, workload: Workload, method: pte.Method, completed: Completed
) -> Measurement:
    ports, desktop = method.signature.outputs, programs.expected(case, workload)
    outputs = []
    for number in range(len(workload.call.samples)):
        specs = desktop[number] if desktop else [port.spec for port in ports]
        try:
            contents = [completed.files[f"output-{number}-{port.position}.bin"] for port in ports]
            pairs = zip(specs, contents, strict=True)
            outputs.append(tuple(_output(method, spec, content) for spec, content in pairs))
        except KeyError as missing:
            return Measurement("ok", no_outputs=f"executor_runner did not write {missing}.")
        except (ValueError, TypeError) as error:
            reason = f"An output file of executor_runner does not fit its tensor: {error}."
            return Measurement("ok", no_outputs=reason)
    return Measurement("ok", outputs=tuple(outputs))


def _output(method: pte.Method, spec: TensorSpec, content: Content) -> Tensor:
    order = method.axis_orders.get(spec.name) or range(len(spec.shape))
    in_memory = np.frombuffer(content, spec.dtype).reshape([spec.shape[axis] for axis in order])
    return Tensor(spec.name, np.asarray(in_memory.transpose(np.argsort(order).tolist()), order="C"))


def _delegation(case: Case, method: pte.Method) -> Delegation:
    """Delegates are chosen on export, and the runtime refuses a file whose backends it lacks."""
    kinds = [_kind(backend) for backend in method.backends]
    asked = case.delegate.kind
    ran = asked if asked in kinds else next((k for k in kinds if k != "xnnpack"), None)
    ran = ran or ("xnnpack" if kinds else "cpu")
    # So `cpu` stands for the file as it is, as long as that stays on the CPU.
    took_any = ran == asked or (asked, ran) == ("cpu", "xnnpack")
    lowered = ", ".join(dict.fromkeys(method.backends))
    return Delegation(
        ran,
        took_any,
        partitions=kinds.count(ran) or None,
        cpu_operators=tuple(dict.fromkeys(method.kernels)) if kinds else (),
        backend=lowered,
        reason="" if took_any else f"The file was lowered to {lowered or 'no backend'} on export.",
    )


def _kind(backend: str) -> str:
    return next((kind for name, kind in _KINDS.items() if backend.lower().startswith(name)), "npu")
