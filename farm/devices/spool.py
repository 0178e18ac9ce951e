"""Bytes that arrive from a device. A large amount waits in a file rather than in memory."""

import mmap
import tempfile
import threading
from typing import IO
from weakref import WeakSet

from farm.records.errors import FarmError
from farm.records.files import Content, cache_dir

_MOST_IN_MEMORY_BYTES = 4 << 20

_mapped: WeakSet[mmap.mmap] = WeakSet()
_mapped_lock = threading.Lock()


class Spool:
    """Gathers pieces with `add`. Raises a FarmError if the cache has no room for them."""

    def __init__(self) -> None:
        self._recent = bytearray()
        self._file: IO[bytes] | None = None

    def add(self, piece: bytearray) -> None:
        self._recent += piece
        if len(self._recent) > _MOST_IN_MEMORY_BYTES:
            self._write()

    def take(self) -> Content:
        """All that was added since the last call. A file's pages are read only when used."""
        if not self._file:
            content, self._recent = bytes(self._recent), bytearray()
            return content
        mapping = mmap.mmap(self._write().fileno(), 0, access=mmap.ACCESS_READ)
        self.close()
        with _mapped_lock:
            _mapped.add(mapping)
        return memoryview(mapping)

    def close(self) -> None:
        """Drop what was not taken."""
        file, self._file = self._file, None
        if file:
            file.close()

    def _write(self) -> IO[bytes]:
        try:
            # The folder for temporary files is often in memory, so the cache is used.
            self._file = self._file or tempfile.TemporaryFile(buffering=0, dir=cache_dir(""))  # noqa: SIM115
            while self._recent:
                del self._recent[: self._file.write(self._recent)]
        except OSError as error:
            raise FarmError(
                f"A device's outputs cannot be written to the cache: {error.strerror}. Free some "
                "room with `farm prune`, or name another folder in FARM_CACHE."
            ) from error
        return self._file


def release_pages() -> None:
    """Give back the memory of all spooled bytes that were read. They can still be read again."""
    with _mapped_lock:
        for mapping in _mapped:
            mapping.madvise(mmap.MADV_DONTNEED)
