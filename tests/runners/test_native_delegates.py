"""What really ran, and the status of each way that a delegate can fail."""

from dataclasses import replace

import numpy as np
import pytest

from farm.records.delegates import BUILT_IN, Delegate
from farm.records.files import File, cache_dir
from tests import builders, libraries, plugin
from tests.runners.launching import QUICK, assert_same_outputs, launch, workload_of

LRN = "LOCAL_RESPONSE_NORMALIZATION"  # which neither XNNPACK nor the GPU takes
TANH = 28


@pytest.fixture(params=["classic", "litert"])
def runtime(request):
    found = {"classic": libraries.classic_host, "litert": libraries.litert_host}
    return libraries.runtime(found[request.param]())


@pytest.fixture
def litert():
    return libraries.runtime(libraries.litert_host())


@pytest.fixture
def mixed():
    return workload_of(builders.chain("ADD", "MUL", LRN, "TANH"))


def counts(measurement):
    ran = measurement.delegation
    return ran.delegate, ran.delegated, ran.total, ran.partitions, ran.cpu_operators


def test_cpu_is_plain_kernels(runtime, mixed):
    measurement = launch(mixed, runtime)
    assert (measurement.delegation.delegate, measurement.notes) == ("cpu", ())
    assert measurement.delegation.took_any


def test_partial_delegation_is_counted(runtime, mixed):
    assert counts(launch(mixed, runtime, "xnnpack")) == ("xnnpack", 3, 4, 2, (LRN,))


def test_a_delegate_that_takes_nothing_says_so_in_timed_launches_too(runtime):
    workload = workload_of(builders.chain(LRN))
    for kind in ("accuracy", "timed"):
        ran = launch(workload, runtime, "xnnpack", kind).delegation
        assert (ran.took_any, ran.delegate, ran.cpu_operators) == (False, "cpu", (LRN,))
        assert ran.reason


def test_a_loops_body_is_counted(runtime):
    ran = launch(workload_of(builders.loop()), runtime, "xnnpack").delegation
    assert ran.took_any
    assert {"WHILE", "LESS"} <= set(ran.cpu_operators)


def test_xnnpack_fp16_really_computes_in_fp16(runtime):
    workload = workload_of(builders.fp16_overflow())
    half = launch(workload, runtime, "xnnpack-fp16")
    if half.status == "unsupported":
        pytest.skip("this processor has no fp16 kernels")
    assert not np.isfinite(half.outputs[0][0].data).all()
    assert np.isfinite(launch(workload, runtime, "xnnpack").outputs[0][0].data).all()


def test_the_profile_has_each_operator_once(runtime, mixed):
    plain = launch(mixed, runtime, "cpu", "profiled").profile
    assert [(op.index, op.type) for op in plain] == list(enumerate(mixed.operators))
    assert not any(op.delegated for op in plain)
    assert sum(op.time_ns for op in plain) > 0
    delegated = launch(mixed, runtime, "xnnpack", "profiled").profile
    assert [op.type for op in delegated if not op.delegated] == [LRN]
    assert delegated[0].delegated


def test_the_profile_counts_a_loops_body_in_the_loop(runtime):
    profile = launch(workload_of(builders.loop()), runtime, "xnnpack", "profiled").profile
    assert [op.type for op in profile] == ["WHILE"]


@pytest.mark.parametrize("delegate", ["nnapi", "gpu"])
def test_a_delegate_that_the_runtime_lacks_is_unsupported(delegate, mixed):
    measurement = launch(mixed, libraries.runtime(libraries.old_host()), delegate)
    assert measurement.status == "unsupported"
    assert f"no {delegate.upper()} delegate" in measurement.message


def test_npu_without_an_npu_is_a_fallback_to_xnnpack(runtime, mixed):
    measurement = launch(mixed, runtime, "npu")
    assert measurement.api == "litert"
    assert (measurement.delegation.took_any, measurement.delegation.delegate) == (False, "xnnpack")


def test_npu_cannot_be_reached_through_the_classic_api(mixed):
    measurement = launch(mixed, libraries.runtime(libraries.classic_host(), "classic"), "npu")
    assert measurement.status == "unsupported"
    assert "LiteRT API" in measurement.message


def test_gpu_without_its_accelerator_is_a_fallback(litert, mixed):
    assert not launch(mixed, replace(litert, extras=()), "gpu").delegation.took_any


def test_gpu_without_a_driver_is_unsupported(litert, mixed):
    gpu = replace(BUILT_IN["gpu"], env={"VK_ICD_FILENAMES": "{dir}/none.json"})
    measurement = launch(mixed, litert, gpu)
    assert measurement.status == "unsupported"
    assert "No adapters found" in measurement.message


