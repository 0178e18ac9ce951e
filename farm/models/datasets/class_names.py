"""The names of a model's classes, and the ways in which a data set's labels can refer to them."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from farm.models import formats
from farm.models.datasets.index import Index, whole_number
from farm.models.datasets.tables import text_of
from farm.quality.scorer import ClassMap
from farm.records.datasets import Dataset
from farm.records.errors import UsageError, nearest
from farm.records.files import File

_BACKGROUND = ("background", "bg", "dummy", "")  # "???" has no letters
_IMAGENET_WITH_BACKGROUND = 1001
_NUMBERED = re.compile(r"(\d+)(?:\s*[:,;]\s*|\s+)(\S.*)")
_MOST_CLASSES = 1 << 20


@dataclass(frozen=True)
class Reading:
    """One way to read the labels as the model's classes."""

    classes: ClassMap
    offset: int | None = None  # the `label_offset` that asks for it
    note: str = ""  # what was assumed


def of_model(file: File, dataset: Dataset) -> list[str]:
    """From the data set's `labels`, or else from the model's metadata. Empty if neither has any."""
    if dataset.labels is None:
        return _parsed(formats.of(file).label_text(file))
    if names := _parsed(text_of(dataset.labels.path.read_bytes(), dataset.labels.name)):
        return names
    raise UsageError(f"{dataset.labels.name} names no class. Write one name on each line.")


def has_background(names: Sequence[str]) -> bool:
    return bool(names) and _plain(names[0]) in _BACKGROUND


def for_classifier(
    index: Index, dataset: Dataset, names: list[str], count: int | None
) -> list[Reading]:
    """The readings that fit a model with `count` classes, the likeliest first."""
    if count and len(names) == count - 1:
        names = ["background", *names]
    elif count and len(names) == count + 1 and has_background(names):
        names = names[1:]
    elif count and names and len(names) != count:
        if dataset.labels:
            raise UsageError(
                f"{dataset.labels.name} names {len(names):,} classes, and the model has {count:,}. "
                "Give the labels file that belongs to it."
            )
        names = []
    first = int(has_background(names) or (not names and count == _IMAGENET_WITH_BACKGROUND))
    numbers = [whole_number(name) for name in index.classes]
    if None in numbers:
        return [_by_name(index, dataset, names, count, first)]
    ids = [number or 0 for number in numbers]
    offsets = (
        [dataset.label_offset] if dataset.label_offset is not None else [first, 0][: first + 1]
    )
    limit = count or _MOST_CLASSES
    fitting = [by for by in offsets if all(0 <= one + by < limit for one in ids)]
    if not fitting:
        at = next(at for at, one in enumerate(ids) if not 0 <= one + offsets[-1] < limit)
        advice = "Mend the label."
        if min(ids) > 0 and max(ids) == limit:
            advice = "If the labels count from 1, set the data set's `label_offset = -1`."
        raise UsageError(
            f"the label {ids[at]}{_example(index, at)} is out of range: the model has {limit:,} "
            f"classes, from 0 to {limit - 1}. {advice}"
        )
    readings = []
    for by in fitting:
        titles = [names[one + by] if one + by < len(names) else str(one) for one in ids]
        found = ClassMap(tuple(one + by for one in ids), tuple(titles), tuple(names), first)
        assumed = by and dataset.label_offset is None
        note = (
            "The model's class 0 is the background, so label 0 is its class 1." if assumed else ""
        )
        readings.append(Reading(found, by, note))
    return readings


