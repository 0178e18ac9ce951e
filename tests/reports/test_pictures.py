import base64
import io
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

from farm.records.accuracy import Accuracy, Box, OutputVerdict, TaskVerdict
from farm.records.tensors import Tensor
from farm.reports import pictures
from farm.reports.evidence import examine
from tests.reports import scenes


def evidence(expected, actual, tolerance=0.01, **quantisation):
    verdict = OutputVerdict("y", "mismatch", tolerance=tolerance)
    sides = (Tensor("y", side, **quantisation) for side in (expected, actual))
    with np.errstate(all="ignore"):
        return examine(verdict, *sides)


def pixels(source):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(source.split(",")[1]))).convert("L"))


def draw(store, expected, actual, task=None, image=None):
    wrong = scenes.result(verdict="mismatch")
    accuracy = replace(wrong.accuracy, task=task and TaskVerdict(task, 0.5, "", "y"))
    (stored,) = scenes.record(store, [replace(wrong, accuracy=accuracy)])
    if expected is not None:
        scenes.add_tensors(store, stored, expected, actual, image)
    return pictures.draw(store, stored.id, accuracy)


@pytest.mark.parametrize("channels_first", [False, True])
def test_one_wrong_value_in_a_large_image_stays_in_sight(channels_first):
    expected = np.zeros((1, 640, 480, 3), np.float32)
    actual = expected.copy()
    actual[0, 321, 7, 2] = 1
    order = (0, 3, 1, 2) if channels_first else (0, 1, 2, 3)
    found = evidence(expected.transpose(order), actual.transpose(order))
    assert found.maps.layout == "640 × 480, channel 2, the worst of 3"
    assert np.argwhere(pixels(found.maps.difference) > 128).tolist() == [[321 // 4, 7 // 3]]
    assert (found.histogram.over, len(found.worst)) == (1, 1)


def test_a_vector_that_is_right_only_at_its_start_shows_where():
    expected = np.ones((1, 64), np.float32)
    found = evidence(expected, np.where(np.arange(64) < 4, expected, 0))
    assert (pixels(found.maps.difference).ravel() > 128).tolist() == [False] * 4 + [True] * 60


def test_quantised_values_are_dequantised_and_do_not_wrap():
    found = evidence(np.uint8([1, 200]), np.uint8([1, 0]), scale=0.5, zero_point=100)
    assert found.worst == (("[1]", "50", "-50", "100"),)


def test_strings_and_shapes_are_told_in_words():
    words = evidence(np.array([b"a", b"b"], object), np.array([b"a", b"\xff"], object))
    assert words.worst == (("[1]", "b", "\\xff", "differs"),)
    assert "float64 [2, 3]" in evidence(np.zeros((3, 2)), np.zeros((2, 3))).remark


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.data())
def test_any_pair_of_tensors_is_drawn_and_every_value_is_counted(data):
    dtype = data.draw(
        st.sampled_from(["float16", "float32", "float64", "int64", "bool", "complex64"])
    )
    shape = data.draw(arrays.array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=5))
    expected, actual = (data.draw(arrays.arrays(dtype, shape)) for _ in range(2))
    tolerance = data.draw(st.sampled_from([None, 0, 1e-30, 0.01, 1e30, np.inf, np.nan]))
    if histogram := evidence(expected, actual, tolerance).histogram:
        bars = (histogram.exact, *histogram.bars, histogram.not_finite)
        assert sum(bar.count for bar in bars) == expected.size
        assert histogram.tolerance_at is None or 0 <= histogram.tolerance_at <= 1


def test_top_classes_stand_side_by_side(store):
    expected = np.float32([[0.5, 0.2, 0.1, 0.1, 0.06, 0.04]])
    reference, device = draw(store, expected, expected[:, ::-1], "classifier").top
    assert [score.label for score in reference] == [0, 1, 2, 3, 4]
    assert [(score.label, score.shared) for score in device[:2]] == [(5, False), (4, True)]


def test_boxes_come_surest_first_and_say_which_the_other_side_has(store):
    cat, dog = Box(0, 0, 0.5, 0.5, 1, 0.4), Box(0.5, 0.5, 1, 1, 2, 0.9)
    found = (replace(dog, label=3), replace(cat, right=0.52))
    task = TaskVerdict("yolo", 0.5, "", "y", 0, (cat, dog), found)
    reference, device = pictures.draw(store, 1, Accuracy("mismatch", task=task)).boxes
    assert [(one.box.label, one.shared) for one in reference] == [(2, False), (1, True)]
    assert [(one.box.label, one.shared) for one in device] == [(3, False), (1, True)]


@pytest.mark.parametrize(("gain", "high", "clipped"), [(2, 126, False), (1000, 63, True)])
def test_the_maps_share_a_scale_unless_the_reference_would_vanish(gain, high, clipped):
    expected = np.arange(64, dtype=np.float32)
    maps = evidence(expected, expected * gain).maps
    assert (maps.low, maps.high, maps.clipped) == (0, high, clipped)


def test_masks_show_where_they_differ(store):
    expected = np.zeros((1, 32, 32, 1), np.float32)
    expected[0, :16] = 0.9
    actual = expected.copy()
    actual[0, :, 16:] = 0
    masks = draw(store, expected, actual, "mask", np.zeros((1, 32, 32, 3), np.uint8)).masks
    half = len(pixels(masks[0])) // 2
    centres = slice(half // 2, None, half)
    quarters = [(pixels(mask)[centres, centres] > 60).tolist() for mask in masks]
    assert quarters == [[[1, 1], [0, 0]], [[1, 0], [0, 0]], [[0, 1], [0, 0]]]


def test_pruned_tensors_are_said_to_be_gone(store):
    assert "pruned" in draw(store, None, None, "classifier").outputs[0].remark
