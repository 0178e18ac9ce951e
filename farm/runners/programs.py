"""What the adapters of other people's benchmark programs have in common."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from farm.models import reference
from farm.records.cases import Case
from farm.records.devices import Command, DeviceInfo
from farm.records.errors import UsageError
from farm.records.files import File
from farm.records.launches import Measurement
from farm.records.models import Workload
from farm.records.tensors import TensorSpec
from farm.runners import npu
from farm.runners.runtimes import binaries

# For programs that take a count of iterations and no time budget.
ITERATIONS = 20
WARMUPS = 3
_SCRIPT = "each-sample.sh"


@dataclass(frozen=True)
class Process:
    """One call of the program. Its flags are ours alone: users' text never gets into a script."""

    flags: Mapping[str, object]
    stdout: str = ""  # a file, for output that would overflow the log


def binary(case: Case, device: DeviceInfo, origin: str) -> File:
    """The program that the user gave. `origin` tells them where to get one."""
    kind, file = case.runner.kind, case.runner.path
    if file is None:
        raise UsageError(
            f"{case.model.path.name} is run by {kind}, which farm does not ship. {origin} "
            f"Then give it with --runner {kind}=PATH."
        )
    if device.platform and (built_for := binaries.misfit(file.path, device.platform)):
        raise UsageError(
            f"{file.name} is for the wrong architecture: it is built for {built_for}, and "
            f"{device.serial} is {device.platform}. {origin}"
        )
    return file


def refusal(case: Case, workload: Workload) -> Measurement | None:
    if workload.prelude:
        return Measurement(
            "unsupported",
            f"{case.runner.kind} makes one call, so it cannot run a step after others.",
        )
    return None


def users_flags(case: Case) -> tuple[str, ...]:
    """The flags that the suite gives. A variant's flag replaces the runner's of the same name."""
    own = flag_names(case.delegate.flags)
    kept = (flag for flag in case.runner.flags if not flag_names([flag]) & own)
    return (*case.delegate.flags, *kept)


def flag_names(flags: Iterable[str]) -> set[str]:
    return {flag.lstrip("-").partition("=")[0] for flag in flags if flag.startswith("-")}


def command(
    case: Case,
    device: DeviceInfo,
    timeout_s: float,
    flags: Mapping[str, object],
    files: Mapping[str, File],
    processes: Sequence[Process] = (),
    collect: Sequence[str] = (),
) -> Command:
    """The program with `flags`, or once for each of `processes` until one fails.

    These programs take one input sample each time. A suite's flag replaces one of `flags`, and
    yields to a process's own.
    """
    program = case.runner.kind
    assert case.runner.path
    reserved = {name for process in processes for name in process.flags}
    users = [flag for flag in users_flags(case) if not flag_names([flag]) & reserved]
    replaced = flag_names(users) | reserved
    arguments = (*_spelt({k: v for k, v in flags.items() if k not in replaced}), *users)
    staged = {file.name: file for file in case.delegate.libraries}
    staged |= {**files, program: case.runner.path}
    if processes:
        staged[_SCRIPT] = File.of(_SCRIPT, _script(program, processes, device).encode())
    return Command(
        argv=(f"./{_SCRIPT if processes else program}", *arguments),
        files=staged,
        timeout_s=timeout_s,
        collect=tuple(collect),
        env=npu.environment(case.delegate),
    )


def expected(case: Case, workload: Workload) -> list[list[TensorSpec]]:
    """For each sample, the desktop's names, types and shapes, which these programs leave out."""
    return reference.output_specs(replace(workload, model=case.source or workload.model))


def _script(program: str, processes: Sequence[Process], device: DeviceInfo) -> str:
    on_android = (device.platform or "").startswith("android")
    lines = [
        "#!/system/bin/sh" if on_android else "#!/bin/sh",
        # A download is not executable, and the user's own file is not ours to change.
        f"[ -x {program} ] || {{ cp {program} copy && chmod 755 copy && mv copy {program}; }}",
    ]
    for process in processes:
        redirection = f" > {process.stdout}" if process.stdout else ""
        lines.append(f'./{program} "$@" {shlex.join(_spelt(process.flags))}{redirection} || exit')
    return "\n".join([*lines, ""])


def _spelt(flags: Mapping[str, object]) -> list[str]:
    return [
        f"--{name}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in flags.items()
    ]