def for_detector(index: Index, dataset: Dataset, names: list[str]) -> list[Reading]:
    """The readings for COCO's categories. `names` may start with a background that is no output."""
    titles, used = tuple(index.classes), {int(row[0]) for rows in index.objects for row in rows}
    if (by := dataset.label_offset) is not None:
        return [Reading(ClassMap(tuple(one + by for one in index.class_ids), titles), by)]
    places = _places(names)
    if not any(_plain(titles[at]) in places for at in used) and not (dataset.labels and used):
        ways = [(tuple(range(len(titles))), None)]
        ways += [(tuple(one + by for one in index.class_ids), by) for by in (-1, 0)]  # type: ignore[misc]
        note = "The categories are matched with the model's classes by number, and not by name."
        return [
            Reading(ClassMap(t, titles), by, note if used else "") for t, by in dict(ways).items()
        ]
    if unknown := [titles[at] for at in sorted(used) if _plain(titles[at]) not in places]:
        raise _unknown(unknown[0], "", names)
    readings = []
    for first in (1, 0) if has_background(names) else (0,):
        # A category that is not annotated and that the model lacks gets a class that none has.
        targets = (places.get(_plain(name), -2 - at) - first for at, name in enumerate(titles))
        readings.append(Reading(ClassMap(tuple(targets), titles, tuple(names[first:]))))
    return readings


def _by_name(
    index: Index, dataset: Dataset, names: list[str], count: int | None, first: int
) -> Reading:
    places, note = _places(names), ""
    known = [_plain(name) in places for name in index.classes]
    if all(known):
        targets = [places[_plain(name)] for name in index.classes]
    elif any(known) or dataset.labels:
        at = known.index(False)
        raise _unknown(index.classes[at], _example(index, at), names)
    elif count is None or len(known) in (count, count - first):
        targets = list(range((count or len(known)) - len(known), count or len(known)))
        note = "The classes are taken in alphabetical order; --labels gives the model's own."
    else:
        raise UsageError(
            f"it has {len(known):,} classes with names such as {index.classes[0]!r}, which the "
            f"model's {count:,} classes do not have. Give the model's own names with --labels."
        )
    by = dataset.label_offset or 0
    found = ClassMap(tuple(one + by for one in targets), tuple(index.classes), tuple(names), first)
    return Reading(found, by, note)


def _unknown(name: str, example: str, names: list[str]) -> UsageError:
    advice = nearest(name, names)
    if len(advice) > 200:
        advice = f"Its classes begin with {', '.join(names[:5])}."
    return UsageError(f"the model has no class {name!r}{example}. {advice}")


def _example(index: Index, class_at: int) -> str:
    if class_at not in index.labels:
        return ""
    sample = index.labels.index(class_at)
    return f" (of {index.files[sample] if index.files else f'row {index.rows[sample]}'})"


def _plain(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


def _places(names: Sequence[str]) -> dict[str, int]:
    """The class for each name. A line such as `n01440764 tench, Tinca tinca` has three more."""
    found: dict[str, int] = {}
    for at, name in enumerate(names):
        found.setdefault(_plain(name), at)
    for at, name in enumerate(names):
        for part in re.split(r",|(?<=^n\d{8}) ", name):
            found.setdefault(_plain(part), at)
    return found


def _parsed(text: str) -> list[str]:
    """Names from lines, which may begin with their numbers, or from a JSON list or object."""
    if text.lstrip().startswith(("[", "{")):
        try:
            return _from_json(json.loads(text))
        except ValueError:
            pass
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    numbered = {int(m[1]): m[2] for m in map(_NUMBERED.fullmatch, lines) if m}
    is_numbered = len(numbered) == len(lines) and min(numbered, default=2) <= 1
    return _in_order(numbered) if is_numbered else lines


def _from_json(listed: Any) -> list[str]:
    if isinstance(listed, list):
        return list(map(str, listed))
    for key in ("names", "id2label"):
        if isinstance(listed.get(key), dict | list):
            return _from_json(listed[key])
    if all(isinstance(value, int) for value in listed.values()):
        return _in_order({number: name for name, number in listed.items()})
    if not all(key.isdecimal() for key in listed):
        return []
    spelled = (", ".join(map(str, v)) if isinstance(v, list) else str(v) for v in listed.values())
    return _in_order(dict(zip(map(int, listed), spelled, strict=True)))


def _in_order(numbered: dict[int, str]) -> list[str]:
    count = min(max(numbered, default=-1) + 1, _MOST_CLASSES)
    return [numbered.get(number, "???") for number in range(count)]
