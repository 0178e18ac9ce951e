from itertools import combinations

import numpy as np
import pytest

from farm.models import reference, workloads
from farm.models.description import describe
from farm.records.files import File
from farm.records.models import InputSet, Model
from tests import builders


def generated(content, **settings):
    return workloads.workload(builders.model(content), "", InputSet(**settings))


def values(workload, name):
    return [t.data for sample in workload.call.samples for t in sample if t.name == name]


def all_differ(arrays):
    return not any(np.array_equal(a, b) for a, b in combinations(arrays, 2))


def outputs(workload):
    found = reference.run(workload, "builtin")
    assert not found.failure
    return [sample[0].data for sample in found.outputs]


def through(kind, *inputs, result=(1,), dtype="float32", **fields):
    """One operator. An operand is a constant array, or an input's (name, shape, dtype)."""
    graph = builders.Graph()
    operands = [
        graph.input(*one) if isinstance(one, tuple) else graph.constant(one, one.dtype.name)
        for one in inputs
    ]
    graph.output("y", graph.op(kind, operands, result, dtype, **fields))
    return builders.build(graph)


def test_a_seed_always_gives_the_same_inputs_and_another_gives_others():
    first, again, other = (generated(builders.conv_net(), seed=seed) for seed in (0, 0, -1))
    assert first.inputs_sha256 == again.inputs_sha256 != other.inputs_sha256


@pytest.mark.parametrize("shape", [(1, 32, 32, 3), (1, 3, 32, 32), (1, 4, 32, 32, 3), (1, 400)])
def test_inputs_are_not_white_noise(shape):
    samples = values(generated(builders.chain("ABS", shape=shape)), "x")
    assert all_differ(samples)
    rows = np.moveaxis(samples[1], shape.index(max(shape)), 0)
    assert np.corrcoef(rows[1:].ravel(), rows[:-1].ravel())[0, 1] > 0.5


@pytest.mark.parametrize("int8", [False, True])
def test_a_classifier_answers_each_sample_differently(int8):
    assert all_differ(outputs(generated(builders.conv_net(int8=int8))))


TABLE = np.arange(15, dtype=np.float32).reshape(5, 3)
X = ("x", (2, 6))


@pytest.mark.parametrize(
    "content",
    [
        builders.lookup(rows=5, count=1),
        builders.strings(),
        through("GATHER", TABLE, ("i", (9,), "int64"), result=(5, 9), options="Gather", axis=1),
        through("GATHER_ND", TABLE, ("i", (9, 2), "int32"), result=(9,)),
        through("EMBEDDING_LOOKUP", ("i", (9,), "int32"), TABLE, result=(9, 3)),
        through("RESHAPE", X, ("shape", (2,), "int32"), result=(4, 3)),
        through("TILE", X, ("times", (2,), "int32"), result=(4, 6)),
        through("TRANSPOSE", X, ("order", (2,), "int32"), result=(6, 2)),
        through("PAD", X, ("pads", (2, 2), "int32"), result=(4, 9)),
        through("SUM", X, ("axis", (1,), "int32"), result=(6,), options="Reducer"),
        through("SLICE", X, ("begin", (2,), "int32"), ("size", (2,), "int32"), result=(1, 3)),
        through(
            "FLOOR_DIV", ("a", (40,), "int32"), ("b", (40,), "int32"), result=(40,), dtype="int32"
        ),
        through("LOG", X, result=(2, 6)),
    ],
    ids=lambda content: describe(File.of("m", content)).signatures[0].operators[0],
)
def test_indices_shapes_and_divisors_are_valid(content):
    workload = generated(content)
    results = outputs(workload)
    assert all_differ(results)
    assert results[0].shape == describe(workload.model).signatures[0].outputs[0].spec.shape
    assert results[0].dtype == object or np.isfinite(results).all()


def test_an_index_is_followed_through_casts_reshapes_and_offsets():
    graph = builders.Graph()
    ids = graph.op("CAST", [graph.input("ids", (1, 200))], (1, 200), "int32")
    ids = graph.op("RESHAPE", [ids, graph.constant([200], "int32")], (200,), "int32")
    ids = graph.op("ADD", [ids, graph.constant([2], "int32")], (200,), "int32", "Add")
    graph.output("y", graph.op("GATHER", [graph.constant(TABLE), ids], (200, 3), options="Gather"))
    assert set(np.ravel(values(generated(builders.build(graph)), "ids"))) == {0, 1, 2}


