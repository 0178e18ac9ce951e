"""A data set of boxes in COCO's JSON."""

import json
import math
from pathlib import Path
from typing import Any

from farm.models.datasets.index import Index
from farm.models.datasets.tables import folder_of
from farm.records.errors import UsageError


def read(path: Path, images: Path | None) -> Index:
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}. Export it again.") from None
    try:
        return _index(path, document, images)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UsageError(
            f"{path} is not in COCO's format: {fault}. It needs `images` with `id` and "
            "`file_name`, `categories` with `id` and `name`, and `annotations` with `image_id`, "
            "`category_id` and `bbox`."
        ) from None


def _index(path: Path, document: dict[str, Any], images: Path | None) -> Index:
    # COCO's own tools take the pictures in this order, which decides between equal scores.
    pictures = sorted(document["images"], key=lambda one: one["id"])
    names = {int(one["id"]): str(one["name"]) for one in document["categories"]}
    places = {class_id: at for at, class_id in enumerate(sorted(names))}
    objects: dict[object, list[list[float]]] = {one["id"]: [] for one in pictures}
    if len(objects) < len(pictures):
        raise UsageError(f"{path}: two images have the same id. Give each its own.")
    for number, one in enumerate(document["annotations"]):
        subject = f"{path}: annotation {one.get('id', number)}"
        for key, known in (("image_id", objects), ("category_id", places)):
            if one[key] not in known:
                raise UsageError(
                    f"{subject} has the {key} {one[key]!r}, which the file does not list. Mend or "
                    "remove it."
                )
        box = list(map(float, one["bbox"]))
        if len(box) != 4 or not all(map(math.isfinite, box)) or min(box[2:]) < 0:
            raise UsageError(f"{subject} has the bbox {box}. Write it as [x, y, width, height].")
        crowd = int(bool(one.get("iscrowd")))
        objects[one["image_id"]].append([places[one["category_id"]], *box, crowd])
    if not any(objects.values()):
        raise UsageError(f"{path} has no annotations, so nothing can be scored. Name another file.")
    files = [str(one["file_name"]).replace("\\", "/") for one in pictures]
    return Index(
        "boxes",
        folder_of(path, files, [images] if images else _usual_places(path)),
        files,
        classes=[names[class_id] for class_id in places],
        class_ids=list(places),
        sizes=[[float(one.get(side) or 0) for side in ("height", "width")] for one in pictures],
        objects=list(objects.values()),
    )


def _usual_places(path: Path) -> list[Path]:
    """COCO itself has `val2017/` beside `annotations/instances_val2017.json`."""
    split = path.stem.rpartition("_")[2]
    below = (".", "images", split, f"images/{split}", "data")
    return [folder / name for folder in (path.parent, path.parent.parent) for name in below]
