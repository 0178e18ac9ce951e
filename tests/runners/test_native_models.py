"""Every kind of model through both APIs, against the Python interpreter."""

from dataclasses import replace
from itertools import chain

import numpy as np
import pytest

from farm.models import workloads
from farm.records.files import File
from farm.records.models import Input, InputSet, Model, Step
from tests import builders, libraries
from tests.runners.launching import assert_same_outputs, launch, workload_of


@pytest.fixture(params=["classic", "litert"])
def runtime(request):
    found = {"classic": libraries.classic_host, "litert": libraries.litert_host}
    return libraries.runtime(found[request.param]())


def repeated_outputs():
    """One tensor as two outputs, and an input as a third."""
    graph = builders.Graph(None)
    x = graph.input("x", (1, 4))
    y = graph.op("TANH", [x], (1, 4))
    for name, tensor in (("a", y), ("b", y), ("c", x)):
        graph.output(name, tensor)
    return builders.build(graph)


def fixed_and_growing():
    """An output from before a data-dependent shape, that shape, and an output that follows it."""
    graph = builders.Graph()
    x = graph.input("x", (4, 8))
    graph.output("fixed", graph.op("TANH", [x], (4, 8)))
    positive = graph.op("GREATER", [x, graph.constant(0)], (4, 8), "bool")
    places = graph.op("WHERE", [positive], (-1, 2), "int64")
    graph.output("places", places)
    graph.output("floats", graph.op("CAST", [places], (-1, 2)))
    graph.output("mask", positive)
    return builders.build(graph)


def computed_reshape():
    """It ends as Keras exports an open batch, and its output is larger than declared."""
    graph = builders.Graph()
    x = graph.input("x", (1, 64, 32))
    shape = graph.op("SHAPE", [x], (3,), "int32", "Shape", outType=2)
    operands = [shape, *(graph.constant([bound], "int32") for bound in (0, 1, 1))]
    batch = graph.op("STRIDED_SLICE", operands, (), "int32", "StridedSlice", shrinkAxisMask=1)
    sizes = [batch, graph.constant(2048, "int32")]
    packed = graph.op("PACK", sizes, (2,), "int32", "Pack", valuesCount=2)
    graph.output("y", graph.op("TANH", [graph.op("RESHAPE", [x, packed], (1, 1))], (1, 1)))
    return builders.build(graph)


def casts():
    graph = builders.Graph()
    x = graph.op("MUL", [graph.input("x", (2, 3)), graph.constant([9])], (2, 3), options="Mul")
    for dtype in ("bool", "int16", "int32", "int64", "float16", "float64"):
        graph.output(dtype, graph.op("CAST", [x], (2, 3), dtype))
    return builders.build(graph)


@pytest.mark.parametrize(
    "build",
    [
        builders.conv_net,
        builders.multi_output,
        builders.two_inputs,
        builders.strings,
        builders.lookup,
        builders.loop,
        builders.recurrent,
        builders.data_dependent,
        fixed_and_growing,
        computed_reshape,
        repeated_outputs,
        casts,
    ],
)
@pytest.mark.parametrize("delegate", ["cpu", "xnnpack"])
def test_outputs_are_the_interpreters(runtime, build, delegate):
    workload = workload_of(build())
    assert_same_outputs(launch(workload, runtime, delegate), workload, 1e-3)
    assert len(launch(workload, runtime, delegate, "timed").samples_ns) == 3


def test_quantised_outputs_keep_their_scale(runtime):
    workload = workload_of(builders.conv_net(int8=True))
    measurement = launch(workload, runtime)
    assert measurement.outputs[0][0].scale > 0
    assert_same_outputs(measurement, workload, 2)


def test_a_model_without_signatures_is_bound_by_position(runtime):
    workload = workload_of(builders.multi_output(signature=False))
    assert_same_outputs(launch(workload, runtime), workload)


@pytest.mark.parametrize("signature", ["add", "mul"])
def test_each_signature_is_its_own_graph(runtime, signature):
    workload = workload_of(builders.two_signatures(), signature)
    measurement = launch(workload, runtime, "xnnpack")
    assert_same_outputs(measurement, workload)
    assert measurement.delegation.total == 1


def test_dynamic_inputs_take_each_samples_shape(runtime):
    def shaped(*shape):
        tensors = dict.fromkeys("ab", Input(shape=shape))
        return workload_of(builders.two_inputs((-1, 4)), inputs=InputSet(tensors=tensors))

    small, large = shaped(2, 4), shaped(50, 4)
    samples = (small.call.samples[0], large.call.samples[0], small.call.samples[1])
    workload = workloads.with_samples(small, samples)
    assert_same_outputs(launch(workload, runtime, "xnnpack"), workload)


def test_an_empty_output_keeps_its_shape(runtime):
    inputs = InputSet(tensors={"x": Input(value=-1.0)})
    measurement = launch(workload_of(builders.data_dependent(), inputs=inputs), runtime)
    assert measurement.outputs[0][0].data.shape == (0, 2)


def test_each_sample_starts_from_fresh_state(runtime):
    first = workload_of(builders.recurrent())
    workload = workloads.with_samples(first, (first.call.samples[0],) * 2)
    (one,), (two,) = launch(workload, runtime).outputs
    np.testing.assert_array_equal(one.data, two.data)
    (_,), (carried,) = launch(replace(workload, stateful=False), runtime).outputs
    assert not np.array_equal(one.data, carried.data)