@pytest.mark.parametrize(
    ("settings", "options", "backend"),
    [
        ({}, "loss=0 preference=0 priority=1 flags=1 partitions=1 cache=none", "OpenCL"),
        (
            {"fp16": True, "preference": "sustained", "backend": "opengl"},
            "loss=1 preference=1 priority=2 flags=5",
            "OpenGL",
        ),
        ({"backend": "opencl", "kernel_cache": True}, "flags=11 partitions=1 cache=kept", "OpenCL"),
    ],
)
def test_the_classic_gpu_library_gets_the_variants_options(mixed, settings, options, backend):
    runtime = replace(libraries.runtime(libraries.classic_host()), gpu=plugin.android_stand_in())
    measurement = launch(mixed, runtime, replace(BUILT_IN["gpu"], **settings))
    assert options in measurement.log
    assert (measurement.api, measurement.delegation.backend) == ("classic", backend)
    assert counts(measurement) == ("gpu", 4, 4, 1, ())


@pytest.mark.parametrize(("use_xnnpack", "on_plain_kernels"), [(None, []), (False, ["TANH"])])
def test_xnnpack_runs_what_the_classic_gpu_leaves_unless_turned_off(
    mixed, use_xnnpack, on_plain_kernels
):
    runtime = replace(libraries.runtime(libraries.classic_host()), gpu=plugin.android_stand_in())
    gpu = replace(BUILT_IN["gpu-fp16"], env={"GPU_SKIP": str(TANH)}, use_xnnpack=use_xnnpack)
    measurement = launch(mixed, runtime, gpu)
    assert counts(measurement) == ("gpu", 3, 4, 1, ("TANH",))
    assert_same_outputs(measurement, mixed)  # XNNPACK stays in full precision.
    profile = launch(mixed, runtime, gpu, "profiled").profile
    assert [op.type for op in profile if not op.delegated] == on_plain_kernels


def test_the_litert_api_leaves_xnnpack_out_when_asked(litert, mixed):
    plain = launch(mixed, litert, replace(BUILT_IN["npu"], use_xnnpack=False))
    assert plain.delegation.delegate == "cpu"


@pytest.mark.parametrize(
    ("log", "backend"),
    [
        ("Initializing OpenCL-based API from graph.\nInitializing OpenGL-based API", "OpenGL"),
        ("Loaded OpenCL library with dlopen.", ""),
    ],
)
def test_opengl_is_not_said_to_be_ignored_when_opencl_was_only_tried(mixed, log, backend):
    runtime = replace(libraries.runtime(libraries.classic_host()), gpu=plugin.android_stand_in())
    gpu = replace(BUILT_IN["gpu"], backend="opengl", env={"GPU_LOG": log})
    measurement = launch(mixed, runtime, gpu)
    assert (measurement.delegation.backend, measurement.notes) == (backend, ())


def test_flex_runs_its_operators_and_counts_as_the_cpu(runtime):
    workload = workload_of(builders.chain("FlexIdentity", "TANH"))
    measurement = launch(workload, replace(runtime, flex=plugin.android_stand_in()), "xnnpack")
    assert counts(measurement) == ("xnnpack", 1, 2, 1, ("FlexIdentity",))
    expected = np.tanh(workload.call.samples[0][0].data)
    np.testing.assert_allclose(measurement.outputs[0][0].data, expected, atol=1e-5)


def software_gpu(**settings):
    return replace(BUILT_IN["gpu"], env=libraries.software_vulkan(), **settings)


def test_the_gpu_takes_a_whole_graph_in_each_precision(litert):
    workload = workload_of(builders.chain("ADD", "MUL", "TANH"))
    full, half = (launch(workload, litert, software_gpu(fp16=fp16)) for fp16 in (False, True))
    assert counts(full) == counts(half) == ("gpu", 3, 3, 1, ())
    assert (full.delegation.backend, full.notes) == ("WebGPU", ())
    assert "SwiftShader" in full.delegation.driver
    assert_same_outputs(full, workload)
    assert_same_outputs(half, workload, 1e-2)
    assert np.abs(half.outputs[0][0].data - full.outputs[0][0].data).max() > 1e-5


def test_what_the_gpu_leaves_is_on_the_cpu_though_xnnpack_takes_it(litert, mixed):
    measurement = launch(mixed, litert, software_gpu(backend="opencl"))
    assert counts(measurement) == ("gpu", 2, 4, 1, (LRN, "TANH"))
    assert measurement.notes == ("The runtime ignored the back end opencl and used WebGPU.",)
    assert_same_outputs(measurement, mixed)


