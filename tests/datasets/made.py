"""Small models whose right answers are plain to see, and data sets for them."""

import json
import zipfile

import numpy as np
from PIL import Image

from farm import suite as suites
from farm.measuring import planning
from farm.models.datasets import index
from farm.models.datasets.binding import bind
from farm.models.tflite.building import Graph, build
from farm.suite import Overrides
from tests import builders

COLOURS = ("red", "green", "blue")


def colour_net(path, order=(0, 1, 2), background=False, names=None, size=16, floor=None):
    """A classifier whose class `n` is the channel `order[n]`. `floor` is a last class's score."""
    rows = [np.eye(3)[channel] for channel in order]
    weights = np.array([np.zeros(3)] * background + rows + [np.zeros(3)] * (floor is not None))
    bias = [-9] * background + [0] * len(order) + ([] if floor is None else [floor])
    graph = Graph()
    image, axes = graph.input("image", (1, size, size, 3)), graph.constant([1, 2], "int32")
    mean = graph.op("MEAN", [image, axes], (1, 3), options="Reducer")
    sources = [mean, graph.constant(weights), graph.constant(bias)]
    scores = graph.op("FULLY_CONNECTED", sources, (1, len(bias)), options="FullyConnected")
    graph.output("scores", scores)
    builders.save(path, build(graph))
    if names:
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("labels.txt", "\n".join(names))
    return path


def colour_segmenter(path, size=16):
    """Each pixel's class is its strongest channel."""
    graph = Graph()
    image = graph.input("image", (1, size, size, 3))
    graph.output("mask", graph.op("LOGISTIC", [image], (1, size, size, 3)))
    return builders.save(path, build(graph))


def pixels(count, size=16, seed=0):
    """Noisy pictures of each colour in turn, with their labels."""
    labels = np.arange(count) % 3
    noise = np.random.RandomState(seed).randint(0, 60, (count, size, size, 3))
    return (noise + 180 * np.eye(3)[labels][:, None, None]).astype(np.uint8), labels


def save_picture(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path)


def class_folders(folder, count=9, names=COLOURS):
    for number, (picture, label) in enumerate(zip(*pixels(count, 20), strict=True)):
        save_picture(folder / names[label] / f"{number}.png", picture)
    return folder


def archive(path, count=90, seed=0, shift=0, labelled=True):
    images, labels = pixels(count, seed=seed)
    np.savez(path, image=images, **({"label": labels + shift} if labelled else {}))
    return path


def coco(path, **changes):
    save_picture(path.parent / "images" / "a.png", pixels(1)[0][0])
    annotation = {"id": 7, "image_id": 1, "category_id": 1, "bbox": [1, 1, 5, 5], **changes}
    document = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [annotation],
    }
    path.write_text(json.dumps(document))
    return path


def loaded(model, dataset, *settings, **options):
    overrides = Overrides(dataset=str(dataset), settings=settings, **options)
    return suites.load([model], overrides).models[0]


def index_of(model, dataset, *settings, **options):
    return index.load(loaded(model, dataset, *settings, **options).dataset.path)


def bound(model, dataset, *settings, **options):
    found = loaded(model, dataset, *settings, **options)
    workload = planning._workload(found, "", found.inputs[0])
    return bind(found.name, found.dataset, workload, {}, found.task)


def desktop_percent(*arguments, **options):
    binding = bound(*arguments, **options)
    return binding.desktop_percent(range(len(binding.samples)))
