"""Data sets that are folders: one for each class, images beside masks, or samples alone."""

import os
import re
from collections import defaultdict
from pathlib import Path, PurePosixPath

from farm.models import sample_files
from farm.models.datasets.index import Index, with_classes
from farm.records.errors import UsageError

_IMAGE_FOLDERS = ("images", "image", "imgs", "img", "jpegimages")
_MASK_FOLDERS = ("masks", "mask", "segmentationclass", "annotations", "labels")
_MASK_ENDING = re.compile(r"[_.-](mask|seg|label)$", re.IGNORECASE)
_SAMPLES = (*sample_files.PICTURES, *sample_files.SOUNDS, ".npy", *sample_files.RAW)


def label_file(folder: Path) -> Path | None:
    """The one CSV or JSON file that labels a folder's samples, unless its layout does that."""
    if any(name.lower() not in _IMAGE_FOLDERS for name in _subfolders(folder)):
        return None
    found = [p for p in folder.glob("[!.]*") if p.suffix.lower() in (".csv", ".tsv", ".json")]
    if len(found) > 1:
        names = " and ".join(sorted(path.name for path in found)[:2])
        raise UsageError(f"{folder} holds {names}. Name the one that has the labels.")
    return found[0] if found else None


def read(folder: Path) -> Index:
    subfolders, files = _subfolders(folder), _samples_below(folder)
    if not files:
        raise UsageError(f"{folder} holds no pictures, sounds or .npy files. Check the path.")
    by_name = {name.lower(): name for name in subfolders}
    images, masks = (
        next((f"{by_name[name]}/" for name in names if name in by_name), "")
        for names in (_IMAGE_FOLDERS, _MASK_FOLDERS)
    )
    if images and masks:
        return _paired(folder, *(_by_stem(files, prefix) for prefix in (images, masks)))
    loose = [name for name in files if "/" not in name]
    if len(loose) == len(files):
        return _flat(folder, files)
    if loose:
        raise UsageError(
            f"{folder / loose[0]} lies beside the folders of the classes, so it has no label. "
            "Move it into one."
        )
    if subfolders == [images[:-1]]:
        return Index("none", files=files)
    written = [name.partition("/")[0] for name in files]
    if empty := sorted(set(subfolders) - set(written)):
        raise UsageError(
            f"The class {empty[0]!r} is empty: {folder / empty[0]} holds no sample. Fill or remove "
            "that folder."
        )
    classes, labels = with_classes(written)
    return Index("classes", files=files, classes=classes, labels=labels)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "__pycache__")


def _subfolders(folder: Path) -> list[str]:
    return sorted(e.name for e in os.scandir(folder) if e.is_dir() and not _is_hidden(e.name))


def _samples_below(folder: Path) -> list[str]:
    """The samples' paths from the folder. Other files are taken for notes."""
    found, seen = [], set()
    for place, subfolders, names in os.walk(folder, followlinks=True):
        is_new = (real := os.path.realpath(place)) not in seen  # A link may lead back up.
        seen.add(real)
        subfolders[:] = [name for name in subfolders if is_new and not _is_hidden(name)]
        prefix = f"{Path(place).relative_to(folder).as_posix()}/".removeprefix("./")
        wanted = (name for name in names if name.lower().endswith(_SAMPLES))
        found += [prefix + name for name in wanted if is_new and not _is_hidden(name)]
    return sorted(found)


def _stem(name: str) -> str:
    return str(PurePosixPath(name).with_suffix(""))


def _by_stem(files: list[str], prefix: str) -> dict[str, str]:
    inside = (name for name in files if name.startswith(prefix))
    return {_MASK_ENDING.sub("", _stem(name.removeprefix(prefix))): name for name in inside}


def _flat(folder: Path, files: list[str]) -> Index:
    """A mask in the images' own folder is `cat_mask.png`, or `cat.png` beside `cat.jpg`."""
    by_stem = defaultdict(list)
    for name in files:
        by_stem[_stem(name)].append(name)
    marked = {name for name in files if _MASK_ENDING.search(_stem(name))}
    has_images = any(_MASK_ENDING.sub("", _stem(name)) in by_stem for name in marked)
    if not has_images:
        twins = (name for names in by_stem.values() if len(names) == 2 for name in names)
        marked = {name for name in twins if name.lower().endswith(".png")}
        if 4 * len(marked) < len(files):
            return Index("none", files=files)
    images = [name for name in files if name not in marked]
    return _paired(folder, _by_stem(images, ""), _by_stem(sorted(marked), ""))


def _paired(folder: Path, images: dict[str, str], masks: dict[str, str]) -> Index:
    for own, others, lacking in ((images, masks, "mask"), (masks, images, "image")):
        if alone := [name for stem, name in own.items() if stem not in others]:
            raise UsageError(
                f"{folder / alone[0]} has no {lacking} of the same name ({len(alone):,} such in "
                "all). Add it, or remove this file."
            )
    return Index("masks", files=list(images.values()), masks=[masks[stem] for stem in images])
