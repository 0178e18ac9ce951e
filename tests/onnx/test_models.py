"""ONNX files as they are read: descriptions, generated inputs, references and bad input."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.models import formats, reference, workloads
from farm.models.description import describe
from farm.models.onnx import extra, loading
from farm.records.errors import ModelError
from farm.records.files import File
from farm.records.models import Input, InputSet, Model
from tests.onnx import builders
from tests.onnx.builders import INT64, build, node, normal, value

EXTERNAL = {"save_as_external_data": True, "size_threshold": 0}


def file_of(model):
    return File.of("m.onnx", model.SerializeToString())


def workload(file, inputs=InputSet()):
    return workloads.workload(Model("m", file), "", inputs)


def shapes(made):
    return {tensor.name: tensor.data.shape for tensor in made.call.samples[0]}


def with_external_data(folder, location="weights.bin", seed=0):
    (folder / location).parent.mkdir(parents=True, exist_ok=True)
    model = builders.conv_net(seed=seed)
    return builders.save(folder / "net.onnx", model, location=location, **EXTERNAL)


def test_tokens_and_masks_are_valid_and_named_axes_follow_a_given_shape():
    file = file_of(builders.encoder())
    ids, mask = describe(file).signatures[0].inputs
    assert (ids.shape_text, ids.domain.range) == ("[batch,sequence]", (0, 49))
    assert mask.domain.role == "mask"
    assert set(shapes(workload(file)).values()) == {(1, 32)}
    given = InputSet(tensors={"input_ids": Input(shape=(2, 7))})
    assert set(shapes(workload(file, given)).values()) == {(2, 7)}
    assert reference.run(workload(file)).outputs[0][0].data.shape == (1, 32, 16)


def test_a_picture_gets_its_channels_from_the_weights_and_a_usual_size():
    file = file_of(builders.conv_net(("n", "c", "h", "w")))
    assert shapes(workload(file)) == {"image": (1, 3, 256, 256)}


def test_sizes_that_the_model_refuses_are_passed_over():
    nodes = [node("Add", ["features", "positions"], ["y"])]
    inputs = [value("features", ["batch", 4, "frames"])]
    model = build(nodes, inputs, [value("y", None)], {"positions": normal(0, 4, 3000)})
    assert shapes(workload(file_of(model))) == {"features": (1, 4, 3000)}


def test_a_decoders_mask_covers_its_past_and_its_tokens():
    inputs = [
        value("input_ids", ["batch_size", "sequence_length"], INT64),
        value("attention_mask", ["batch_size", "past_sequence_length + 1"], INT64),
        value("past_key", ["batch_size", 2, "past_sequence_length", 8]),
    ]
    model = build([node("Relu", ["past_key"], ["y"])], inputs, [value("y", None)])
    assert list(shapes(workload(file_of(model))).values()) == [(1, 32), (1, 64), (1, 2, 32, 8)]


def test_lone_numbers_get_the_values_of_parameters():
    inputs = [value("x", [8]), value("fmin", []), value("fmax", []), value("sr", [], INT64)]
    model = build([node("Clip", ["x", "fmin", "fmax"], ["y"])], inputs, [value("y", [8])])
    for _, low, high, rate in workload(file_of(model)).call.samples:
        assert 0 < low.data < high.data and rate.data == 16_000


def test_quantised_ends_have_their_scales():
    made = workload(file_of(builders.quantised()))
    (image,), (features,) = made.call.samples[0], reference.run(made).outputs[0]
    assert (image.scale, image.zero_point) == (1 / 128, 128)
    assert (round(features.scale, 6), features.zero_point) == (0.02, 128)


def test_the_fp16_kernels_round_and_the_others_do_not():
    made = workload(file_of(builders.conv_net()))
    exact, plain, half = (
        reference.run(made, kernels).outputs[0][0].data
        for kernels in ("optimised", "unoptimised", "fp16")
    )
    assert np.abs(plain - exact).max() < 1e-5 < np.abs(half - exact).max() < 1e-2


def test_dynamic_quantisation_is_rounded_otherwise_by_the_second_kernels():
    nodes = [
        node("Gather", ["table", "ids"], ["embedded"]),
        node("DynamicQuantizeLinear", ["embedded"], ["steps", "scale", "zero"]),
    ]
    outputs = [value("steps", [32, 16], onnx.TensorProto.UINT8)]
    model = build(nodes, [value("ids", [32], INT64)], outputs, {"table": normal(0, 50, 16)})
    exact, other = (
        reference.run(workload(file_of(model)), kernels).outputs[0][0].data.astype(int)
        for kernels in ("optimised", "unoptimised")
    )
    assert np.abs(other - exact).max() == 1


def test_an_output_that_is_no_tensor_is_left_out_with_a_remark():
    nodes = [node("Relu", ["x"], ["y"]), node("SequenceConstruct", ["y"], ["listed"])]
    listed = onnx.helper.make_tensor_sequence_value_info("listed", builders.FLOAT, None)
    made = workload(file_of(build(nodes, [value("x", [4])], [value("y", [4]), listed])))
    assert made.call.output_names == ("y",)
    assert "'listed' is not compared" in formats.of(made.model).reference_notes(made)[0]


@pytest.mark.parametrize("make", [builders.encoder, builders.loop])
def test_an_ort_file_is_described_and_computed_as_its_source(make, tmp_path):
    source, converted = file_of(make()), File.at(builders.save_as_ort(tmp_path / "m.ort", make()))
    assert describe(converted).signatures[0].inputs == describe(source).signatures[0].inputs
    expected, found = (
        reference.run(workload(one)).outputs[0][0].data for one in (source, converted)
    )
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_external_data_is_part_of_the_models_hash_and_size(tmp_path):
    paths = [
        with_external_data(tmp_path / name, "data/w.bin", seed)
        for name, seed in (("first", 0), ("same", 0), ("retrained", 1))
    ]
    assert len({File.at(path).sha256 for path in paths}) == 1
    first, same, retrained = (formats.whole(File.at(path)) for path in paths)
    assert first == same != retrained
    assert first.size > (tmp_path / "first/data/w.bin").stat().st_size
    inline = file_of(builders.conv_net())
    expected, found = (reference.run(workload(one)).outputs[0][0].data for one in (inline, first))
    assert np.array_equal(found, expected)


def pointing_at(path, location):
    model = onnx.load(path, load_external_data=False)
    loading.relocate(model, {"weights.bin": str(location)})
    path.write_bytes(model.SerializeToString())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda model, data: data.unlink(), "weights.bin is missing"),
        (lambda model, data: data.write_bytes(b"short"), "It is cut off"),
        (lambda model, data: pointing_at(model, "../outside.bin"), "outside the model's folder"),
        (lambda model, data: pointing_at(model, data), "outside the model's folder"),
        (lambda model, data: (data.unlink(), data.symlink_to("../outside.bin")), "outside"),
    ],
)
def test_bad_external_data_is_named(tmp_path, spoil, message):
    path = with_external_data(tmp_path / "model")
    (tmp_path / "outside.bin").write_bytes((tmp_path / "model/weights.bin").read_bytes())
    spoil(path, tmp_path / "model/weights.bin")
    with pytest.raises(ModelError, match=message):
        describe(formats.whole(File.at(path)))


@pytest.mark.parametrize("options", [{"opset": 99}, {"ir_version": 99}])
def test_a_model_from_the_future_is_refused(options):
    with pytest.raises(ModelError, match="99, which is newer than the runtime"):
        describe(file_of(builders.conv_net(**options)))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.floats(0, 0.9999))
def test_a_truncated_file_is_refused_wherever_it_ends(share):
    content = builders.conv_net().SerializeToString()
    with pytest.raises(ModelError, match=r"truncated|empty|cut off"):
        describe(File.of("m.onnx", content[: int(share * len(content))]))


def test_a_truncated_ort_file_is_refused(tmp_path):
    content = builders.save_as_ort(tmp_path / "m.ort", builders.conv_net()).read_bytes()
    for size in (9, len(content) // 2, len(content) - 40):
        with pytest.raises(ModelError, match="truncated"):
            describe(File.of("m.ort", content[:size]))


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(extra, "installed", lambda: "")
    with pytest.raises(ModelError, match=r"pip install '\.\[onnx\]'"):
        describe(file_of(builders.conv_net(seed=7)))
