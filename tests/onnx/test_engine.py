"""The runner's ONNX Runtime engine, with the real library on the host."""

from dataclasses import replace

import numpy as np
import pytest

from farm.models import formats, reference, workloads
from farm.records.delegates import Delegate
from farm.records.files import File
from farm.records.models import Input, InputSet, Model
from tests import libraries as tflite_libraries
from tests import plugin
from tests.onnx import builders, libraries
from tests.runners.launching import launch


def workload_of(model):
    file = model if isinstance(model, File) else File.of("m.onnx", model.SerializeToString())
    return workloads.workload(Model("m", file), "", InputSet())


def on_host(made, delegate="cpu", kind="accuracy"):
    return launch(made, tflite_libraries.runtime(libraries.host()), delegate, kind)


def on_stand_in(kind, env=None, **settings):
    env = {"REAL_RUNTIME": str(libraries.host()), **(env or {})}
    delegate = Delegate("variant", kind, env=env, **settings)
    runtime = tflite_libraries.runtime(libraries.stand_in())
    return launch(workload_of(builders.conv_net()), runtime, delegate)


def assert_same_outputs(found, made, tolerance=0.0):
    assert found.status == "ok", found.message
    expected = reference.run(made).outputs
    assert len(found.outputs) == len(expected) == 3
    for got, wanted in zip(sum(found.outputs, ()), sum(expected, ()), strict=True):
        assert got.spec == wanted.spec
        assert got.to_bytes() == wanted.to_bytes() or np.allclose(
            got.data, wanted.data, 0, tolerance
        )


@pytest.mark.parametrize(
    "make", [builders.encoder, builders.loop, builders.quantised, builders.strings]
)
def test_outputs_are_the_desktops(make):
    made = workload_of(make())
    assert_same_outputs(on_host(made), made)


def test_ort_files_and_external_data_run(tmp_path):
    options = {"save_as_external_data": True, "size_threshold": 0, "all_tensors_to_one_file": False}
    for path in (
        builders.save_as_ort(tmp_path / "net.ort", builders.conv_net()),
        builders.save(tmp_path / "net.onnx", builders.conv_net(), **options),
    ):
        made = workload_of(formats.whole(File.at(path)))
        assert_same_outputs(on_host(made), made)


def test_a_timed_launch_has_every_iteration_load_time_and_memory():
    found = on_host(workload_of(builders.conv_net()), kind="timed")
    assert (len(found.samples_ns), found.api) == (3, "onnxruntime")
    assert min(found.load_ns, found.first_ns, *found.samples_ns) > 0
    assert found.peak_memory_bytes > 5 << 20


def test_the_profile_counts_a_loop_once_and_not_its_body():
    profile = on_host(workload_of(builders.loop()), kind="profiled").profile
    assert [one.type for one in profile] == ["Tanh", "Loop"]
    assert profile[1].time_ns > 0


@pytest.mark.parametrize(
    ("delegate", "advice"),
    [
        ("xnnpack", "builds for Android have it"),
        ("nnapi", "no NNAPI provider"),
        ("npu", "onnxruntime-android-qnn"),
        ("gpu", "libonnxruntime_providers_webgpu.so"),
        ("xnnpack-fp16", "Convert the model to fp16"),
        (Delegate("v", "cpu", options={"arena": "1"}), "no option 'arena'"),
        (Delegate("v", "cpu", options={"graph_optimization_level": "basik"}), "'basic'"),
    ],
)
def test_what_the_build_or_the_provider_lacks_is_unsupported(delegate, advice):
    found = on_host(workload_of(builders.conv_net()), delegate)
    assert found.status == "unsupported"
    assert advice in found.message


def test_a_tflite_plugin_is_no_provider():
    found = on_host(workload_of(builders.conv_net()), plugin.delegate())
    assert (found.status, "CreateEpFactories" in found.message) == ("unsupported", True)


