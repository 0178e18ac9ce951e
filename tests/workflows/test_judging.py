"""The verdict on real models, with the desktop's real kernels."""

from dataclasses import replace

import numpy as np
import pytest

from farm.measuring import judging
from farm.models import reference, workloads
from farm.models.description import describe
from farm.models.tflite import graph_noise
from farm.records import children
from farm.records.accuracy import OutputRule
from farm.records.delegates import BUILT_IN, Delegation
from farm.records.launches import Measurement
from farm.records.models import InputSet
from farm.records.tensors import Tensor
from tests import builders, libraries
from tests.runners.launching import case_of, launch


def workload_of(content, **inputs):
    model = builders.model(content)
    return workloads.workload(model, workloads.calls(model)[0], InputSet(**inputs))


def outputs_of(workload, kernels="xnnpack"):
    found = reference.run(workload, kernels)
    assert not found.failure
    return found.outputs


def judge(workload, samples, delegate="xnnpack", delegation=None, **model):
    case = case_of(workload, None, delegate)
    case = replace(case, model=replace(case.model, **model))
    measurement = Measurement("ok", outputs=samples, delegation=delegation)
    return judging.judge(case, workload, measurement).accuracy


def each(samples, change):
    return tuple(tuple(replace(t, data=change(t.data)) for t in sample) for sample in samples)


def hybrid_on_tokens():
    """ids -> y through int8 weights, with no input that can be jittered."""
    graph, random = builders.Graph(), np.random.RandomState(0)
    table, ids = graph.constant(random.randn(50, 64)), graph.input("ids", (8,), "int32")
    vectors = graph.op("GATHER", [table, ids], (8, 64), options="Gather")
    weights = graph.quantise(graph.constant(random.randint(-127, 128, (32, 64)), "int8"), 0.01)
    graph.output(
        "y", graph.op("FULLY_CONNECTED", [vectors, weights, -1], (8, 32), options="FullyConnected")
    )
    exact = np.frombuffer(graph.weights[weights], np.int8).reshape(32, 64) * np.float32(0.01)
    return builders.build(graph), np.frombuffer(graph.weights[table], "f").reshape(50, 64) @ exact.T


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("kernels", ["xnnpack", "builtin", "reference"])
def test_every_healthy_kernel_set_matches_and_faults_do_not(int8, kernels):
    workload = workload_of(builders.multi_output(int8=int8))
    outputs = outputs_of(workload, kernels)
    assert judge(workload, outputs).verdict == "match"
    assert judge(workload, (outputs[0],) * 3).outputs[0].kind == "stale"
    assert judge(workload, each(outputs, lambda d: (d * 0.9).astype(d.dtype))).verdict == "mismatch"


def test_fp16_error_passes_only_where_fp16_really_ran():
    workload = workload_of(builders.multi_output())
    halved = outputs_of(workload, "xnnpack-fp16")
    verdicts = {name: judge(workload, halved, name).verdict for name in BUILT_IN}
    passing = {name for name, verdict in verdicts.items() if verdict == "match"}
    assert passing == {"xnnpack-fp16", "gpu-fp16", "npu"}
    fell_back = Delegation("cpu", took_any=False)
    assert judge(workload, halved, "gpu-fp16", fell_back).verdict == "mismatch"
    assert "builtin" in judge(workload, outputs_of(workload, "builtin"), "gpu", fell_back).reference


def test_an_overflow_in_fp16_is_a_mismatch_though_the_desktops_fp16_has_it_too():
    workload = workload_of(builders.fp16_overflow())
    found = judge(workload, outputs_of(workload, "xnnpack-fp16"), "xnnpack-fp16")
    assert (found.verdict, found.outputs[0].kind) == ("mismatch", "non-finite")


