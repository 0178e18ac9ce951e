"""Decisions are judged by their margins, on small models with the desktop's real kernels."""

from dataclasses import replace

import numpy as np
import pytest

from farm.measuring import judging
from farm.models import reference, workloads
from farm.models.calibration import decisions
from farm.records.tensors import Tensor
from tests import builders

ROWS, CLASSES = 20, 4


def argmax_of_weights():
    """Scores that are the inputs, times weights that change nothing, and the best of each row."""
    graph = builders.Graph()
    operands = [
        graph.input("x", (ROWS, CLASSES)),
        graph.constant(np.eye(CLASSES)),
        graph.constant(np.zeros(CLASSES)),
    ]
    logits = graph.op("FULLY_CONNECTED", operands, (ROWS, CLASSES), options="FullyConnected")
    chances = graph.op("SOFTMAX", [logits], (ROWS, CLASSES), options="Softmax", beta=1.0)
    operands = [chances, graph.constant(1, "int32")]
    best = graph.op("ARG_MAX", operands, (ROWS,), "int64", options="ArgMax", outputType=4)
    graph.output("best", best)
    return builders.model(builders.build(graph)).path


@pytest.fixture(scope="module")
def workload():
    """Row 0 is a close call in fp32. Row 1 is one only in fp16, and all others are firm."""
    logits = np.zeros((ROWS, CLASSES), np.float32)
    logits[np.arange(ROWS), np.arange(ROWS) % CLASSES] = 5
    logits[0, 1], logits[1, 2] = 5 - 1e-4, 5 - 0.02
    return workloads.of_samples(argmax_of_weights(), None, [(Tensor("x", logits),)])


def verdict_with(workload, row, fp16):
    ((best,),) = reference.run(workload).outputs
    data = best.data.copy()
    data[row] = (data[row] + 1) % CLASSES
    outputs = [(replace(best, data=data),)]
    return judging.judge_outputs(workload, judging.Terms("gpu", fp16), outputs).accuracy.verdict


@pytest.mark.parametrize(
    ("row", "fp16", "verdict"),
    [(0, False, "match"), (1, False, "mismatch"), (1, True, "match"), (2, True, "mismatch")],
)
def test_a_close_call_may_differ_and_a_firm_decision_may_not(workload, row, fp16, verdict):
    assert verdict_with(workload, row, fp16) == verdict


def test_the_model_is_split_after_its_last_weights(workload):
    split = decisions.split(workload, "xnnpack", ["best"])
    (labels, logits), *_ = split.centre
    assert np.array_equal(logits.data, workload.call.samples[0][0].data)
    runs = split.decided(0, strength=1, fp16=False, count=4)
    assert len(runs) == 4 and all(np.array_equal(run[0].data[1:], labels.data[1:]) for run in runs)


def test_a_format_that_cannot_be_split_has_its_inputs_stressed(workload, monkeypatch):
    monkeypatch.setattr(decisions, "split", lambda *_: None)
    (x,) = workload.call.samples[0]
    other = workloads.with_samples(workload, [(replace(x, data=x.data * 2),)])
    assert [verdict_with(other, row, False) for row in (0, 1)] == ["match", "mismatch"]
