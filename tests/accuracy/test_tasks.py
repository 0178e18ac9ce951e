from typing import get_args

import numpy as np
import pytest

from farm.accuracy import movement, tasks, written
from farm.accuracy.tasks import agreement
from farm.records.accuracy import Task
from tests.accuracy.judged import judge, sample, values

IMAGE = sample(np.zeros((1, 64, 64, 3), np.float32))


def detections(order=(0, 1, 2), junk=0.0, count=3):
    """Three of five rows are valid. The outputs are in a newer converter's order."""
    rows = np.array([[0, 0, 0.4, 0.4, 1, 0.9], [0.5, 0.5, 1, 1, 7, 0.6], [0, 0.6, 0.3, 1, 1, 0.6]])
    rows = np.vstack([rows[list(order)], np.full((2, 6), junk)]).astype(np.float32)[None]
    named = {"scores": rows[..., 5], "boxes": rows[..., :4], "count": np.float32([count])}
    return {name: data.copy() for name, data in (named | {"classes": rows[..., 4]}).items()}


def compare(expected, actual, task=None):
    return agreement.compare(task, IMAGE, [sample(expected)], [sample(actual)])


@pytest.mark.parametrize("junk", [1e30, np.nan])
def test_a_detectors_rows_are_a_set_that_ends_at_the_count(junk):
    actual = detections(order=(0, 2, 1), junk=junk)
    assert judge(detections(junk=-5), actual).verdict == "match"
    found = compare(detections(), actual)
    assert (found.task, found.agreement, len(found.device_boxes)) == ("ssd", 1, 3)


@pytest.mark.parametrize(
    ("name", "index", "value"),
    [("classes", (0, 1), 2), ("boxes", (0, 0, 2), 0.1), ("count", 0, 2), ("count", 0, np.nan)],
)
def test_a_wrong_detection_is_a_mismatch(name, index, value):
    actual = detections()
    actual[name][index] = value
    assert judge(detections(), actual).verdict == "mismatch"
    assert compare(detections(), actual).agreement < 1


@pytest.mark.parametrize(
    ("name", "value"),
    [("boxes", np.nan), ("boxes", [np.nan, 0, 1, 1]), ("boxes", 0), ("classes", 0)],
)
def test_the_last_row_of_a_full_list_may_not_be_junk(name, value):
    expected, actual = detections(count=5), detections(count=5)
    for one in (expected, actual):
        one["boxes"][0, 3:], one["classes"][0, 3:] = [[0, 0, 1, 0.2], [0.8, 0, 1, 1]], 5
        one["scores"][0, 3:] = 0.5, 0.4
    actual[name][0, 4] = value
    assert judge(expected, actual).verdict == "mismatch"


def yolo_v8(scale=1.0):
    """84 candidates for 64 pixels. Two overlap, and one of another class lies elsewhere."""
    raw = np.full((1, 7, 84), 0.01, np.float32)
    raw[0, :, 3] = [0.25, 0.5, 0.2, 0.4, 0.9, 0, 0]
    raw[0, :, 4] = [0.26, 0.5, 0.2, 0.4, 0.8, 0, 0]
    raw[0, :, 50] = [0.8, 0.8, 0.2, 0.2, 0, 0, 0.5]
    raw[0, :4] *= scale
    return raw


@pytest.mark.parametrize("scale", [1, 64])
def test_raw_yolo_is_compared_after_suppression(scale):
    found = compare(yolo_v8(scale), yolo_v8(scale) + 1e-7)
    assert (found.task, found.message) == ("yolo", "The same boxes after NMS: 2 of 2.")
    best = found.reference_boxes[0]
    assert (best.top, best.left, best.bottom, best.right) == pytest.approx((0.3, 0.15, 0.7, 0.35))
    missing = yolo_v8(scale)
    missing[0, 6, 50] = 0
    assert compare(yolo_v8(scale), missing).agreement == 0.5


def test_older_yolo_multiplies_by_objectness():
    raw = np.zeros((1, 252, 7), np.float32)
    raw[0, :2] = [[0.5, 0.5, 0.2, 0.2, 0.9, 0.1, 0.8], [0.2, 0.2, 0.1, 0.1, 0.1, 0.9, 0]]
    (box,) = compare(raw, raw).device_boxes
    assert (box.label, box.score) == (1, pytest.approx(0.72))


def test_a_classifier_is_compared_by_its_top_classes_and_ties_agree():
    expected = np.float32([[0.4, 0.3, 0.1, 0.1, 0.1, 0]])
    tied = compare(expected, np.float32([[0.4, 0.3, 0.09, 0.1, 0.11, 0]]))
    assert (tied.task, tied.agreement) == ("classifier", 1)
    wrong = compare(expected, expected[:, ::-1].copy())
    assert wrong.message == "The top class is 5, not 0; 2 of the top 3 agree."


def test_logits_are_a_classifier_only_if_the_suite_says_so():
    assert compare(values(1, 10), values(1, 10)) is None
    assert compare(values(1, 10), values(1, 10), "classifier").agreement == 1


