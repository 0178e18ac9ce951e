import numpy as np
import pytest

from farm.models import reference, workloads
from farm.models.description import describe
from farm.models.tflite import flatbuffer
from farm.models.tflite.cutting import TfliteCutter
from farm.records.files import File
from farm.records.models import InputSet, Model
from farm.records.tensors import Tensor
from tests import builders


def in_pieces(model, key, size):
    """Runs the model as consecutive cuts, each fed by those before it, and as a whole."""
    whole = workloads.first_frames(workloads.workload(model, key, InputSet(samples=1)))
    signature = describe(model.path).signature(key)
    cutter = TfliteCutter(model.path, signature.subgraph)
    given = zip(signature.inputs, whole.call.samples[0], strict=True)
    values = {cutter.graph_inputs[port.position]: tensor.data for port, tensor in given}
    for start in range(0, len(cutter.operators), size):
        window = cutter.operators[start : start + size]
        inputs, outputs = cutter.inputs(window), cutter.outputs(window)
        if not outputs:
            continue
        file = File.of("cut", cutter.cut(window, {t: values[t].shape for t in inputs}, outputs))
        sample = tuple(Tensor("", values[tensor]) for tensor in inputs)
        found = reference.run(workloads.of_samples(file, None, [sample]), "builtin", keep=False)
        assert not found.failure
        values |= {t: out.data for t, out in zip(outputs, found.outputs[0], strict=True)}
    graph = flatbuffer.load(model.path).subgraphs[signature.subgraph]
    expected = reference.run(whole, "builtin").outputs[0]
    for port, tensor in zip(signature.outputs, expected, strict=True):
        np.testing.assert_array_equal(values[graph.outputs[port.position]], tensor.data)


@pytest.mark.parametrize(
    ("content", "key"),
    [
        (builders.multi_output(), ""),
        (builders.conv_net(int8=True), ""),
        (builders.loop(), ""),
        (builders.recurrent(), ""),
        (builders.strings(), ""),
        (builders.data_dependent(), ""),
        (builders.accumulator(), "read"),
    ],
    ids=["branches", "int8", "control flow", "variable tensor", "strings", "dynamic", "resource"],
)
@pytest.mark.parametrize("size", [1, 5])
def test_the_pieces_compute_exactly_what_the_whole_does(content, key, size):
    in_pieces(builders.model(content), key, size)


@pytest.mark.parametrize(
    "name", ["face_detection_fp16", "dynamic_shapes_empty_output", "mnist_lstm_float"]
)
def test_so_do_the_pieces_of_public_models(test_data, name):
    in_pieces(Model(name, File.at(test_data / "models" / f"{name}.tflite")), "", 7)


def test_a_cut_has_only_its_own_weights_and_leaves_the_model_as_it_was():
    content = builders.conv_net(depth=6)
    cutter = TfliteCutter(File.of("m", content), 0)
    arguments = ([2], dict.fromkeys(cutter.inputs([2])), cutter.outputs([2]))
    cut = cutter.cut(*arguments)
    assert len(cut) < len(content) / 8
    assert cutter.cut(*arguments) == cut
