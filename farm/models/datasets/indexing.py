"""A data set in any of its forms becomes an index. Any bad file in it is found here."""

import hashlib
import os
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from farm.models.cache import remembered
from farm.models.datasets import archives, checking, coco, folders, own_scorer, passages, tables
from farm.models.datasets.index import ARCHIVE, Index, located
from farm.records.datasets import Dataset
from farm.records.errors import UsageError
from farm.records.files import File, readable

_VERSION = 1  # Raise it when a change makes remembered indexes wrong.
_BY_SAMPLE = ("files", "rows", "passages", "masks", "labels", "sizes", "objects")
_NAMED = 3


def index_of(dataset: Dataset) -> File:
    """The index, for a data set whose `path` has only a name so far. Its paths must be absolute.

    Files are not read again while their sizes and times stay the same.
    """
    place = Path(dataset.path.name)
    try:
        place = (folders.label_file(place) if place.is_dir() else None) or place
        index = _listed(place, Path(dataset.images) if dataset.images else None)
    except OSError as error:
        raise UsageError(f"{error.filename or place}: {error.strerror}. Check the path.") from None
    if index.kind == "masks":
        index = _checked(place, index, dataset)  # Only the masks tell which classes a sample has.
    else:
        index = _checked(place, _subset(index, _strata(index), dataset), dataset)
    if dataset.scorer:
        name, source = own_scorer.find(dataset.scorer)
        index = replace(index, scorer=name, scorer_source=source)
    elif index.kind == "values":
        raise UsageError(
            f"The labels in {place} are neither whole numbers, names nor one-hot rows. Save one "
            "class for each sample, or name a `scorer` that knows them."
        )
    return index.stored(place)


def index_of_text(dataset: Dataset) -> File:
    """The same for a language model's data set. The index holds the text itself."""
    index = passages.read(dataset)
    return _subset(index, _strata(index), dataset).stored(Path(dataset.path.name))


def _listed(place: Path, images: Path | None) -> Index:
    """The samples and their labels. The samples' own files are not opened yet."""
    suffix, stamp = place.suffix.lower(), _stamp(place)
    if place.is_file() and suffix in (".csv", ".tsv", ".txt"):
        return tables.read(place, images)
    if place.is_file() and suffix == ".json":
        return coco.read(place, images)
    if images:
        raise UsageError(f"`images` goes with a CSV or COCO's JSON, which {place} is not. Drop it.")
    if place.is_dir():
        return folders.read(place)
    if suffix == ".npz":
        return remembered(("archive", _VERSION, str(place), stamp), partial(archives.read, place))
    raise UsageError(
        f"{place} is not a data set. Give a folder for each class, a CSV with `file` and `label`, "
        "an .npz, COCO's JSON, or a folder with `images` and `masks`."
    )


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _checked(place: Path, index: Index, dataset: Dataset) -> Index:
    """The index with the hashes of its files, all of which are sound."""
    locate = partial(located, place, index)
    names = [*index.files, *index.masks] or [ARCHIVE]
    digest, missing = hashlib.sha256(), []
    for name in names:
        if readable(name) != name or "\0" in name:
            raise UsageError(f"The name of {readable(name)!r} in {place} is not UTF-8. Rename it.")
        try:
            digest.update(repr(_stamp(locate(name))).encode())
        except OSError:
            missing.append(name)
    if missing:
        more = f" and {len(missing) - _NAMED:,} more" if missing[_NAMED:] else ""
        advice = "Add them, or remove them from it."
        if len(missing) == len(names):
            advice = "Name their folder with the data set's key `images`."
        raise UsageError(
            f"{place} lists files that are not in {os.path.normpath(place / index.folder)}: "
            f"{', '.join(missing[:_NAMED])}{more}. {advice}"
        )
    digest.update(index.stored(place).sha256.encode())
    key = ("data set", _VERSION, digest.hexdigest(), dataset.subset, dataset.seed)
    return remembered(key, partial(_read, index, locate, dataset))


def _read(index: Index, locate: Callable[[str], Path], dataset: Dataset) -> Index:
    if index.rows:
        return replace(index, hashes={ARCHIVE: File.at(locate(ARCHIVE)).sha256}, examples=[0])
    masks = dict(zip(index.masks, checking.each(checking.mask, index.masks, locate), strict=True))
    if masks:
        values = sorted({value for one in masks.values() for value in one.values})
        index = replace(index, classes=list(map(str, values)), class_ids=values)
        index = _subset(index, _rarest([masks[name].values for name in index.masks]), dataset)
    samples = checking.each(checking.sample, index.files, locate)
    hashes = {name: one.sha256 for name, one in zip(index.files, samples, strict=True)}
    for name, one in zip(index.masks, samples, strict=False):
        _check_proportions(locate(name), masks[name].size, one.size)
        hashes[name] = masks[name].sha256
    sizes = []
    if index.kind in ("boxes", "none") and all(one.form == "picture" for one in samples):
        sizes = [list(map(float, one.size)) for one in samples]
    for at, given in enumerate(index.sizes):
        if samples[at].form != "picture":
            raise UsageError(f"{locate(index.files[at])} is not a picture. Remove it.")
        if all(given):
            sizes[at : at + 1] = [given]  # Boxes are in the pixels that the annotations count.
    examples = {one.form: at for at, one in reversed(list(enumerate(samples)))}
    return replace(index, hashes=hashes, sizes=sizes, examples=sorted(examples.values()))


def _check_proportions(path: Path, mask: tuple[int, int], image: tuple[int, int]) -> None:
    if not image[0] or abs(mask[0] * image[1] / (mask[1] * image[0]) - 1) > 0.02:
        raise UsageError(
            f"{path} is {mask[1]}×{mask[0]}, and its image is {image[1]}×{image[0]}. Give the mask "
            "its image's size."
        )


def _strata(index: Index) -> Sequence[Hashable]:
    if index.objects:
        return _rarest([[row[0] for row in rows] for rows in index.objects])
    return index.labels or [0] * len(index)


def _rarest(classes: Sequence[Sequence[float]]) -> list[Hashable]:
    """For samples that have several classes each: the one that the fewest samples have."""
    counts = Counter(one for some in classes for one in set(some))
    return [min(some, key=lambda one: (counts[one], one), default=None) for some in classes]


def _subset(index: Index, strata: Sequence[Hashable], dataset: Dataset) -> Index:
    """A random choice in which each class has its share, and one sample at least if that fits."""
    if dataset.subset is None or dataset.subset >= len(index):
        return index
    chance, members = random.Random(dataset.seed), defaultdict(list)
    for sample, stratum in enumerate(strata):
        members[stratum].append((chance.random(), sample))
    turns = [
        (rank > 0, (rank + 0.5) / len(some), draw, sample)
        for some in members.values()
        for rank, (draw, sample) in enumerate(sorted(some))
    ]
    chosen = sorted(turn[-1] for turn in sorted(turns)[: dataset.subset])
    lists = {name: getattr(index, name) for name in _BY_SAMPLE if getattr(index, name)}
    fields: dict[str, Any] = {name: [all_[at] for at in chosen] for name, all_ in lists.items()}
    return replace(index, **fields)