@pytest.mark.parametrize("form", ["labels", "probability", "last", "first"])
def test_masks_are_compared_by_iou(form):
    def mask(rows):
        inside = np.zeros((1, 64, 64), bool)
        inside[0, :rows] = True
        return {
            "labels": inside.astype(np.int64),
            "probability": (0.1 + 0.8 * inside)[..., None],
            "last": np.stack([~inside, inside], -1) * 1.0,
            "first": np.stack([~inside, inside], 1) * 1.0,
        }[form]

    found = compare(mask(20), mask(15))
    assert (found.task, found.agreement) == ("label-map" if form == "labels" else "mask", 0.75)


def end_to_end():
    """As YOLO26 gives them: left, top, right and bottom in pixels, a score and a class."""
    rows = [[8 * at, 16, 8 * at + 6, 48, 0.9 / (at + 1), at % 3] for at in range(8)]
    return np.float32([rows])


def test_an_end_to_end_detector_is_decoded_into_fractions_of_the_image():
    outputs = sample(end_to_end())
    assert tasks.recognise(IMAGE, [outputs]) == "detector"
    (found,) = tasks.decode("detector", IMAGE, outputs)
    assert [box.label for box in found.boxes] == [0, 1, 2]
    second = found.boxes[1]
    assert (second.top, second.left, second.bottom, second.right) == (0.25, 0.125, 0.75, 14 / 64)
    assert len(tasks.decode("detector", IMAGE, outputs, least_score=0)[0].boxes) == 8
    assert judge(end_to_end(), end_to_end()[:, [1, 0, *range(2, 8)]]).verdict == "match"


def test_a_list_of_detections_may_have_another_length():
    shorter = end_to_end()[:, 1:]
    found = judge(end_to_end(), shorter)
    assert found.verdict == "mismatch" and found.outputs[0].kind == "drift"
    assert judge(end_to_end(), shorter, stressed=lambda data, _: data[:, 1:]).verdict != "mismatch"


def test_a_classifiers_scores_are_not_taken_for_one_detection():
    scores = np.float32([[[0, 0, 0.5, 0.25, 0.25, 0]], [[0, 0, 0.25, 0.25, 0.5, 0]]])
    assert tasks.recognise(IMAGE, [sample(one) for one in scores]) == "classifier"


def test_keypoints_are_compared_where_a_side_is_sure_of_them():
    expected = np.float32(np.random.default_rng(0).uniform(0.3, 0.9, (1, 1, 17, 3)))
    expected[..., 10:, 2] = 0.1
    actual = expected.copy()
    actual[..., 8:, :2] = 0
    found = compare(expected, actual)
    assert (found.task, found.agreement) == ("keypoints", 0.8)


def test_a_label_map_without_a_batch_axis_names_its_lost_classes():
    expected = np.arange(64 * 64).reshape(64, 64) // 512
    found = compare(expected, expected.clip(0, 5))
    assert found.task == "label-map" and "lacks 2 of the 8 classes" in found.message


@pytest.mark.parametrize("shape", [(1, 128, 128, 3), (1, 3, 64, 64), (1, 128, 128, 1)])
def test_a_picture_with_a_black_column_does_not_agree(shape):
    expected = np.float32(np.random.default_rng(0).uniform(0.2, 0.9, shape))
    actual = expected.copy()
    actual[:, :, 5] = 0
    found = compare(expected, actual)
    assert found.task == "picture" and 0.98 < found.agreement < 1 and "PSNR" in found.message


@pytest.mark.parametrize("task", get_args(Task))
@pytest.mark.parametrize("data", [np.float32(1), np.zeros((1, 0, 5)), np.array([b"a"], object)])
def test_a_task_that_does_not_fit_the_outputs_is_left_out(task, data):
    assert compare(data, data, task) is None


def test_movement_is_that_of_the_output_that_moved_most():
    base = sample({"a": values(20), "b": values(5)})
    head = sample({"b": values(5) * 1.25, "a": values(20)})
    assert movement.output_change_percent([base], [base]) == 0
    assert movement.output_change_percent([base], [head]) == pytest.approx(25)


def test_movement_survives_quantising_renaming_and_reordered_detections():
    floats = sample({"old": np.float32([1, 2])})
    quantised = sample({"new": np.int8([12, 14])}, scale=0.5, zero_point=10)
    assert movement.output_change_percent([floats], [quantised]) == 0
    assert movement.output_change_percent([floats], [sample(values(3))]) is None
    assert movement.output_change_percent([floats], [sample(np.float32([np.nan, 2]))]) == 100
    reordered = sample(detections(order=(0, 2, 1), junk=7))
    assert movement.output_change_percent([sample(detections())], [reordered]) == 0


@pytest.mark.parametrize(
    ("found", "verdict"),
    [
        ({"f": b"weights"}, "match"),
        ({"f": b"weighty"}, "inconclusive"),
        ({"f": b"wei"}, "mismatch"),
        ({"f": bytes(7)}, "mismatch"),
        ({}, "mismatch"),
    ],
)
def test_a_file_that_a_step_wrote(found, verdict):
    assert [one.verdict for one in written.judge({"f": b"weights"}, found)] == [verdict]
