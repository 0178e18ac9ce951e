"""No setting of a launch is ignored without a note."""

from dataclasses import fields, replace

import pytest

from farm.records.delegates import BUILT_IN, Delegate
from farm.records.launches import Measurement, Sizing
from farm.records.runtimes import Runner, RuntimeChoice
from farm.records.suites import Suite
from farm.runners import ignored
from tests import builders, libraries
from tests.runners.launching import case_of, workload_of


def notes(delegate, runner="farm", api="classic", suite=None, **settings):
    runtime = libraries.runtime(libraries.litert_host()) if runner == "farm" else None
    variant = replace(BUILT_IN[delegate], **settings)
    case = replace(
        case_of(workload_of(builders.chain("ADD")), runtime, variant), runner=Runner(runner)
    )
    return " ".join(ignored.notes(case, Suite("s", (), **suite or {}), Measurement("ok", api=api)))


@pytest.mark.parametrize("runner", ["farm", "benchmark_model"])
@pytest.mark.parametrize("delegate", BUILT_IN)
def test_the_built_in_delegates_have_no_such_note(runner, delegate):
    assert notes(delegate, runner, threads=2, suite={"measure": Sizing(launch_s=2)}) == ""


@pytest.mark.parametrize(
    ("delegate", "runner", "api", "key", "value", "applied"),
    [
        ("cpu", "farm", "classic", "fp16", True, False),
        ("xnnpack", "farm", "classic", "backend", "opencl", False),
        ("xnnpack", "farm", "classic", "flags", ("--x",), False),
        ("gpu", "farm", "classic", "preference", "sustained", True),
        ("gpu", "farm", "classic", "preference", "low-power", False),
        ("gpu", "farm", "litert", "preference", "sustained", False),
        ("gpu", "farm", "litert", "use_xnnpack", False, True),
        ("npu", "farm", "litert", "options", {"qualcomm.log_level": "0"}, True),
        ("npu", "farm", "litert", "options", {"log_level": "0"}, False),
        ("gpu", "benchmark_model", "classic", "use_xnnpack", False, True),
        ("gpu", "benchmark_model", "litert", "use_xnnpack", False, False),
        ("npu", "benchmark_model", "litert", "preference", "low-power", False),
        ("xnnpack", "executor_runner", "", "fp16", True, False),
    ],
)
def test_a_key_of_a_variant_is_applied_or_noted(delegate, runner, api, key, value, applied):
    assert (f"`{key}`" not in notes(delegate, runner, api, **{key: value})) == applied


def test_every_key_of_a_variant_that_the_cpu_has_no_use_for_is_noted():
    used = {"name", "kind", "threads", "libraries", "env", "models", "devices"}
    for key in {field.name for field in fields(Delegate)} - used:
        assert f"`{key}`" in notes("cpu", **{key: "given"})


def test_sizes_and_runtimes_that_a_runner_cannot_take_are_noted():
    suite = {"measure": Sizing(launch_s=9, warmup_s=2), "runtimes": (RuntimeChoice(source="x"),)}
    assert "`launch_s`, `warmup_s`, `runtime`" in notes("cpu", "executor_runner", suite=suite)
    assert "`launch_s`" in notes("cpu", suite={"measure": Sizing(launch_s=9, iterations=3)})
