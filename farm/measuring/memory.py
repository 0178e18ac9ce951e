"""Threads take turns with large tensors, so that memory does not grow with the number of phones."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from farm.devices import spool
from farm.records.tensors import Sample

# Judging needs a few times the size of its tensors.
_SHARED_BYTES = 64 << 20

_freed = threading.Condition()
_in_use_bytes = 0


@contextmanager
def room_for(*samples: Sample) -> Iterator[None]:
    """Wait until these tensors fit beside other threads'. Very large ones go alone. Do not nest."""
    global _in_use_bytes
    size_bytes = sum(tensor.data.nbytes for sample in samples for tensor in sample)
    size_bytes = min(size_bytes, _SHARED_BYTES)
    with _freed:
        _freed.wait_for(lambda: _in_use_bytes + size_bytes <= _SHARED_BYTES)
        _in_use_bytes += size_bytes
    try:
        yield
    finally:
        spool.release_pages()
        with _freed:
            _in_use_bytes -= size_bytes
            _freed.notify_all()
