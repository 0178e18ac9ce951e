"""Progress of the work that takes long on a large file: hashing, storing and pushing it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager

LARGE_BYTES = 200_000_000

# Given a title and a number of bytes, a meter yields a function that takes each step's bytes.
Meter = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]

_meter: Meter | None = None


def show_with(meter: Meter | None) -> Meter | None:
    """Sets the meter of this process, and returns the one before it."""
    global _meter
    before, _meter = _meter, meter
    return before


def metered(chunks: Iterable[bytes], title: str, size: int) -> Iterator[bytes]:
    """The same chunks, with their progress shown if the file is large."""
    if _meter is None or size < LARGE_BYTES:
        yield from chunks
        return
    with _meter(title, size) as advance:
        for chunk in chunks:
            yield chunk
            advance(len(chunk))