def test_levels_that_are_scaled_into_indices_stay_fractions():
    graph = builders.Graph()
    scaled = graph.op("MUL", [graph.input("x", (200,)), graph.constant([8])], (200,), options="Mul")
    ids = graph.op("CAST", [scaled], (200,), "int32")
    graph.output("y", graph.op("GATHER", [graph.constant(TABLE), ids], (200, 3), options="Gather"))
    levels = np.ravel(values(generated(builders.build(graph)), "x"))
    assert 0 <= levels.min() < levels.max() <= 0.5 and len(set(levels)) > 100


def test_masks_keep_a_prefix_and_positions_count_up():
    graph = builders.Graph()
    names = ("attention_mask", "position_ids")
    operands = [graph.input(name, (1, 16), "int32") for name in names]
    graph.output("y", graph.op("MUL", operands, (1, 16), "int32", "Mul"))
    workload = generated(builders.build(graph))
    masks = values(workload, "attention_mask")
    assert all_differ(masks)
    assert all(m[0, 0] == 1 and m[0, -1] == 0 and (np.diff(m) <= 0).all() for m in masks)
    assert values(workload, "position_ids")[0].tolist() == [list(range(16))]


def test_a_mask_that_is_added_to_scores_is_causal_and_zero_where_it_attends():
    shape = (1, 1, 8, 8)
    content = through("ADD", ("scores", shape), ("mask", shape), result=shape, options="Add")
    mask = values(generated(content), "mask")[0][0, 0]
    assert (mask[:, 0] == 0).all() and (mask[np.triu_indices(8, 1)] < -1000).all()


def test_a_model_that_scales_its_own_pixels_gets_0_to_255():
    graph, shape = builders.Graph(), (1, 16, 16, 3)
    x = graph.op("MUL", [graph.input("x", shape), graph.constant([1 / 255])], shape)
    graph.output("y", graph.op("CONV_2D", [x, graph.constant(np.ones((3, 1, 1, 3))), -1], shape))
    pixels = np.array(values(generated(builders.build(graph)), "x"))
    assert pixels.min() >= 0 and 128 < pixels.max() <= 255


@pytest.mark.parametrize(
    ("declared", "used"),
    [((-1, -1, -1, 3), (1, 256, 256, 3)), ((-1, -1), (1, 32)), ((-1, 128, 4), (1, 128, 4))],
)
def test_open_axes_get_a_usual_size(declared, used):
    assert values(generated(builders.chain("ABS", shape=declared)), "x")[0].shape == used


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("resnet8_float", (0, 255)),
        ("selfie_segmentation_custom_op", (0, 1)),
        ("mobilenet_v1_025_224_float", (-1, 1)),
    ],
)
def test_the_pixel_range_is_read_from_the_first_convolution(test_data, name, pixels):
    description = describe(File.at(test_data / "models" / f"{name}.tflite"))
    assert description.signatures[0].inputs[0].domain.range == pixels


@pytest.mark.slow
def test_public_models_run_and_respond(test_data):
    failing, unmoved = set(), set()
    for path in sorted((test_data / "models").glob("*.tflite")):
        model = Model(path.stem, File.at(path))
        for call in workloads.calls(model):
            workload = workloads.workload(model, call, InputSet())
            if workload.needs_flex:
                continue
            if (found := reference.run(workload, "xnnpack")).failure:
                failing.add(path.stem)
            elif not any(
                all_differ([t.data for t in one]) for one in zip(*found.outputs, strict=True)
            ):
                unmoved.add(f"{path.stem} {call}".strip())
    # Two have unknown custom operators, and one has invalid quantisation.
    assert failing == {"nl_bool_output", "lstm_mnist_edgetpu", "person_detect_int8"}
    # Two give a constant under every kernel set, and untrained weights are zero.
    untrained = {"training_builtin infer", "training_save_restore_flex infer"}
    assert unmoved == {"einsum_a16w8", "keyword_svdf_int16in", *untrained}
