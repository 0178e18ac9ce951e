"""Deleting from an SQLite file on a nearly full disk, and giving the room back to the disk."""

import ctypes
import os
import shutil
import struct
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from farm.records.errors import StoreError
from farm.store.database import Store

T = TypeVar("T")

_MOST_IN_A_BATCH = 500
# SQLite first writes what a transaction changes to a log. This is ample for one result or file.
_LOG_BYTES_EACH = 256 << 10
_PAGES_MOVED_EACH = 8
_INCREMENTAL = 2  # a value of `PRAGMA auto_vacuum`
_FIRST_TRUNK_OFFSET = 32  # in the file's header
_PUNCH_HOLE_AND_KEEP_SIZE = 3  # a mode of fallocate(2)


def batches(store: Store, items: Collection[T]) -> Iterator[list[T]]:
    """The items in order, in lists that are short enough to be changed in one transaction each."""
    listed, start = sorted(items), 0  # type: ignore[type-var]
    while start < len(listed):
        size = _batch_size(store)
        yield listed[start : start + size]
        start += size
        _pragma(store, "wal_checkpoint(PASSIVE)")  # The next transaction can then reuse the log.


def give_back(store: Store, fragmented: bool) -> None:
    """Return the file's unused pages to the disk. `fragmented`: rows have shrunk in place."""
    if not store.path:
        return
    incremental = _pragma(store, "auto_vacuum") == _INCREMENTAL
    if incremental:
        while _pragma(store, "freelist_count"):
            with store.reading() as connection:
                pages = _PAGES_MOVED_EACH * _batch_size(store)
                # Only a script runs this statement to its end.
                connection.connection.executescript(f"PRAGMA incremental_vacuum({pages})")
            _pragma(store, "wal_checkpoint(PASSIVE)")
    if fragmented or (not incremental and _pragma(store, "freelist_count")):
        _rewrite(store, store.path)
    _pragma(store, "wal_checkpoint(TRUNCATE)")


def _batch_size(store: Store) -> int:
    if not store.path:
        return _MOST_IN_A_BATCH
    return min(max(shutil.disk_usage(store.path).free // _LOG_BYTES_EACH, 1), _MOST_IN_A_BATCH)


def _pragma(store: Store, text: str) -> int:
    """Run a PRAGMA, and give the first number of its answer. PostgreSQL needs none of them."""
    if not store.path:
        return 0
    with store.reading() as connection:
        return int(connection.exec_driver_sql(f"PRAGMA {text}").scalar_one())


def _rewrite(store: Store, path: Path) -> None:
    """Rewrite the file without its unused pages, if a second copy fits on the disk.

    The first release's files cannot shrink in any other way. Afterwards they can.
    """
    page_bytes = _pragma(store, "page_size")
    holes = _punch_free_pages(store, path, page_bytes)
    used = _pragma(store, "page_count") - _pragma(store, "freelist_count")
    # The copy goes through the log, and then fills the holes at the start of the file.
    needed_bytes = 1.05 * page_bytes * (used + sum(page <= used for page in holes))
    if shutil.disk_usage(path).free > needed_bytes:
        # This fails without harm if the folder for temporary files has no room for a copy.
        with suppress(StoreError), store.reading() as connection:
            connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")
            connection.exec_driver_sql("VACUUM")


def _punch_free_pages(store: Store, path: Path, page_bytes: int) -> list[int]:
    """Make holes of the pages that SQLite does not use, and give their numbers.

    A hole takes no room on the disk, though the file keeps its length.
    """
    if sys.platform != "linux":
        return []
    fallocate = ctypes.CDLL(None).fallocate
    fallocate.argtypes = (ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64)
    _pragma(store, "wal_checkpoint(TRUNCATE)")
    with store.writing():
        # While the log is empty, no reader sees an older state in which those pages are in use.
        log = Path(f"{path.resolve()}-wal")
        if not log.exists() or log.stat().st_size:
            return []
        file = _descriptor(path, path.stat().st_ino)
        pages = sorted(_free_pages(file, page_bytes))
        for _, adjacent in groupby(enumerate(pages), lambda pair: pair[1] - pair[0]):
            first, *rest = (page for _, page in adjacent)
            start, length = (first - 1) * page_bytes, (1 + len(rest)) * page_bytes
            fallocate(file, _PUNCH_HOLE_AND_KEEP_SIZE, start, length)
    return pages


@cache
def _descriptor(path: Path, inode: int) -> int:
    """Open the file for good. Closing it would release the locks that SQLite holds on it."""
    return os.open(path, os.O_RDWR)


def _free_pages(file: int, page_bytes: int) -> Iterator[int]:
    """The leaves of the freelist, whose content SQLite never reads. Pages count from 1.

    Each trunk page holds the number of the next trunk, the count of its leaves, and their numbers.
    """
    (trunk,) = struct.unpack(">I", os.pread(file, 4, _FIRST_TRUNK_OFFSET))
    while trunk:
        page = os.pread(file, page_bytes, (trunk - 1) * page_bytes)
        trunk, count = struct.unpack_from(">II", page)
        yield from struct.unpack_from(f">{count}I", page, 8)
