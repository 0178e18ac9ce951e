import io
import zipfile

import numpy as np
import pytest

from farm.models import workloads
from farm.models.description import describe
from farm.models.tflite import flatbuffer
from farm.records.errors import ModelError, UsageError
from farm.records.files import File
from farm.records.models import InputSet
from tests import builders


def described(content, name="model.tflite"):
    return describe(File.of(name, content))


def archive(*names):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as zipped:
        for name in names:
            zipped.writestr(name, name)
    return stream.getvalue()


def test_ports_have_the_signatures_names_and_the_subgraphs_positions():
    (signature,) = described(builders.two_inputs(shape=(-1, 4))).signatures
    assert signature.key == "serving_default"
    assert [(port.name, port.position) for port in signature.inputs] == [("a", 1), ("b", 0)]
    assert signature.inputs[0].tensor_name == "serving_default_a:0"
    assert signature.inputs[0].shape_text == "[?,4]"
    assert signature.operators == ("ADD", "SUB")


def test_tensors_without_names_or_with_one_name_are_told_apart():
    graph = builders.Graph(None)
    operands = [graph.input("a", (2,)), graph.input("b", (2,))]
    for kind in ("ADD", "SUB"):
        graph.output(kind, graph.op(kind, operands, (2,)))
    for tensor, name in zip(graph.tensors, ("", "", "same", "same"), strict=True):
        tensor.name = name
    (signature,) = described(builders.build(graph)).signatures
    assert [port.name for port in signature.inputs] == ["input_0", "input_1"]
    assert [port.name for port in signature.outputs] == ["same#0", "same#1"]


def test_only_the_signature_that_uses_flex_needs_it():
    model = builders.model(builders.two_signatures(second="FlexMul"))
    assert [s.flex for s in describe(model.path).signatures] == [(), ("FlexMul",)]
    needs = [workloads.workload(model, key, InputSet()).needs_flex for key in ("add", "mul")]
    assert needs == [False, True]


@pytest.mark.parametrize(
    ("make", "state"),
    [
        (builders.recurrent, ("1 variable tensor",)),
        (builders.accumulator, ("1 resource variable",)),
        (builders.loop, ()),
    ],
)
def test_state_is_found(make, state):
    assert described(make()).signatures[0].state == state


@pytest.mark.parametrize(("seed", "random"), [(0, ("RANDOM_UNIFORM",)), (7, ())])
def test_only_unseeded_generators_count_as_random(seed, random):
    graph = builders.Graph()
    shape = graph.constant([4], "int32")
    graph.output("y", graph.op("RANDOM_UNIFORM", [shape], (4,), options="Random", seed=seed))
    assert described(builders.build(graph)).signatures[0].random == random


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.tflite", b"", "is empty"),
        ("b.tflite", b"hello, this is text", "not a TFLite model"),
        ("c.tflite", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("d.tflite", b"\n<!DOCTYPE html><html>", "web page"),
        ("e.tflite", b"\x89HDF\r\n\x1a\n", "from_keras_model"),
        ("f.H5", b"anything", "Keras"),
        ("g.onnx", b"\x1f\x8b\x08", "named like an ONNX"),
        ("h.pth", archive("m/data.pkl"), "PyTorch checkpoint"),
        ("i.pt", archive("m/data.pkl", "m/constants.pkl"), "_save_for_lite_interpreter"),
        ("j.task", archive("detector.tflite"), "Unzip"),
        ("k.ptl", archive("m/bytecode.pkl")[:40], "cut off"),
    ],
    # A zip file holds the time, which would give each worker of `-n` other ids.
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_file_that_is_no_model_is_told_what_it_is(name, content, said):
    with pytest.raises(ModelError, match=f"{name}.*{said}"):
        described(content, name)


def test_a_truncated_model_is_refused():
    content = builders.conv_net()
    for length in (8, 9, 100, len(content) // 2, len(content) - 64):
        with pytest.raises(ModelError, match=r"truncated|damaged"):
            described(content[:length])


def test_a_missing_tensor_is_named_as_damage():
    graph = builders.Graph()
    graph.output("y", graph.op("ABS", [99], (1,)))
    with pytest.raises(ModelError, match="operator 0 uses a tensor that does not exist"):
        described(builders.build(graph))


def test_weights_shorter_than_their_shape_are_damage():
    model = flatbuffer.load(File.of("m", builders.chain("ADD")))
    model.buffers[1].data = model.buffers[1].data[:4]
    with pytest.raises(ModelError, match="needs 16 bytes and has 4"):
        described(flatbuffer.pack(model))


def test_a_huge_tensor_is_refused_from_its_declaration():
    with pytest.raises(ModelError, match=r"\[100000, 100000, 100, 4\].*limit.*1 GiB"):
        described(builders.chain("ABS", shape=(100_000, 100_000, 100, 4)))


@pytest.mark.parametrize("make", [builders.lookup, builders.loop, builders.accumulator])
def test_corruption_never_raises_anything_else(make):
    random, refused = np.random.RandomState(0), 0
    for _ in range(60):
        content = bytearray(make())
        content[random.randint(8, len(content))] = random.choice([0, 1, 16, 127, 255])
        model = builders.model(bytes(content))
        try:
            for call in workloads.calls(model):
                workloads.workload(model, call, InputSet(samples=1))
        except UsageError:
            refused += 1
    assert 0 < refused < 60


def test_normalisation_comes_from_the_metadata(test_data):
    description = describe(File.at(test_data / "models" / "deeplabv3_257_float.tflite"))
    domain = description.signatures[0].inputs[0].domain
    assert (domain.mean, domain.std) == ((127.5,), (127.5,))
