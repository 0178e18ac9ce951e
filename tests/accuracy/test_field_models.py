"""Models from real apps, on real photos, with faults that a fixed tolerance would let pass."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from farm.measuring import judging
from farm.models import formats, reference, workloads
from farm.models.description import describe
from farm.records.files import File
from farm.records.models import Input, InputSet, Model
from tests import libraries, plugin
from tests.runners.launching import launch

pytestmark = pytest.mark.slow

SSD = "models/ssd_mobilenet_v1_uint8_postprocess.tflite"
MOVENET = "models/movenet_lightning_int8.tflite"


def workload_of(test_data, path, *photos, shape=None):
    model = Model("model", File.at(test_data / path))
    paths = (test_data / f"field/photos/{p}.jpg" if isinstance(p, str) else p for p in photos)
    files = tuple(map(File.at, paths))
    name = describe(model.path).signatures[0].inputs[0].name
    tensors = {name: Input(files, shape=shape)} if files else {}
    return workloads.workload(model, "", InputSet(tensors=tensors, samples=len(files) or 3))


def with_noise(workload):
    """The outputs with 1% of the pixels one step higher, like another vendor's rounding."""
    random = np.random.default_rng(0)

    def nudged(image):
        chosen = (random.random(image.data.shape) < 0.01) & (image.data < 255)
        return replace(image, data=image.data + chosen.astype(np.uint8))

    samples = [tuple(map(nudged, sample)) for sample in workload.call.samples]
    return reference.run(workloads.with_samples(workload, samples)).outputs


def judged(workload, outputs, fault=None, kind="nnapi"):
    """`fault` changes the arrays of one sample in place."""
    outputs = [tuple(replace(t, data=t.data.copy()) for t in sample) for sample in outputs]
    for sample in outputs if fault else ():
        fault(*(tensor.data for tensor in sample))
    return judging.judge_outputs(workload, judging.Terms(kind), outputs).accuracy


def best_gone(boxes, classes, scores, count):
    for column in (boxes, classes, scores):
        column[0, :-1] = column[0, 1:].copy()


def best_in_a_corner(boxes, classes, scores, count):
    boxes[0, 0] = 0, 0, 0.1, 0.1


def best_relabelled(boxes, classes, scores, count):
    classes[0, 0] += 1


@pytest.mark.parametrize("photos", [("pets", "grace_hopper", "cat"), ("pets", "grace_hopper")])
def test_ssd_may_not_lose_move_or_relabel_its_best_detection(test_data, photos):
    workload = workload_of(test_data, SSD, *photos)
    healthy = with_noise(workload)
    found = judged(workload, healthy)
    assert (found.verdict, found.task.task) == ("match", "ssd")
    assert "firm decisions" in found.ruled_out
    for fault in (best_gone, best_in_a_corner, best_relabelled):
        assert judged(workload, healthy, fault).verdict == "mismatch", fault.__name__


def test_movenet_may_not_lose_its_scores_or_its_points(test_data):
    def scores_times(factor):
        return lambda points: np.multiply(points, [1, 1, factor], out=points)

    def in_a_corner(points):
        points[..., :5, :2] = 0

    workload = workload_of(test_data, MOVENET, "squat", "grace_hopper", "test_image")
    exact, noisy = reference.run(workload).outputs, with_noise(workload)
    found = judged(workload, noisy)
    assert (found.verdict, found.task.task) == ("match", "keypoints")
    assert judged(workload, exact, scores_times(0.5)).verdict == "mismatch"
    assert judged(workload, noisy, scores_times(0.25)).verdict == "mismatch"
    assert judged(workload, noisy, in_a_corner).verdict == "mismatch"


def test_movenet_on_generated_inputs_does_not_match_with_every_operator_off(test_data):
    workload = workload_of(test_data, MOVENET)
    faulty = plugin.delegate(fault="wrong", gain=0.9, offset=0.05)
    measured = launch(workload, libraries.runtime(libraries.classic_host()), faulty)
    found = judged(workload, measured.outputs, kind=faulty.kind)
    assert found.verdict != "match" and found.outputs[0].kind != "stale"
    assert found.outputs[0].max_error > 0.3


def test_a_label_map_may_not_lose_its_small_classes(test_data, tmp_path):
    def small_classes_gone(labels):
        classes, areas = np.unique(labels, return_counts=True)
        labels[np.isin(labels, classes[np.argsort(areas)[:6]])] = classes[areas.argmax()]

    face = tmp_path / "face.png"
    Image.open(test_data / "field/photos/grace_hopper.jpg").crop((112, 48, 410, 372)).save(face)
    workload = workload_of(test_data, "field/models/bisenet_int8.tflite", face)
    healthy = reference.run(workload, "builtin").outputs
    assert judged(workload, healthy).verdict == "match"
    found = judged(workload, healthy, small_classes_gone)
    assert (found.verdict, found.task.task) == ("mismatch", "label-map")
    assert "lacks 6 of" in found.message


def test_an_end_to_end_detector_in_float_matches_and_its_faults_do_not(test_data):
    def in_a_corner(rows):
        rows[..., :4] = 0, 0, 0.05, 0.05

    def unsure(rows):
        rows[..., 4] *= 0.3

    def invented(rows):
        rows[0, 1:] = rows[0, :-1].copy()
        rows[0, 0] = 0.5, 0.1, 0.9, 0.5, 0.95, 3

    def second_relabelled(rows):
        rows[0, 1, 5] += 1

    workload = workload_of(test_data, "field/models/yolo26n_int8.tflite", "kite_and_cold")
    # A GPU computes this hybrid model in float, as its twin does.
    twin = formats.of(workload.model).float_twin(workload.model)
    healthy = reference.run(replace(workload, model=twin)).outputs
    found = judged(workload, healthy, kind="gpu")
    assert (found.verdict, found.task.task) == ("match", "detector")
    for fault in (in_a_corner, unsure, invented, second_relabelled):
        assert judged(workload, healthy, fault, "gpu").verdict == "mismatch", fault.__name__


def test_an_enlarged_picture_may_not_have_a_black_column(test_data):
    def black_column(pixels):
        pixels[:, :, 7] = 0

    path = "field/models/fsrcnn_dynamic.tflite"
    workload = workload_of(test_data, path, "cat", shape=(1, 48, 48, 3))
    found = judged(workload, reference.run(workload).outputs, black_column)
    assert (found.verdict, found.task.task) == ("mismatch", "picture")
    assert found.task.agreement < 1


@pytest.mark.parametrize(("name", "constant"), [("v1", False), ("v2_dead", True)])
def test_a_model_that_ignores_its_input_is_marked_as_constant(test_data, name, constant):
    workload = workload_of(test_data, f"field/digits/{name}.tflite")
    found = judged(workload, reference.run(workload).outputs)
    assert (found.verdict, found.constant) == ("inconclusive" if constant else "match", constant)
