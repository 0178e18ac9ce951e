"""Our own runner, from runners/: it follows a plan file and writes a result file."""

from dataclasses import replace
from fnmatch import fnmatchcase

from farm.models import formats
from farm.records.cases import Case
from farm.records.devices import Command, Completed, DeviceInfo, shipped_runner
from farm.records.errors import UsageError
from farm.records.files import File
from farm.records.launches import TIMED_KINDS, LaunchKind, Measurement, Sizing
from farm.records.models import Workload
from farm.runners import Abilities, endings
from farm.runners.native import engines, memory, plan, timing
from farm.runners.native.engines import FinishedLaunch
from farm.runners.native.result import ResultFile

ABILITIES = Abilities(
    formats=engines.default_delegates(),
    launches=("accuracy", "timed", "profiled", "sustained"),
    runtimes=engines,
    explains=True,
    streams=True,
)

_PROGRAM, _PLAN, _RESULT, _OUTPUTS = "farm-runner", "farm-plan", "farm-result", "farm-outputs"
_EXIT_CANNOT_WRITE = 3
_BEFORE_THE_MODEL = ("", "plan", "runtime")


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
    setup = _engine(case).set_up(case, workload, kind)
    if isinstance(setup, Measurement):
        return setup
    text, inputs = plan.write(
        setup.settings, setup.workload or workload, kind, sizing, case.key.usage
    )
    files = setup.files | inputs
    outputs = (_OUTPUTS, *workload.collect) if kind == "accuracy" else ()
    return Command(
        argv=(f"./{_PROGRAM}", _PLAN, _RESULT, _OUTPUTS),
        files={**files, _PROGRAM: binary(case, device), _PLAN: File.of(_PLAN, text.encode())},
        timeout_s=sizing.time_limit_s(kind, case.key.usage),
        collect=(_RESULT, *outputs, *setup.collect),
        copies={checkpoint.name: checkpoint for checkpoint in workload.checkpoints},
        env=setup.env,
        monitored=kind == "sustained",
    )


def read(case: Case, workload: Workload, kind: LaunchKind, completed: Completed) -> Measurement:
    result = ResultFile.parse(completed.files.get(_RESULT, b""))
    launch = FinishedLaunch(case, workload, result, completed)
    try:
        if failure := _failure(result, completed):
            measurement = memory.explained(_engine(case).explained(failure, launch), launch)
        else:
            measurement = _success(launch, kind)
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
    return {"launch_s", "warmup_s", *_engine(case).heeded(case.delegate, measurement.api)}


def _engine(case: Case) -> engines.Engine:
    return engines.of(formats.of(case.model.path).name)


def _failure(result: ResultFile, completed: Completed) -> Measurement | None:
    if ending := endings.abnormal(completed, result.stage):
        if ending.status == "crashed" and result.stage in _BEFORE_THE_MODEL:
            message = f"The runtime could not be loaded. {ending.message}"
            return replace(ending, status="not-run", message=message)
        return ending
    for cause, said in result.all("failed"):
        if cause == "refused":
            return Measurement("unsupported", f"{said[:1].upper()}{said[1:]}.")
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


def _success(launch: FinishedLaunch, kind: LaunchKind) -> Measurement:
    engine, workload, result = _engine(launch.case), launch.workload, launch.result
    files = launch.completed.files
    measured = Measurement(
        "ok",
        load_ns=result.numbers("load")[0],
        first_ns=result.numbers("first")[0],
        peak_memory_bytes=next(iter(result.numbers("peak-memory")), None),
        cpus=result.cpus(),
    )
    ran = engine.ran(launch)
    if kind in TIMED_KINDS:
        # The accuracy launch has the details. Here it matters only if a driver gave up since.
        measured = replace(measured, delegation=None if ran.took_any else ran)
        return engine.timed(timing.read(measured, result, kind, launch.case.key.usage), launch)
    measured = replace(measured, delegation=ran, notes=engine.notes(launch, ran))
    if kind == "profiled":
        return replace(measured, profile=engine.profile(launch))
    collected = {
        name: bytes(content)
        for name, content in files.items()
        if any(fnmatchcase(name, pattern) for pattern in workload.collect)
    }
    if unreadable := result.unreadable_output():
        return replace(measured, no_outputs=unreadable, collected=collected)
    outputs = result.outputs(workload.call, files.get(_OUTPUTS, b""))
    return replace(measured, outputs=engine.completed_outputs(launch, outputs), collected=collected)
