"""The index of a data set, which is the same for all of its forms and for every model."""

import os
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal

import orjson

from farm.records.files import File

# `values` are labels that only a team's own scorer can use.
LabelKind = Literal["classes", "boxes", "masks", "values", "text", "none"]
ARCHIVE = ""  # the name under which `hashes` has an .npz, which is the data set's own path


@dataclass(frozen=True)
class Index:
    """Lists that are `by sample` have one item for each, or none if they do not apply."""

    kind: LabelKind
    folder: str = "."  # from the data set's path to where the names of files count from
    files: list[str] = field(default_factory=list)  # by sample
    rows: list[int] = field(default_factory=list)  # by sample: its place in an .npz
    passages: list[str] = field(default_factory=list)  # by sample: a language model's text
    masks: list[str] = field(default_factory=list)  # by sample
    hashes: dict[str, str] = field(default_factory=dict)  # of every file, by its name
    classes: list[str] = field(default_factory=list)  # as the data set writes them
    class_ids: list[int] = field(default_factory=list)  # COCO's, or the values in the masks
    labels: list[int] = field(default_factory=list)  # by sample: a position in `classes`
    sizes: list[list[float]] = field(default_factory=list)  # by sample: height and width
    objects: list[list[list[float]]] = field(default_factory=list)  # by sample, for the scorer
    examples: list[int] = field(default_factory=list)  # a sample of each type and shape
    scorer: str = ""  # the name of a team's own function
    scorer_source: str = ""

    def __len__(self) -> int:
        return len(self.files or self.rows or self.passages)

    def stored(self, place: Path) -> File:
        """The index as the `path` of a `Dataset` that lies at `place`."""
        return File.of(str(place), orjson.dumps(self))


@lru_cache(maxsize=4)
def load(file: File) -> Index:
    return Index(**orjson.loads(file.path.read_bytes()))


def located(place: Path, index: Index, name: str) -> Path:
    """Where one of the files is, if the data set lies at `place`."""
    return Path(os.path.normpath(place / index.folder / name))


def sample_name(place: Path, index: Index, sample: int) -> str:
    if index.passages:
        return f"{place.name}, passage {sample + 1}"
    return index.files[sample] if index.files else f"{place.name}[{index.rows[sample]}]"


def whole_number(text: str) -> int | None:
    """The number that a label spells, also in the ways of a spreadsheet, such as `3.0`."""
    whole, _, fraction = text.replace(",", ".").partition(".")
    is_whole = whole.removeprefix("-").isdecimal() and fraction in ("", "0", "00")
    return int(whole) if is_whole else None


def with_classes(written: list[str]) -> tuple[list[str], list[int]]:
    """The distinct labels in order, and the position of each sample's among them."""
    numbers = {text: whole_number(text) for text in set(written)}
    if None in numbers.values():
        classes = sorted(numbers)
    else:
        written = [str(numbers[text]) for text in written]
        classes = sorted(set(written), key=int)
    places = {name: at for at, name in enumerate(classes)}
    return classes, [places[text] for text in written]
