"""Samples that are sequences of frames, from the suite to the desktop, the runner and a verdict."""

from dataclasses import replace

import numpy as np
import pytest

from farm.measuring import judging, streams
from farm.models import reference, workloads
from farm.records.accuracy import Accuracy, OutputRule
from farm.records.errors import UsageError
from farm.records.files import File
from farm.records.models import Input, InputSet, Model, Step, Stream
from farm.records.runtimes import Runner
from tests import builders, libraries, plugin
from tests.models.test_sample_files import sound
from tests.models.test_workloads import npy, saved
from tests.runners.launching import assert_same_outputs, case_of, launch, workload_of


def summing(state="carry", result="total"):
    """x, carry -> y = -total, and total = x + carry."""
    graph, shape = builders.Graph(), (1, 4)
    operands = [graph.input("x", shape), graph.input(state, shape)]
    total = graph.op("ADD", operands, shape, options="Add")
    graph.output("y", graph.op("NEG", [total], shape))
    graph.output(result, total)
    return builders.build(graph)


def gated():
    """a, b -> p, q. Only the graph shows that q, which is b behind a gate plus a, feeds b."""
    graph, shape = builders.Graph(), (1, 4)
    a, b = graph.input("a", shape), graph.input("b", shape)
    kept = graph.op("MUL", [graph.op("LOGISTIC", [a], shape), b], shape, options="Mul")
    q = graph.op("ADD", [kept, a], shape, options="Add")
    graph.output("p", graph.op("TANH", [q], shape))
    graph.output("q", q)
    return builders.build(graph)


def growing():
    """x, past -> y, and present, which is past with x appended, as some KV caches are."""
    graph = builders.Graph()
    x, past = graph.input("x", (1, 4)), graph.input("past", (-1, 4))
    present = graph.op("CONCATENATION", [past, x], (-1, 4), options="Concatenation", axis=0)
    graph.output(
        "y", graph.op("SUM", [present, graph.constant([0], "int32")], (4,), options="Reducer")
    )
    graph.output("present", present)
    return builders.build(graph)


FRAMES = np.arange(200, dtype=np.float32).reshape(50, 1, 4)
FED = {"carry": Input(from_output="total")}


@pytest.mark.parametrize(
    ("content", "stream"),
    [
        (builders.recurrent, Stream()),
        (gated, Stream((("b", "q"),), ("q",))),
        (growing, Stream((("past", "present"),), ("present",))),
        (
            lambda: summing("state_in", "stateOut"),
            Stream((("state_in", "stateOut"),), ("stateOut",)),
        ),
        (summing, None),
        (builders.two_inputs, None),
    ],
)
def test_with_no_settings_a_model_with_state_gets_a_stream(content, stream):
    call = workload_of(content()).call
    assert call.stream == stream
    assert not stream or [stream.length(sample) for sample in call.samples] == [64] * 3


def test_streams_can_be_turned_off():
    assert workload_of(builders.recurrent(), inputs=InputSet(frames=1)).call.stream is None
    unfed = InputSet(tensors={"b": Input(from_output="")})
    assert workload_of(gated(), inputs=unfed).call.stream is None
    assert workload_of(builders.accumulator(), "read").call.stream is None


@pytest.mark.parametrize(
    "file",
    [
        lambda: npy(FRAMES),
        lambda: npy(FRAMES.ravel()),
        lambda: File.of("x.bin", FRAMES.tobytes()),
        lambda: saved("x.npz", lambda stream: np.savez(stream, x=FRAMES[:, 0])),
        lambda: sound(FRAMES.ravel(), subtype="FLOAT"),
    ],
)
def test_the_frames_in_a_file_are_one_stream_with_the_state_kept(file):
    for content, signature, tensors in ((summing(), "", FED), (builders.accumulator(), "add", {})):
        workload = workload_of(content, signature, InputSet(files=(file(),), tensors=tensors))
        (outputs,) = reference.run(workload).outputs
        first, *last = sorted(outputs, key=lambda tensor: -tensor.data.ndim)
        assert np.abs(first.data).tolist() == FRAMES.cumsum(0).tolist()
        assert all(state.data.tolist() == FRAMES.sum(0).tolist() for state in last)


def test_frames_cuts_a_long_file_and_joins_single_ones():
    def lengths(files, frames):
        call = workload_of(builders.recurrent(), inputs=InputSet(files=files, frames=frames)).call
        return [call.stream.length(sample) if call.stream else 1 for sample in call.samples]

    assert lengths((npy(FRAMES),), 20) == [20, 20, 10]
    assert lengths((npy(FRAMES),), 7) == [7] * 7 + [1]
    assert lengths((npy(FRAMES[:3]),), 1) == [1, 1, 1]
    assert lengths(tuple(map(npy, FRAMES[:6])), 3) == [3, 3]
    assert lengths(tuple(map(npy, FRAMES[:2])), None) == [1, 1]
    assert lengths((sound(np.zeros(18)),), None) == [5]


