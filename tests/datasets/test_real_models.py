"""Scores of public models, against known figures and the field's reference tools."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests import libraries
from tests.onnx.libraries import PUBLIC_MODELS, public_models
from tests.workflows.planted import invoke

pytestmark = pytest.mark.slow

BRIEF = ("--launches", 1, "--iterations", 1, "--json")
QUICK = ("--delegate", "xnnpack", *BRIEF)
HOST = ("--device", "host", *QUICK)
TOP1 = {
    **{"v1": 90.4, "v2_retrained": 90.8, "v2_swapped38": 74.0, "v2_dead": 10.9},
    **{"int8_good": 90.3, "int8_badcal": 10.9},
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def digits(test_data):
    """Gives the arguments that name these models and their data set."""
    folder = test_data / "field/digits"

    def arguments(*names):
        return *(folder / f"{name}.tflite" for name in names), "--dataset", folder / "held_out.npz"

    return arguments


def scores(done, metric):
    assert done.code == 0, done
    return {one["model"]: one["metrics"][metric]["value"] for one in done.json["results"]}


def test_the_digit_models_get_their_known_scores_on_the_host(digits):
    done = invoke("run", *digits(*TOP1), *HOST)
    assert scores(done, "top1_percent") == pytest.approx(TOP1)
    sound = {name for name, percent in TOP1.items() if percent > 11}
    assert {one["model"] for one in done.json["fastest"]} == sound


def test_the_digit_models_get_their_known_scores_on_a_phone_with_little_room(farm, digits, lab):
    runtime = libraries.litert_host()
    phone = lab.add("x86_64", disk_mb=runtime.stat().st_size // 10**6 + 5)
    done = farm("run", *digits(*TOP1), *QUICK, "--runtime", runtime, prefix=lab.prefix)
    assert scores(done, "top1_percent") == pytest.approx(TOP1)
    assert {one["device"] for one in done.json["results"]} == {phone.serial}


def test_the_badly_calibrated_model_is_rejected(digits):
    done = invoke("compare", *digits("v1", "int8_good", "int8_badcal"), *HOST, "--max-launches", 1)
    assert done.code == 0
    assert [one["candidate"]["eligible"] for one in done.json["results"]] == [True, True, False]


def test_a_check_fails_the_swapped_classes_and_passes_the_good_retraining(digits):
    def check(head):
        off = [f"--set=thresholds.{n}=off" for n in ("latency_ms", "load_ms", "peak_memory_mb")]
        return invoke("check", *digits("v1", head), *HOST, *off)

    swapped = check("v2_swapped38")
    assert swapped.code == 1
    assert "lost most: 8 (93% to 1%), 3 (91% to 1%)." in swapped.json["results"][0]["message"]
    assert check("v2_retrained").code == 0


@pytest.fixture
def photos(test_data, tmp_path):
    """The pictures in `images/`, by their names."""
    (tmp_path / "images").mkdir()
    found = {}
    for path in sorted((test_data / "field/photos").glob("*.jpg")):
        found[path.stem] = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
        found[path.stem].thumbnail((480, 480))
        found[path.stem].save(tmp_path / "images" / f"{path.stem}.png")
    return found


def interpret(model, prepare, pictures):
    """The model's real outputs for each picture. `prepare` gives its real inputs."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(model))
    interpreter.allocate_tensors()
    (port,) = interpreter.get_input_details()
    for picture in pictures:
        values = prepare(picture)[None]
        if port["dtype"] == np.uint8:
            values = (np.rint(values / port["quantization"][0]) + port["quantization"][1]).clip(
                0, 255
            )
        interpreter.set_tensor(port["index"], values.astype(port["dtype"]))
        interpreter.invoke()
        yield [
            (interpreter.get_tensor(one["index"])[0].astype(float) - one["quantization"][1])
            * (one["quantization"][0] or 1)
            for one in interpreter.get_output_details()
        ]


def stretched(picture, side):
    return np.asarray(picture.resize((side, side), Image.Resampling.BILINEAR))


def padded(picture, side):
    return np.asarray(ImageOps.pad(picture, (side, side), Image.Resampling.BILINEAR)) / 255


def unpadded(corners, picture):
    """Corners in the picture's pixels, from fractions of the square that it was padded to."""
    side = max(picture.size)
    return corners * side - np.tile((side - np.array(picture.size)) / 2, 2)


def ssd_boxes(model, pictures):
    outputs = interpret(model, lambda picture: (stretched(picture, 300) - 127.5) / 127.5, pictures)
    for picture, (corners, classes, sureness, count) in zip(pictures, outputs, strict=True):
        rows = corners[:, [1, 0, 3, 2]] * np.tile(picture.size, 2)
        yield list(zip(rows, classes + 1, sureness, strict=True))[: int(count)]


def listed_boxes(model, pictures):
    """An end-to-end YOLO gives corners, a score and a class in each row."""
    outputs = interpret(model, lambda picture: padded(picture, 640), pictures)
    for picture, (table,) in zip(pictures, outputs, strict=True):
        rows = table[table[:, 4] >= 0.001][:100]
        yield [(unpadded(row[:4], picture), row[5] + 1, row[4]) for row in rows]