def test_a_prelude_runs_first_in_the_same_interpreter(runtime):
    steps = (
        Step("add", repeat=5, tensors={"x": Input(value=2.0)}),
        Step("read", tensors={"x": Input(value=1.0)}),
    )
    measurement = launch(workload_of(builders.accumulator(), "read", steps=steps), runtime)
    assert {float(value) for (y,) in measurement.outputs for value in y.data.flat} == {11.0}


def test_names_stay_text(runtime):
    name = "a b\t%41\n$(x) 'é'"
    graph = builders.Graph(name)
    graph.output(name, graph.op("TANH", [graph.input(name, (1, 4))], (1, 4)))
    workload = workload_of(builders.build(graph))
    assert_same_outputs(launch(workload, runtime), workload)


def test_a_custom_operator_is_named(runtime):
    measurement = launch(workload_of(builders.custom_operator("Mystery")), runtime)
    assert (measurement.status, measurement.stage) == ("unsupported", "allocate")
    assert "Mystery" in measurement.message


def test_flex_costs_only_the_signature_that_needs_it(runtime):
    model = builders.two_signatures(second="FlexMul")
    assert launch(workload_of(model, "add"), runtime, "xnnpack").status == "ok"
    refused = launch(workload_of(model, "mul"), runtime, "xnnpack")
    assert refused.status == "unsupported"
    assert "FlexMul" in refused.message
    assert "libtensorflowlite_flex_jni.so" in refused.message


def test_a_refusal_while_invoking_is_unsupported(runtime):
    inputs = InputSet(tensors={"ids": Input(value=99)})
    measurement = launch(workload_of(builders.lookup(), inputs=inputs), runtime)
    assert (measurement.status, measurement.stage) == ("unsupported", "invoke")
    assert "bounds" in measurement.message


@pytest.mark.parametrize("build", [builders.recurrent, builders.data_dependent, computed_reshape])
def test_the_litert_api_keeps_its_limits_when_asked_for_by_name(build):
    workload, library = workload_of(build()), libraries.litert_host()
    assert "Interpreter API" in launch(workload, libraries.runtime(library)).notes[0]
    refused = launch(workload, libraries.runtime(library, "litert"))
    assert refused.status == "unsupported"
    assert refused.message.startswith("LiteRT's CompiledModel API does not support")
    assert "litert:1.4.1" in refused.message


@pytest.mark.parametrize("name", ["basic_pitch", "ocr_dr", "micro_speech_lstm"])
def test_models_of_real_apps_run_beyond_the_litert_api(test_data, name):
    model = Model(name, File.at(test_data / "field" / "models" / f"{name}.tflite"))
    workload = workloads.workload(model, workloads.calls(model)[0], InputSet(samples=2))
    library = libraries.litert_host()
    assert_same_outputs(launch(workload, libraries.runtime(library)), workload, 1e-3)
    assert launch(workload, libraries.runtime(library), "xnnpack", "timed").status == "ok"
    refused = launch(workload, libraries.runtime(library, "litert"), "xnnpack")
    assert (refused.status, "litert:1.4.1" in refused.message) == ("unsupported", True)


def test_a_fallback_is_not_put_down_to_an_unrelated_warning(test_data):
    model = Model("seanet", File.at(test_data / "field" / "models" / "seanet_tconv_int16.tflite"))
    workload = workloads.workload(model, "", InputSet())
    measurement = launch(workload, libraries.runtime(libraries.litert_host()), "xnnpack")
    assert "unaligned" in measurement.log
    assert "none of the model's operators (TRANSPOSE_CONV)" in measurement.delegation.reason


def test_the_old_runtime_runs_only_the_main_signature():
    old, model = libraries.runtime(libraries.old_host()), builders.two_signatures()
    workload = workload_of(builders.multi_output())
    measurement = launch(workload, old, "xnnpack")
    assert_same_outputs(measurement, workload, 1e-4)
    assert (measurement.runtime_version, measurement.delegation.took_any) == ("2.9.0", True)
    assert "cannot call the signature 'mul'" in launch(workload_of(model, "mul"), old).message


# What stops each public model that no runtime here can run.
REFUSED = {
    "lstm_mnist_edgetpu": "edgetpu-custom-op",
    "multi_add_flex": "Flex",
    "nl_bool_output": "CUSTOM_OP_STRING_TO_BOOLS",
    "person_detect_int8": "quantized_dimension",
    "training_save_restore_flex:restore": "FlexRestore",
    "training_save_restore_flex:save": "FlexSave",
}


@pytest.mark.slow
def test_public_models_run_or_say_why_not(runtime, test_data):
    for path in sorted((test_data / "models").glob("*.tflite")):
        model = Model(path.stem, File.at(path))
        for call in workloads.calls(model):
            name = f"{path.stem}:{call}".rstrip(":")
            workload = workloads.workload(model, call, InputSet(samples=2))
            measurement = launch(workload, runtime, "xnnpack")
            assert measurement.status == ("unsupported" if name in REFUSED else "ok"), name
            assert REFUSED.get(name, "") in measurement.message, name
            if name not in REFUSED:
                names = [tensor.name for tensor in chain(*measurement.outputs)]
                assert names == [*workload.call.output_names] * len(workload.call.samples), name