@pytest.mark.parametrize(
    ("content", "inputs", "said"),
    [
        (summing, InputSet(tensors={"carry": Input(from_output="totl")}), "Did you mean 'total'"),
        (summing, InputSet(tensors=FED, frames=1), "needs a stream"),
        (summing, InputSet(tensors=FED | {"x": Input(from_output="y")}), "no input for the frames"),
        (growing, InputSet(tensors={"x": Input(from_output="y")}), r"\[4\], so it cannot feed"),
        (builders.strings, InputSet(frames=5), "takes strings"),
        (summing, InputSet(frames=10**9), "Use fewer frames"),
    ],
)
def test_a_stream_that_cannot_be_played_is_refused(content, inputs, said):
    with pytest.raises(UsageError, match=said):
        workload_of(content(), inputs=inputs)


@pytest.fixture(params=["classic", "litert"])
def runtime(request):
    found = {"classic": libraries.classic_host, "litert": libraries.litert_host}
    return libraries.runtime(found[request.param]())


@pytest.mark.parametrize("content", [builders.recurrent, gated, growing])
def test_the_runner_plays_a_stream_as_the_desktop_does(runtime, content):
    workload = workload_of(content(), inputs=InputSet(frames=6, samples=2))
    assert_same_outputs(launch(workload, runtime, "xnnpack"), workload)
    assert len(launch(workload, runtime, kind="timed").samples_ns) == 3


def test_an_earlier_step_may_be_a_stream(runtime):
    steps, inputs = (Step("add"), Step("read")), InputSet(files=(npy(FRAMES),), frames=50)
    workload = workload_of(builders.accumulator(), "read", inputs, steps=steps)
    measurement = launch(workload, runtime)
    assert measurement.outputs[0][0].data.tolist() == (FRAMES.sum(0) + FRAMES).tolist()
    assert_same_outputs(measurement, workload)


def test_an_error_that_builds_up_is_caught_only_over_the_stream():
    inputs = InputSet(tensors=FED, frames=200, samples=2)
    whole = workload_of(summing(), inputs=inputs)
    drifting = plugin.delegate(fault="wrong", tensor="Identity:1", gain=1, offset=2e-4)
    case = case_of(whole, libraries.runtime(libraries.classic_host()), drifting)
    rules = dict.fromkeys(("y", "total"), OutputRule(atol=1e-3))
    case = replace(case, inputs=inputs, model=replace(case.model, outputs=rules))
    verdicts = []
    for workload in (workloads.first_frames(whole), whole):
        measurement = launch(workload, case.runtime, drifting)
        judgement = judging.judge(case, workload, measurement)
        verdicts.append(judgement.accuracy.verdict)
    assert verdicts == ["match", "mismatch"]
    told = streams.qualified(case, judgement.accuracy, judgement.reference, measurement.outputs)
    assert "builds up over 200 frames" in told.message


def test_a_runner_without_streams_earns_no_match_on_the_first_frame():
    case = replace(case_of(workload_of(gated()), None), runner=Runner("benchmark_model"))
    assert streams.workload(case).call.samples[0][0].data.shape == (1, 4)
    assert streams.qualified(case, Accuracy("match", ""), (), ()).verdict == "inconclusive"


@pytest.mark.slow
@pytest.mark.parametrize(("name", "feeds"), [("vad_streaming", 0), ("dtln_1", 1)])
def test_public_streaming_models_match_and_their_faults_do_not(test_data, name, feeds):
    model = Model(name, File.at(test_data / "field" / "models" / f"{name}.tflite"))
    workload = workloads.workload(model, "", InputSet())
    assert len(workload.call.stream.feeds) == feeds
    case = case_of(workload, libraries.runtime(libraries.litert_host()), "xnnpack")
    healthy = launch(workload, case.runtime, "xnnpack")
    assert judging.judge(case, workload, healthy).accuracy.verdict == "match"
    # These are the outputs of a delegate that forgets the state between frames.
    stream, forgetful = workload.call.stream, []
    for sample, (_, *state) in zip(workload.call.samples, healthy.outputs, strict=True):
        frames = [stream.frame(sample, index) for index in range(stream.length(sample))]
        alone = reference.run(workloads.of_samples(model.path, None, frames)).outputs
        forgetful.append((replace(alone[0][0], data=np.stack([o[0].data for o in alone])), *state))
    broken = replace(healthy, outputs=tuple(forgetful))
    assert judging.judge(case, workload, broken).accuracy.verdict == "mismatch"
