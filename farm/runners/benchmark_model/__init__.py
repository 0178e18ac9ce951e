"""Google's benchmark_model: the classic program, and LiteRT 2's of the same name."""

from dataclasses import replace

from farm.models.description import describe
from farm.records.cases import Case
from farm.records.delegates import Delegation
from farm.records.descriptions import Signature
from farm.records.devices import Command, Completed, DeviceInfo
from farm.records.files import File
from farm.records.launches import LaunchKind, Measurement, Sizing
from farm.records.models import Workload
from farm.runners import Abilities, endings, programs
from farm.runners.benchmark_model import delegation, flags, log, tensors
from farm.runners.benchmark_model.log import Log

ABILITIES = Abilities({"tflite": ("cpu", "xnnpack")}, ("accuracy", "timed", "profiled"))

_ORIGIN = (
    "Build //tflite/tools/benchmark:benchmark_model in github.com/google-ai-edge/LiteRT, or take "
    "Google's build for Android from https://storage.googleapis.com/tensorflow-nightly-public/"
    "prod/tensorflow/release/lite/tools/nightly/latest/android_aarch64_benchmark_model."
)
_MODEL = "model.tflite"
_OUTPUT = "output-{}.bin"


def binary(case: Case, device: DeviceInfo) -> File:
    return programs.binary(case, device, _ORIGIN)


def command(
    case: Case, workload: Workload, kind: LaunchKind, sizing: Sizing, device: DeviceInfo
) -> Command | Measurement:
    if refusal := programs.refusal(case, workload):
        return refusal
    common: flags.Flags = {"graph": _MODEL}
    # Old builds lack the flag, and a model with one signature does without it.
    if len(describe(workload.model).signatures) > 1 or _signature(workload).subgraph:
        common["signature_to_run_for"] = workload.call.signature
    common |= flags.of_delegate(case.delegate, workload.model.sha256)
    files = {file.name: file for file in (case.delegate.plugin,) if file} | {_MODEL: workload.model}
    feeds = _feeds(case, workload, every_sample=kind == "accuracy")
    for _, inputs in feeds:
        files |= inputs
    if kind == "accuracy":
        fresh = flags.of_fresh_call(workload.call.repeat)
        processes = [
            programs.Process(fresh | fed | {"output_filepath": _OUTPUT.format(number)})
            for number, (fed, _) in enumerate(feeds)
        ]
        collect = (_OUTPUT.format("*"), *workload.collect)
        made = programs.command(
            case, device, sizing.time_limit_s(kind), common, files, processes, collect
        )
    else:
        common |= feeds[0][0] | flags.of_sizing(sizing)
        common |= flags.PROFILING if kind == "profiled" else {}
        made = programs.command(case, device, sizing.time_limit_s(kind), common, files)
    return replace(made, copies={file.name: file for file in workload.checkpoints})


def read(case: Case, workload: Workload, kind: LaunchKind, completed: Completed) -> Measurement:
    runs = log.runs(completed.log)
    run = next((run for run in runs if run.failure), runs[-1])
    ignored = flags.ignored(run, programs.users_flags(case))
    notes = (f"benchmark_model ignored {' '.join(ignored)}.",) if ignored else ()
    measurement = _failure(run, kind, completed)
    if measurement is None:
        measurement = replace(run.measurement, delegation=_delegation(case, workload, run, ignored))
        if kind == "accuracy":
            measurement = _with_outputs(measurement, case, workload, run, completed)
    return replace(measurement, log=endings.trimmed_log(completed), notes=notes, api=run.program)


def heeded(case: Case, measurement: Measurement) -> set[str]:
    return flags.heeded(case.delegate, measurement.api)


def _signature(workload: Workload) -> Signature:
    return describe(workload.model).signature(workload.call.signature)


def _unfed(case: Case, workload: Workload) -> str:
    """Why the program has to make up its own inputs, if it has to."""
    if own := programs.flag_names(programs.users_flags(case)) & tensors.INPUT_FLAGS:
        return f"The suite's --{min(own)} replaces farm's inputs, so there is no reference."
    return tensors.obstacle(workload.call.samples)


def _feeds(
    case: Case, workload: Workload, every_sample: bool
) -> list[tuple[flags.Flags, dict[str, File]]]:
    if _unfed(case, workload):
        return [({}, {})]
    samples = workload.call.samples if every_sample else workload.call.samples[:1]
    return [tensors.feed(_signature(workload), one, number) for number, one in enumerate(samples)]


def _failure(run: Log, kind: LaunchKind, completed: Completed) -> Measurement | None:
    """How the launch failed, if it did. The program prints timings even after a failure."""
    if ended := endings.abnormal(completed, run.stage):
        return replace(ended, message=f"{ended.message} {run.error}".strip())
    if run.failure:
        return run.failure
    if completed.exit_code:
        said = endings.logged_reason(completed.log) or run.text.strip().rpartition("\n")[2]
        message = f"benchmark_model exited with {completed.exit_code}. {said}".strip()
        return Measurement("unsupported" if run.stage else "not-run", message, run.stage)
    if kind == "timed" and not run.timings.timed.avg_us:
        message = "The runner exited with 0 and printed no timings. Is it benchmark_model?"
        return Measurement("not-run", message, run.stage)
    return None


def _delegation(case: Case, workload: Workload, run: Log, ignored: list[str]) -> Delegation:
    found = delegation.judge(run.delegates, case.delegate.kind, _signature(workload).subgraph)
    if "xnnpack_force_fp16" in programs.flag_names(ignored):
        return Delegation(found.delegate, False, reason="This benchmark_model cannot force fp16.")
    if found.took_any or found.reason:
        return found
    if run.program == "litert" and case.delegate.kind in ("cpu", "nnapi", "external"):
        return replace(found, reason="LiteRT 2's benchmark_model has no flag for it.")
    return replace(found, reason="The log shows nothing that it took.")


def _with_outputs(
    measurement: Measurement, case: Case, workload: Workload, run: Log, completed: Completed
) -> Measurement:
    if reason := _no_outputs(case, workload, run):
        return replace(measurement, no_outputs=reason)
    signature, desktop = _signature(workload), programs.expected(case, workload)
    outputs = []
    for number in range(len(workload.call.samples)):
        specs = desktop[number] if desktop else [port.spec for port in signature.outputs]
        if (content := completed.files.get(_OUTPUT.format(number))) is None:
            return replace(measurement, no_outputs="benchmark_model wrote no output file.")
        try:
            outputs.append(tensors.split(signature, specs, content))
        except (ValueError, KeyError) as error:
            reason = f"benchmark_model's output file cannot be split into tensors: {error}."
            return replace(measurement, no_outputs=reason)
    collected = {
        name: bytes(completed.files[name]) for name in workload.collect if name in completed.files
    }
    return replace(measurement, outputs=tuple(outputs), collected=collected)


def _no_outputs(case: Case, workload: Workload, run: Log) -> str:
    if run.program == "litert":
        return "LiteRT 2's benchmark_model takes no inputs and writes no outputs."
    needed = {*tensors.INPUT_FLAGS, "output_filepath"}
    if lacking := programs.flag_names(run.ignored_flags) & needed:
        return f"This benchmark_model has no --{max(lacking)}, so its outputs cannot be judged."
    return _unfed(case, workload)