def test_a_hybrid_model_may_be_computed_in_float():
    content, table = hybrid_on_tokens()
    workload = workload_of(content)
    in_float = tuple(
        (replace(output, data=table[ids.data]),)
        for (ids,), (output,) in zip(workload.call.samples, outputs_of(workload), strict=True)
    )
    found = judge(workload, in_float, "gpu")
    assert found.verdict == "match"
    assert found.outputs[0].snr_db < 60
    assert judge(workload, each(in_float, lambda data: data * 0.9), "gpu").verdict == "mismatch"


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda data: data.swapaxes(1, 2), "is transposed"),
        (lambda data: data[..., ::-1], "red and blue swapped"),
        (lambda data: data.transpose(0, 3, 1, 2).reshape(data.shape), "channels first"),
    ],
)
def test_a_mishandled_image_is_named(mistake, words):
    workload = workload_of(builders.conv_net(int8=True))
    fed = each(workload.call.samples, lambda data: mistake(data).copy())
    found = judge(workload, outputs_of(workloads.with_samples(workload, fed)))
    assert (found.verdict, words in found.message) == ("mismatch", True), found.message


@pytest.mark.parametrize("samples", [1, 3])
def test_agreement_counts_only_if_the_model_responds(samples):
    models = {"inconclusive": builders.constant_output(), "match": builders.chain("TANH")}
    for verdict, content in models.items():
        workload = workload_of(content, samples=samples)
        assert judge(workload, outputs_of(workload)).verdict == verdict


@pytest.mark.parametrize(
    "build", [builders.strings, builders.data_dependent, builders.recurrent, builders.loop]
)
def test_unusual_models_match_themselves_and_not_another_input(build):
    workload = workload_of(build())
    outputs = outputs_of(workload, "builtin")
    assert judge(workload, outputs, "cpu").verdict == "match"
    assert judge(workload, outputs[::-1], "cpu").verdict == "mismatch"


def test_what_cannot_be_judged_is_inconclusive_with_the_reason():
    workload = workload_of(builders.chain("TANH"))
    outputs = outputs_of(workload)
    unknown = judge(workload_of(builders.custom_operator()), outputs)
    assert (unknown.verdict, "NoSuchOperator" in unknown.message) == ("inconclusive", True)
    assert judge(workload, outputs[:2]).verdict == "inconclusive"
    silent = Measurement("ok", no_outputs="It writes none.")
    found = judging.judge(case_of(workload, None), workload, silent).accuracy
    assert (found.verdict, found.message) == ("inconclusive", "It writes none.")


def test_a_rule_for_a_misspelt_output_is_pointed_out():
    workload = workload_of(builders.conv_net())
    found = judge(workload, outputs_of(workload), outputs={"score": OutputRule(atol=1)})
    assert "Did you mean 'scores'?" in found.message


def test_a_lone_output_of_a_token_model_has_the_noise_of_other_tokens_too():
    graph, random = builders.Graph(), np.random.RandomState(0)
    table, ids = graph.constant(random.randn(50, 64)), graph.input("ids", (1,), "int32")
    vector = graph.op("GATHER", [table, ids], (1, 64), options="Gather")
    weights = [graph.constant(random.randn(1, 64) / 8), graph.constant(np.zeros(1))]
    graph.output(
        "y", graph.op("FULLY_CONNECTED", [vector, *weights], (1, 1), options="FullyConnected")
    )
    file = builders.model(builders.build(graph)).path
    workload = workloads.of_samples(
        file, None, [(Tensor("ids", np.int32([n])),) for n in range(50)]
    )
    exact = outputs_of(workload)
    for error, verdict in ((1.5e-3, "match"), (0.05, "mismatch")):
        found = each(exact, lambda data, error=error: data + np.float32(error))
        assert judge(workload, found, "xnnpack-fp16").verdict == verdict


def test_a_rule_may_name_the_outputs_tensor():
    workload = workload_of(builders.conv_net())
    (port,) = describe(workload.model).signatures[0].outputs
    wrong = each(outputs_of(workload), lambda data: data + np.float32(0.1))
    found = judge(workload, wrong, outputs={port.tensor_name: OutputRule(atol=1)})
    assert port.tensor_name != port.name and (found.verdict, found.message) == ("match", "")


