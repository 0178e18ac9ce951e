"""The inferences of a long launch, packed into about three bytes each.

A start is kept to the microsecond, and a time to a thousandth of the launch's median.
"""

import zlib
from array import array
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# Other launches' samples are plain little-endian int64. As one of those, this mark is negative.
_MARK = b"farm-tl\xff"
_START_UNIT_NS = 1000


def is_packed(content: bytes) -> bool:
    return content.startswith(_MARK)


def pack(starts_ns: Sequence[int], times_ns: Sequence[int]) -> bytes:
    times = np.asarray(times_ns, np.int64)
    unit_ns = max(1, int(np.median(times)) // 1000)
    times = (times + unit_ns // 2) // unit_ns
    # The pause since the previous inference is far smaller than the start itself.
    starts = np.asarray(starts_ns, np.int64) // _START_UNIT_NS
    pauses = np.diff(starts, prepend=0) - _previous(times * unit_ns)
    # Signs are folded into the lowest bit, so that a small negative number has no high bytes.
    numbers = np.concatenate([times, (pauses << 1) ^ (pauses >> 63)]).astype("<i8")
    # Compression works far better on all the first bytes, then all the second bytes, and so on.
    by_byte = numbers.view(np.uint8).reshape(-1, 8).T.tobytes()
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    return _MARK + unit_ns.to_bytes(8, "little") + packer.compress(by_byte) + packer.flush()


def unpack(content: bytes) -> tuple[Sequence[int], Sequence[int]]:
    """The starts and the times, in nanoseconds."""
    unit_ns = int.from_bytes(content[8:16], "little")
    by_byte = np.frombuffer(zlib.decompress(content[16:]), np.uint8).reshape(8, -1)
    times, folded = np.ascontiguousarray(by_byte.T).view("<i8").reshape(2, -1)
    times_ns, pauses = times * unit_ns, (folded >> 1) ^ -(folded & 1)
    starts_ns = np.cumsum(pauses + _previous(times_ns)) * _START_UNIT_NS
    return array("q", starts_ns.tobytes()), array("q", times_ns.tobytes())


def _previous(times_ns: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each inference, the time of the one before it, in the unit of starts."""
    return np.concatenate([[0], times_ns[:-1] // _START_UNIT_NS])
