"""The freedoms of a hand-typed file, taken out by walking it beside the record that it spells.

Keys and choices may have any letter case, and `-` for `_`. A list of one may be its item, and a
list of files may hold patterns. A list of samples may also hold folders.
"""

import glob
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from farm.models import sample_files
from farm.records.errors import UsageError, nearest
from farm.records.files import File, user_path

_type_hints = cache(get_type_hints)


def key(word: str) -> str:
    return word.strip().lower().replace("-", "_")


def keys(table: dict[str, Any]) -> dict[str, Any]:
    """The table with its own keys in their plain spelling."""
    plain = {key(name): value for name, value in table.items()}
    if len(plain) < len(table):
        twice = next(name for name in plain if sum(key(other) == name for other in table) > 1)
        raise UsageError(f"the key {twice!r} is there in two spellings. Keep one.")
    return plain


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def matches(pattern: str, folder: Path) -> list[str]:
    """The files that a path or a pattern names. A file with that very name comes first."""
    path = user_path(pattern)
    if (folder / path).exists() or not glob.has_magic(pattern):
        return [pattern]
    if found := sorted(glob.glob(str(path), root_dir=folder, recursive=True)):  # noqa: PTH207
        return found
    raise UsageError(f"no file matches {folder / path}. Check the pattern.")


def tidy(value: Any, kind: Any, folder: Path, place: str = "") -> Any:
    """`value` as `kind` spells it. Raises for an unknown key; other faults are pydantic's."""
    origin, arguments = get_origin(kind), get_args(kind)
    if isinstance(value, str) and "\0" in value:
        raise UsageError(f"{place} has a NUL character, which no name or path can hold. Remove it.")
    if isinstance(value, bool) and _is_number(kind):
        raise UsageError(f"{place} is {str(value).lower()}, and must be a number. Write one.")
    if origin in (Union, UnionType):
        for option in arguments:
            if option is not NoneType and _fits(value, option):
                return tidy(value, option, folder, place)
    elif origin is Literal and isinstance(value, str):
        return next((choice for choice in arguments if key(choice) == key(value)), value)
    elif origin is tuple and arguments[-1] is Ellipsis:
        items = as_list(value)
        if arguments[0] is File and all(isinstance(item, str) for item in items):
            paths = [path for item in items for path in matches(item, folder)]
            absolute = [str(folder / user_path(path)) for path in paths]
            return _samples(paths, folder) if place.endswith(".files") else absolute
        return [tidy(item, arguments[0], folder, f"{place}[{i}]") for i, item in enumerate(items)]
    elif origin is dict and isinstance(value, dict):
        return {k: tidy(v, arguments[1], folder, f"{place}.{k}") for k, v in value.items()}
    elif kind is File and isinstance(value, str):
        return str(folder / user_path(value))
    elif is_dataclass(kind) and kind is not File and isinstance(value, dict):
        return _table(keys(value), kind, folder, place)
    elif kind is str and isinstance(value, bool | int | float):
        return str(value).lower()
    return value


def _samples(paths: list[str], folder: Path) -> list[str]:
    return [str(file) for path in paths for file in sample_files.at(folder / user_path(path))]


def _is_number(kind: Any) -> bool:
    """Whether a type takes numbers and no truth values, which pydantic would take for 0 and 1."""
    options = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    return bool not in options and (int in options or float in options)


def _fits(value: Any, kind: Any) -> bool:
    """Whether this side of a union has anything to say about the value's spelling."""
    if get_origin(kind) is Literal or kind is File:
        return isinstance(value, str)
    return is_dataclass(kind) and isinstance(value, dict)


def _table(table: dict[str, Any], kind: Any, folder: Path, place: str) -> dict[str, Any]:
    known = [field.name for field in fields(kind)]
    for name in table:
        if name not in known:
            where = f" in {place}" if place else ""
            raise UsageError(f"unknown key {name!r}{where}. {nearest(name, known)}")
    hints = _type_hints(kind)
    return {
        name: tidy(value, hints[name], folder, f"{place}.{name}".lstrip("."))
        for name, value in table.items()
    }