def candidate_boxes(model, pictures):
    """The raw candidates of a YOLO in ONNX, after NMS within each class."""
    from onnxruntime import InferenceSession
    from pycocotools import mask

    session = InferenceSession(model)
    for picture in pictures:
        values = padded(picture, 320).transpose(2, 0, 1)[None].astype(np.float32)
        table = session.run(None, {"images": values})[0][0].astype(float)
        places, classes, sureness = table[:4].T, table[4:].argmax(0), table[4:].max(0)
        starts = places[:, :2] - places[:, 2:] / 2
        rows, kept = np.hstack([starts, places[:, 2:]]), []
        for at in np.argsort(-sureness, kind="stable")[: (sureness >= 0.001).sum()]:
            rivals = rows[[other for other in kept if classes[other] == classes[at]]]
            if not len(rivals) or mask.iou(rows[[at]], rivals, [0] * len(rivals)).max() <= 0.5:
                kept.append(at)
        corners = unpadded(np.hstack([starts, starts + places[:, 2:]]) / 320, picture)
        yield [(corners[at], classes[at] + 1, sureness[at]) for at in kept[:100]]


PADDED = 'dataset = { path = "val.json", resize = "pad", std = 255 }\n'


@pytest.mark.parametrize(
    ("name", "detect", "keys"),
    [
        ("models/ssd_mobilenet_v1_uint8_postprocess.tflite", ssd_boxes, 'dataset = "val.json"'),
        ("field/models/yolo26n_int8.tflite", listed_boxes, PADDED),
        (
            "nudenet==3.4.2",
            candidate_boxes,
            PADDED + "inputs.tensors.images.shape = [1, 3, 320, 320]",
        ),
    ],
)
def test_map_is_that_of_pycocotools(test_data, tmp_path, photos, name, detect, keys):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    (model,) = public_models(name) if name in PUBLIC_MODELS else [test_data / name]
    random, found, truth = np.random.RandomState(0), [], []
    for image, boxes in enumerate(detect(model, list(photos.values())), 1):
        for rank, (corners, category, score) in enumerate(boxes):
            box = np.array([*corners[:2], *(corners[2:] - corners[:2])])
            common = {"image_id": image, "category_id": int(category)}
            found.append({**common, "bbox": box.tolist(), "score": float(score)})
            # The labels are some of the model's own boxes, moved a little.
            if rank in (0, 1, 3, 6):
                box = box + random.normal(0, 0.05, 4) * np.tile(box[2:], 2)
                sizes = {"bbox": box.tolist(), "area": box[2] * box[3], "iscrowd": int(rank == 6)}
                truth.append({"id": len(truth) + 1, **common, **sizes})
    document = {
        "info": {},
        "images": [{"id": at, "file_name": f"{name}.png"} for at, name in enumerate(photos, 1)],
        "categories": [{"id": at, "name": f"class {at}"} for at in range(1, 91)],
        "annotations": truth,
    }
    (tmp_path / "val.json").write_text(json.dumps(document))
    labels = COCO(tmp_path / "val.json")
    evaluation = COCOeval(labels, labels.loadRes(found), "bbox")
    for step in (evaluation.evaluate, evaluation.accumulate, evaluation.summarize):
        step()
    (tmp_path / "farm.toml").write_text(f"[[models]]\npath = {json.dumps(str(model))}\n{keys}")
    delegate = "cpu" if model.suffix == ".onnx" else "xnnpack"
    done = invoke("run", "farm.toml", "--device=host", "--delegate", delegate, *BRIEF)
    (percent,) = scores(done, "map_percent").values()
    assert 20 < percent < 90
    assert percent == pytest.approx(100 * evaluation.stats[0], abs=1e-6)


def test_mean_iou_is_that_of_scikit_learn(test_data, tmp_path, photos):
    from sklearn.metrics import jaccard_score

    model, truth, found = test_data / "models/deeplabv3_257_float.tflite", [], []
    outputs = interpret(model, lambda one: (stretched(one, 257) - 127.5) / 127.5, photos.values())
    (tmp_path / "masks").mkdir()
    for (name, picture), (logits,) in zip(photos.items(), outputs, strict=True):
        small = Image.fromarray(logits.argmax(-1).astype(np.uint8))
        labels = np.asarray(small.resize(picture.size, Image.Resampling.NEAREST))
        mask = np.roll(labels, 15, axis=1)
        mask[:20] = 255
        Image.fromarray(mask).save(tmp_path / "masks" / f"{name}.png")
        truth.append(mask[20:].ravel())
        found.append(labels[20:].ravel())
    expected = jaccard_score(np.concatenate(truth), np.concatenate(found), average="macro")
    (percent,) = scores(invoke("run", model, "--dataset", ".", *HOST), "miou_percent").values()
    assert 20 < percent < 95
    assert percent == pytest.approx(100 * expected, abs=1e-6)
