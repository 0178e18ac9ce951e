"""The disk cache of what the desktop computes: references, calibrations and bundled inputs."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

from diskcache import Cache
from filelock import FileLock

from farm.records.files import cache_dir

T = TypeVar("T")

_SIZE_LIMIT_BYTES = 20 << 30
# What reading an entry raises if it is missing, cut off, or made of classes that have since moved.
_UNREADABLE = (KeyError, EOFError, pickle.UnpicklingError, ImportError, AttributeError)


def remembered(
    key: object, compute: Callable[[], T], is_kept: Callable[[T], bool] = lambda _: True
) -> T:
    """The value that is stored under `repr(key)`, which is computed first if there is none.

    Threads and processes that ask for the same key at once wait for one computation.
    """
    folder = cache_dir("computed")
    name = hashlib.sha256(repr(key).encode()).hexdigest()
    with FileLock(folder / f"{name}.lock"):
        with suppress(*_UNREADABLE):
            return cast(T, _opened(folder)[name])
        value = compute()
        if is_kept(value):
            _opened(folder)[name] = value
        return value


@cache
def _opened(folder: Path) -> Cache:
    # Every value gets a file of its own, which `farm prune` deletes when it is old.
    return Cache(str(folder), size_limit=_SIZE_LIMIT_BYTES, disk_min_file_size=0)
