"""Finds and loads the Python function that a suite names as its scorer."""

import importlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from farm.records.errors import UsageError, nearest


def find(spelled: str) -> tuple[str, str]:
    """The name and the source for `FILE.py:FUNCTION` or `MODULE:FUNCTION`.

    A file's source travels with the data set. A module's only tells when the scorer has changed.
    """
    place, _, function = spelled.rpartition(":")
    if not (place and function.isidentifier()):
        raise UsageError(f"The scorer {spelled!r} names no function. Write score.py:my_function.")
    path = Path(place)
    with _loading(spelled):
        if place.endswith(".py"):
            name, source = f"{path.name}:{function}", path.read_text(encoding="utf-8-sig")
            sys.path.append(str(path.parent))  # It may import the files beside it.
        else:
            name, source = spelled, inspect.getsource(importlib.import_module(place))
    load(name, source)
    return name, source


@cache
def load(name: str, source: str) -> Callable[..., Any]:
    place, _, function = name.rpartition(":")
    with _loading(name):
        if place.endswith(".py"):
            module = sys.modules["farm_scorer"] = ModuleType("farm_scorer")
            exec(compile(source, place, "exec"), vars(module))
        else:
            module = importlib.import_module(place)
    functions = {key: value for key, value in vars(module).items() if callable(value)}
    if function not in functions:
        raise UsageError(f"{place} has no function {function!r}. {nearest(function, functions)}")
    return functions[function]  # type: ignore[no-any-return]


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise UsageError(
            f"The scorer {name} cannot be loaded: {type(error).__name__}: {error}. Mend it, or "
            "its path."
        ) from error