def test_the_gpu_refuses_dynamic_tensors(litert):
    measurement = launch(workload_of(builders.data_dependent()), litert, software_gpu())
    assert measurement.status == "unsupported"
    assert "dynamic-sized" in measurement.message


@pytest.mark.slow
def test_the_gpu_is_timed_to_the_end_of_its_work(litert):
    def fastest(size):
        workload = workload_of(builders.chain("TANH", shape=(1, size, size, 4)))
        return min(launch(workload, litert, software_gpu(), "timed").samples_ns)

    # Handing the work over takes the same time for both, and the work differs 16,000-fold.
    assert fastest(1024) > 5 * fastest(8)


@pytest.mark.slow
def test_the_gpus_kernel_cache_outlives_the_launch(litert):
    workload, gpu = workload_of(builders.chain("MUL", "TANH")), software_gpu(kernel_cache=True)
    assert_same_outputs(launch(workload, litert, gpu), workload)
    (kept,) = cache_dir("hosts").glob(f"*/kept/{workload.model.sha256[:16]}*")
    assert kept.stat().st_size > 0
    assert_same_outputs(launch(workload, litert, gpu), workload)


@pytest.mark.slow
@pytest.mark.parametrize("delegate", ["gpu", "gpu-fp16"])
def test_a_healthy_gpu_is_judged_a_match(farm, tmp_path, delegate):
    whole = builders.save(tmp_path / "whole.tflite", builders.conv_net(depth=1, size=16))
    part = builders.save(tmp_path / "part.tflite", builders.chain("ADD", "MUL", LRN, "TANH"))
    options = ("--device", "host", "--delegate", delegate, "--launches", 1, "--iterations", 1)
    finished = farm("run", whole, part, *options, "--json", env=libraries.software_vulkan())
    verdicts = [(result["status"], result["accuracy"]) for result in finished.json["results"]]
    assert (finished.code, verdicts) == (0, [("ok", "match")] * 2), finished


def test_a_plugin_takes_real_operators(runtime):
    workload = workload_of(builders.conv_net())
    measurement = launch(workload, runtime, plugin.delegate())
    size = len(workload.operators)
    assert counts(measurement) == ("external", size, size, 1, ())
    assert_same_outputs(measurement, workload)


def test_a_plugin_gets_its_options(runtime, mixed):
    measurement = launch(mixed, runtime, plugin.delegate(skip=TANH, fault="zeros"))
    assert counts(measurement) == ("external", 3, 4, 1, ("TANH",))
    assert not measurement.outputs[0][0].data.any()
    assert not launch(mixed, runtime, plugin.delegate(skip="all")).delegation.took_any


@pytest.mark.parametrize(
    ("options", "status", "stage", "words"),
    [
        ({"fault": "abort"}, "crashed", "invoke", "SIGABRT"),
        ({"fault": "abort-at-load"}, "crashed", "load", "SIGABRT"),
        ({"fault": "exit"}, "crashed", "invoke", "code 7"),
        ({"fault": "error"}, "unsupported", "invoke", "cannot compute"),
        ({"fault": "refuse"}, "unsupported", "load", "not for me"),
        ({"colour": "red"}, "unsupported", "load", "unknown option"),
    ],
)
def test_each_fault_of_a_plugin_has_its_status(runtime, mixed, options, status, stage, words):
    measurement = launch(mixed, runtime, plugin.delegate(**options))
    assert (measurement.status, measurement.stage) == (status, stage)
    assert words in measurement.message


def test_a_crash_keeps_its_signal_and_log(litert, mixed):
    measurement = launch(mixed, litert, plugin.delegate(fault="abort"))
    assert measurement.signal == "SIGABRT"
    assert "aborting at" in measurement.log


def test_a_hang_is_a_timeout(litert, mixed):
    sizing = replace(QUICK, timeout_s=2)
    measurement = launch(mixed, litert, plugin.delegate(fault="hang"), sizing=sizing)
    assert (measurement.status, measurement.stage) == ("timeout", "invoke")


def test_a_plugin_that_cannot_be_loaded_is_unsupported(litert, mixed):
    broken = Delegate("broken", "external", plugin=File.of("libbroken.so", b"not a library"))
    measurement = launch(mixed, litert, broken)
    assert measurement.status == "unsupported"
    assert "Cannot load libbroken.so" in measurement.message
