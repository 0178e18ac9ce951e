"""The times of a launch's inferences, packed into about a byte each and good to 0.1%.

A time is stored as the number of equal ratios by which it differs from the launch's median. The
starts of a sustained launch's inferences are kept to the microsecond.

The first release wrote plain little-endian int64, and a few times are still written so because that
is no longer. The packed form begins with a negative number, which no time is.
"""

import struct
import zlib
from array import array
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]

# The negative of the median plus one, the logarithm of the ratio, the bytes of each number, and
# whether starts follow the times.
_HEADER = struct.Struct("<qfB?")
_ERROR = 0.00099
_START_UNIT_NS = 1000
_RAW_DEFLATE = -15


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


def times_ns(content: bytes) -> Numbers:
    return _unpack(content)[0]


def unpack(content: bytes) -> tuple[Sequence[int], Sequence[int]]:
    """The times and the starts in nanoseconds. Only a sustained launch has starts."""
    times, pauses = _unpack(content)
    if pauses is None:
        return tuple(times.tolist()), ()
    starts = np.cumsum(pauses + _previous(times)) * _START_UNIT_NS
    return array("q", times.tobytes()), array("q", starts.tobytes())


def _unpack(content: bytes) -> tuple[Numbers, Numbers | None]:
    """The times, and the pauses between them if those were stored."""
    if int.from_bytes(content[:8], "little", signed=True) >= 0:
        return np.frombuffer(content, "<i8"), None
    negative_middle, step, width, has_starts = _HEADER.unpack_from(content)
    by_byte = np.frombuffer(zlib.decompress(content[_HEADER.size :], _RAW_DEFLATE), np.uint8)
    by_number = np.ascontiguousarray(by_byte.reshape(width, -1).T)
    folded = by_number.view(f"<u{width}").ravel().astype(np.int64)
    numbers, pauses = (folded >> 1) ^ -(folded & 1), None
    if has_starts:
        numbers, pauses = numbers.reshape(2, -1)
    return _times(numbers, -negative_middle, step), pauses


def _times(numbers: Numbers, middle: int, step: float) -> Numbers:
    times: Numbers = np.rint(middle * np.exp(numbers * step)).astype(np.int64) - 1
    return times


def _previous(times: Numbers) -> Numbers:
    """For each inference, the time of the one before it, in the unit of starts."""
    return np.concatenate([[0], times[:-1] // _START_UNIT_NS])