def test_after_prepare_a_healthy_verdict_runs_no_model(monkeypatch):
    workload = workload_of(builders.conv_net(seed=77))
    judging.prepare(case_of(workload, None, "cpu"), workload)
    monkeypatch.delattr(children, "call")
    assert judge(workload, outputs_of(workload, "builtin"), "cpu").verdict == "match"


def test_a_sigmoids_tail_may_be_flushed_to_zero_but_other_small_values_may_not():
    for kind, value, verdict in (("LOGISTIC", -20, "match"), ("ABS", 1e-9, "mismatch")):
        file = builders.model(builders.chain(kind, shape=(1, 1))).path
        samples = [(Tensor("x", np.float32([[x]])),) for x in (value, 1)]
        workload = workloads.of_samples(file, None, samples)
        tail, other = outputs_of(workload)
        assert judge(workload, (*each([tail], np.zeros_like), other), "gpu").verdict == verdict


def test_only_what_follows_a_decision_on_computed_numbers_is_decided():
    graph = builders.Graph()
    x, axis = graph.input("x", (1, 8)), graph.constant(1, "int32")
    chances = graph.op("SOFTMAX", [x], (1, 8), options="Softmax", beta=1.0)
    graph.output("chances", chances)
    graph.output("best", graph.op("ARG_MAX", [chances, axis], (1,), "int64"))
    graph.output("positive", graph.op("GREATER", [x, graph.constant(0)], (1, 8), "bool"))
    top, places = graph.tensor((1, 3)), graph.tensor((1, 3), "int32")
    graph.apply("TOPK_V2", [chances, graph.constant(3, "int32")], [top, places])
    graph.output("top", top)
    graph.output("places", places)
    traits = graph_noise.traits(workload_of(builders.build(graph)))
    assert {name for name, traits in traits.items() if traits.decided} == {"best", "places"}


@pytest.mark.slow
@pytest.mark.parametrize("delegate", ["cpu", "xnnpack"])
@pytest.mark.parametrize("name", ["resnet8_float", "resnet8_int8", "face_detection_fp16"])
def test_an_old_runtime_is_no_false_alarm(test_data, name, delegate):
    workload = workload_of((test_data / "models" / f"{name}.tflite").read_bytes())
    measured = launch(workload, libraries.runtime(libraries.old_host()), delegate)
    assert judge(workload, measured.outputs, delegate).verdict == "match"


@pytest.mark.slow
def test_ordinary_fp16_error_of_a_segmenter(test_data):
    workload = workload_of(
        (test_data / "models/deeplabv3_257_float.tflite").read_bytes(), samples=2
    )
    halved = outputs_of(workload, "xnnpack-fp16")
    found = judge(workload, halved, "gpu-fp16")
    assert (found.verdict, found.task.task) == ("match", "mask")
    assert judge(workload, halved, "gpu").verdict == "mismatch"


@pytest.mark.slow
def test_a_real_detectors_rows_in_another_order(test_data):
    path = test_data / "models/ssd_mobilenet_v1_uint8_postprocess.tflite"
    workload = workload_of(path.read_bytes(), samples=2)
    outputs = outputs_of(workload, "builtin")
    found = judge(workload, each(outputs, lambda d: d[:, ::-1].copy() if d.ndim > 1 else d))
    assert (found.verdict, found.task.task, found.task.agreement) == ("match", "ssd", 1)
    moved = each(outputs, lambda data: data * np.float32(0.9) if data.ndim == 3 else data)
    assert judge(workload, moved).verdict == "mismatch"
    relabelled = each(outputs, np.copy)
    relabelled[0][1].data[0, 0] += 1
    assert judge(workload, relabelled).verdict == "mismatch"