def test_an_opset_that_only_the_runtime_lacks_is_named():
    found = on_host(workload_of(builders.conv_net(domains=("ai.onnx.ml",), domain_version=99)))
    assert found.status == "unsupported"
    assert "opset 99, which is newer than ONNX Runtime 1." in found.message


def test_the_optimisation_level_reaches_the_session():
    plain = Delegate("plain", "cpu", options={"graph_optimization_level": "disabled"})
    made = workload_of(builders.conv_net())
    fused, apart = (
        [one.type for one in on_host(made, delegate, "profiled").profile]
        for delegate in ("cpu", plain)
    )
    assert (fused.count("Relu"), apart.count("Relu")) == (0, 2)


@pytest.mark.parametrize(
    ("kind", "settings", "logged"),
    [
        ("xnnpack", {"threads": 2}, "XNNPACK intra_op_num_threads=2"),
        ("nnapi", {"fp16": True, "options": {"use_nchw": "1"}}, "NNAPI flags=7"),
        ("npu", {"preference": "low-power"}, "QNN htp_performance_mode=power_saver"),
        ("npu", {"options": {"backend_path": "libQnnGpu.so"}}, "QNN backend_path=libQnnGpu.so"),
        ("xnnpack", {"env": {"OLD_RELEASE": "1.17.0"}}, "XNNPACK intra_op_num_threads=1"),
    ],
)
def test_a_provider_gets_its_options_and_one_that_takes_nothing_falls_back(kind, settings, logged):
    found = on_stand_in(kind, **settings)
    assert logged in found.log
    assert (found.status, found.delegation.took_any) == ("ok", False)
    assert "Gemm" in found.delegation.cpu_operators


def test_a_runtime_that_is_too_old_is_named():
    found = on_stand_in("cpu", {"OLD_RELEASE": "1.8.1"})
    assert (found.status, "needs 1.12" in found.message) == ("not-run", True)


@pytest.mark.slow
def test_webgpu_takes_nodes_as_a_gpu_and_as_a_plug_in():
    library, env = File.at(libraries.webgpu_plugin()), tflite_libraries.software_vulkan()
    runtime = replace(tflite_libraries.runtime(libraries.host()), gpu=library)
    made = workload_of(builders.conv_net(middle="Softsign"))
    for delegate in (
        Delegate("g", "gpu", env=env),
        Delegate("e", "external", plugin=library, env=env),
    ):
        found = launch(made, runtime, delegate)
        assert_same_outputs(found, made, 1e-4)
        assert found.delegation.cpu_operators == ("Softsign",)
        assert found.delegation.driver or "software driver" in found.notes[0]
        assert found.delegation.delegated == found.delegation.total - 1 >= 7
    text = launch(workload_of(builders.strings()), runtime, Delegate("g", "gpu", env=env))
    assert (text.status, text.delegation.took_any) == ("ok", False)


@pytest.mark.parametrize("grows", [False, True])
def test_a_stream_feeds_its_state_back(grows):
    shape = ["length", 4] if grows else [1, 4]
    update = {"op_type": "Concat", "axis": 0} if grows else {"op_type": "Add"}
    nodes = [
        builders.node(inputs=["past_key_values.0.key", "x"], outputs=["present.0.key"], **update),
        builders.node("ReduceMean", ["present.0.key"], ["y"], axes=[0]),
    ]
    inputs = [builders.value("x", [1, 4]), builders.value("past_key_values.0.key", shape)]
    state = builders.value("present.0.key", ["longer", 4] if grows else shape)
    model = builders.build(nodes, inputs, [builders.value("y", [1, 4]), state])
    tensors = {"past_key_values.0.key": Input(from_output="present.0.key")} if grows else {}
    file = File.of("m.onnx", model.SerializeToString())
    made = workloads.workload(Model("m", file), "", InputSet(tensors=tensors))
    assert made.call.stream.feeds == (("past_key_values.0.key", "present.0.key"),)
    assert_same_outputs(on_host(made), made)
