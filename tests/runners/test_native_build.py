"""The shipped binaries, and the same source under an ordinary compiler and its sanitizers."""

import os
import random
import subprocess
from dataclasses import replace
from typing import get_args

import pytest

import hatch_build
from farm.records.devices import DeviceInfo, Platform
from farm.records.errors import UsageError
from farm.records.files import File
from farm.runners import native
from tests import builders, libraries, plugin
from tests.runners.launching import QUICK, case_of, execute, workload_of
from tests.support import require, unavailable

ARM64, X86_64 = b"\xb7\0", b"\x3e\0"
SANITIZED_EXIT = 99
SANITIZER_ENV = {
    "ASAN_OPTIONS": f"exitcode={SANITIZED_EXIT}:allocator_may_return_null=1",
    "UBSAN_OPTIONS": f"exitcode={SANITIZED_EXIT}",
}


def shipped(platform):
    case = case_of(workload_of(builders.chain("ADD")), None)
    return native.binary(case, DeviceInfo("id", "serial", platform)).path.read_bytes()


@pytest.mark.parametrize("platform", get_args(Platform))
def test_there_is_a_binary_for_each_platform(platform):
    content = shipped(platform)
    if platform == "macos-arm64":
        assert content[:8] == b"\xcf\xfa\xed\xfe\x0c\0\0\1"
    else:
        assert (content[:4], content[18:20]) == (b"\x7fELF", X86_64 if "x86" in platform else ARM64)
        assert (b"/system/bin/linker64" in content) == platform.startswith("android")


def test_a_processor_without_a_runner_is_refused():
    with pytest.raises(UsageError, match="no runner for its processor"):
        shipped(None)


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    probe = [require("cc", "gcc"), "-fsanitize=address,undefined", "-xc", "-", "-o", os.devnull]
    if subprocess.run(probe, input=b"#include <stdio.h>\nint main(void) {}").returncode:
        unavailable("cc cannot build with the sanitizers: install gcc and libc6-dev")
    program = tmp_path_factory.mktemp("sanitized") / "farm-runner"
    warnings = ("-std=c11", "-Wall", "-Wextra", "-Wshadow", "-Werror")
    sanitizers = ("-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
    sources = hatch_build.portable_sources()
    subprocess.run(["cc", *warnings, *sanitizers, *sources, "-ldl", "-o", program], check=True)
    return File.at(program)


def with_sanitizers(command):
    return replace(command, env=SANITIZER_ENV)


@pytest.mark.slow
@pytest.mark.parametrize("library", [libraries.classic_host, libraries.litert_host])
def test_the_sanitizers_find_nothing(sanitized, library):
    runtime = libraries.runtime(library())
    models = (builders.multi_output, builders.strings, builders.recurrent, builders.loop)
    cases = [(build, "xnnpack") for build in (*models, builders.data_dependent)]
    for build, delegate in [*cases, (builders.conv_net, plugin.delegate(skip=0))]:
        workload = workload_of(build())
        case = case_of(workload, runtime, delegate, sanitized)
        for kind in ("accuracy", "timed", "profiled"):
            completed = execute(case, workload, kind, edit=with_sanitizers)
            assert native.read(case, workload, kind, completed).status == "ok", completed.log
    case = replace(case, key=replace(case.key, conditions="sustain=1s rate=5000"))
    completed = execute(case, workload, "sustained", edit=with_sanitizers)
    assert native.read(case, workload, "sustained", completed).timeline, completed.log


@pytest.mark.slow
def test_a_damaged_plan_is_refused_without_a_memory_error(sanitized):
    workload, chance = workload_of(builders.two_inputs()), random.Random(0)
    case = case_of(workload, libraries.runtime(libraries.litert_host()), runner=sanitized)

    def damage(command):
        lines = command.files["farm-plan"].path.read_bytes().split(b"\n")
        at = chance.randrange(len(lines))
        fields = lines[at].split(b"\t")
        fields[chance.randrange(len(fields))] = chance.choice([b"", b"%", b"%4", b"7", b"-1"])
        lines[at] = chance.choice([b"", b"\t".join(fields), lines[at][: len(lines[at]) // 2]])
        plan = File.of("farm-plan", b"\n".join(lines))
        return with_sanitizers(replace(command, files={**command.files, "farm-plan": plan}))

    endings = [execute(case, workload, sizing=QUICK, edit=damage) for _ in range(50)]
    for ending in endings:
        assert ending.exit_code in (0, 1), ending.log
    assert any(ending.exit_code for ending in endings)
