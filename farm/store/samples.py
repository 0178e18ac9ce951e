"""The times of a launch's inferences, packed into about a byte each and good to 0.1%.

A time is stored as the number of equal ratios by which it differs from the launch's median. The
starts of a sustained launch's inferences are kept to the microsecond.

The first release wrote plain little-endian int64, and a few times are still written so because that
is no longer. The packed form begins with a negative number, which no time is.
"""

import struct
import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Numbers = NDArray[np.int64]

# The negative of the median plus one, the logarithm of the ratio, the bytes of each number, and
# whether starts follow the times.
_HEADER = struct.Struct("<qfB?")
_ERROR = 0.00099
_START_UNIT_NS = 1000
_RAW_DEFLATE = -15


class Launches(NamedTuple):
    """Some launches with equally many inferences. Each table has a row for each launch."""

    places: list[int]  # among those that were asked for
    times_ns: Numbers
    pauses: Numbers | None  # between inferences, if those were stored


def pack(times_ns: Sequence[int], starts_ns: Sequence[int] = ()) -> bytes:
    times = np.asarray(times_ns, "<i8")
    if times.nbytes <= _HEADER.size + len(times) and not len(starts_ns):
        return times.tobytes()
    middle = int(np.sort(times)[len(times) // 2]) + 1
    # Rounding to whole nanoseconds adds to the error, except where it gives the very time back.
    step = float(np.float32(2 * max(_ERROR - 0.5 / (int(times.min()) + 1), _ERROR / 2)))
    numbers = np.rint(np.log((times + 1) / middle) / step).astype(np.int64)
    if len(starts_ns):
        # The pause since the previous inference is far smaller than the start itself.
        gaps = np.diff(np.asarray(starts_ns, np.int64) // _START_UNIT_NS, prepend=0)
        numbers = np.concatenate([numbers, gaps - _previous(_times(numbers, middle, step))])
    # Signs are folded into the lowest bit, so that a small negative number has no high bytes.
    folded = (numbers << 1) ^ (numbers >> 63)
    width = np.min_scalar_type(folded.max()).itemsize
    # Compression works far better on all the first bytes, then all the second bytes, and so on.
    by_byte = folded.astype(f"<u{width}").view(np.uint8).reshape(-1, width).T.tobytes()
    packer = zlib.compressobj(wbits=_RAW_DEFLATE, strategy=zlib.Z_RLE)
    header = _HEADER.pack(-middle, step, width, bool(len(starts_ns)))
    return header + packer.compress(by_byte) + packer.flush()


def unpack(content: bytes) -> tuple[Sequence[int], Sequence[int]]:
    """The times and the starts in nanoseconds. Only a sustained launch has starts."""
    (launches,) = unpack_many([content])
    (times,) = launches.times_ns
    if launches.pauses is None:
        return tuple(times.tolist()), ()
    starts = np.cumsum(launches.pauses[0] + _previous(times)) * _START_UNIT_NS
    return array("q", times.tobytes()), array("q", starts.tobytes())


def unpack_many(contents: Sequence[bytes]) -> Iterator[Launches]:
    """Launches of one size are unpacked together, which is far faster for a report's thousands."""
    groups = defaultdict(list)
    for place, content in enumerate(contents):
        if int.from_bytes(content[:8], "little", signed=True) >= 0:
            groups[len(content), 0, False].append((place, 0, 0.0, content))
        else:
            negative_middle, step, width, has_starts = _HEADER.unpack_from(content)
            data = zlib.decompress(content[_HEADER.size :], _RAW_DEFLATE)
            groups[len(data), width, has_starts].append((place, -negative_middle, step, data))
    for (size, width, has_starts), members in groups.items():
        places, middles, steps, parts = zip(*members, strict=True)
        by_byte = np.frombuffer(b"".join(parts), np.uint8).reshape(len(parts), size)
        if not width:
            yield Launches(list(places), by_byte.view("<i8"), None)
            continue
        by_number = np.ascontiguousarray(by_byte.reshape(len(parts), width, -1).swapaxes(1, 2))
        folded = by_number.view(f"<u{width}")[..., 0].astype(np.int64)
        numbers, pauses = (folded >> 1) ^ -(folded & 1), None
        if has_starts:
            numbers, pauses = np.hsplit(numbers, 2)
        times = _times(numbers, np.array(middles)[:, None], np.array(steps)[:, None])
        yield Launches(list(places), times, pauses)


def _times(numbers: Numbers, middle: int | Numbers, step: ArrayLike) -> Numbers:
    times: Numbers = np.rint(middle * np.exp(np.multiply(numbers, step))).astype(np.int64) - 1
    return times


def _previous(times: Numbers) -> Numbers:
    """For each inference, the time of the one before it, in the unit of starts."""
    return np.concatenate([[0], times[:-1] // _START_UNIT_NS])
