"""Compilation on the device, with the real runtime and the tests' own NPU."""

from dataclasses import replace

import pytest

from farm.store import Store, results
from tests import builders, libraries, plugin
from tests.runners.launching import assert_same_outputs, launch, workload_of
from tests.workflows.planted import invoke

TANH = 28


@pytest.fixture
def runtime():
    return libraries.runtime(libraries.litert_with_npu_interface())


def counts(measurement):
    ran = measurement.delegation
    return ran.delegate, ran.delegated, ran.total, ran.partitions, ran.cpu_operators


@pytest.mark.parametrize(
    ("model", "signature"),
    [
        (builders.conv_net(), ""),
        (builders.multi_output(), ""),
        (builders.multi_output(signature=False), ""),
        (builders.two_inputs(), ""),
        (builders.two_signatures(), "mul"),
    ],
    ids=["one-output", "several-outputs", "no-signature", "two-inputs", "second-signature"],
)
def test_a_model_compiled_on_the_device_gives_its_outputs(runtime, model, signature):
    workload = workload_of(model, signature)
    measurement = launch(workload, runtime, plugin.npu())
    assert_same_outputs(measurement, workload, 1e-4)
    size = len(workload.operators)
    assert counts(measurement)[:3] == ("npu", size, size)


def test_a_partly_compiled_model_is_counted_in_its_own_operators(runtime):
    workload = workload_of(builders.chain("ADD", "MUL", "TANH", "SUB", "ADD"))
    npu = replace(plugin.npu(), env={"NPU_SKIP": str(TANH)})
    measurement = launch(workload, runtime, npu)
    assert_same_outputs(measurement, workload, 1e-4)
    assert counts(measurement) == ("npu", 4, 5, 2, ("TANH",))
    assert len(launch(workload, runtime, npu, "timed").samples_ns) == 3
    assert any(one.delegated for one in launch(workload, runtime, npu, "profiled").profile)


def test_a_model_from_the_compilers_cache_gives_its_outputs(runtime):
    workload = workload_of(builders.multi_output(seed=7))
    npu = replace(plugin.npu(), kernel_cache=True)
    launch(workload, runtime, npu)
    cached = launch(workload, runtime, npu)
    assert "npu: compiling" not in cached.log
    assert_same_outputs(cached, workload, 1e-4)


@pytest.mark.parametrize(
    ("settings", "given"),
    [
        ({}, "htp_performance_mode = 2\n"),
        ({"preference": "sustained"}, "htp_performance_mode = 1\n"),
        ({"options": {"qualcomm.htp_performance_mode": "8"}}, "htp_performance_mode = 8\n"),
    ],
)
def test_the_vendor_is_asked_for_its_fastest_mode_by_default(runtime, settings, given):
    measurement = launch(
        workload_of(builders.chain("ADD")), runtime, replace(plugin.npu(), **settings)
    )
    assert f"npu: qualcomm options: {given}" in measurement.log


def test_a_model_that_the_compiler_cannot_read_names_the_limit(runtime):
    measurement = launch(workload_of(builders.recurrent()), runtime, plugin.npu())
    assert measurement.status == "unsupported"
    assert "CompiledModel API does not support variable tensors" in measurement.message


def test_a_run_judges_the_npu_and_records_that_xnnpack_takes_the_rest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file in plugin.npu().libraries:
        (tmp_path / file.name).symlink_to(file.path)
    (tmp_path / "libLiteRt.so").symlink_to(libraries.litert_with_npu_interface())
    model = builders.save(tmp_path / "net.tflite", builders.conv_net())
    options = ("--delegate", "npu", "--runtime", tmp_path, "--launches", 1, "--iterations", 1)
    (result,) = invoke("run", model, "--device", "host", *options, "--json").json["results"]
    assert (result["status"], result["accuracy"]) == ("ok", "match")
    with Store.open(None) as store:
        assert results.get(store, result["id"]).provenance.method == "use_xnnpack"
