"""What one long launch says about throttling. docs/methods/sustained.md has the method.

Times are in nanoseconds, and an inference's start counts from the beginning of the loop.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from farm.records.launches import Measurement

# The opening of a launch shows the speed of a cool device. It is this share of the launch, at most
# so long, and at least so many inferences.
_OPENING_SHARE, _OPENING_NS, _OPENING_INFERENCES = 0.1, 3e9, 3
_WINDOWS = 300
THROTTLED_RATIO = 1.15  # of a window's median to the opening's
# A rise is for good if so many of the windows after it are throttled, and if it has lasted for at
# least this share of the launch by the end.
_MOSTLY, _LEAST_SHARE = 0.75, 0.1


@dataclass(frozen=True)
class LatencyCurve:
    """The inferences of a long launch, in the order of their starts. There is at least one."""

    starts_ns: NDArray[np.int64]
    times_ns: NDArray[np.int64]
    length_ns: int

    @classmethod
    def of(cls, starts_ns: Sequence[int], times_ns: Sequence[int], length_ns: int) -> Self:
        return cls(np.asarray(starts_ns, np.int64), np.asarray(times_ns, np.int64), length_ns)

    @classmethod
    def of_launch(cls, found: Measurement) -> Self:
        assert found.timeline
        return cls.of(found.timeline.starts_ns, found.samples_ns, found.timeline.length_ns)

    @cached_property
    def opening_ns(self) -> float:
        """The median of the launch's first moments, which a burst would have measured."""
        end_ns = min(_OPENING_NS, _OPENING_SHARE * self.length_ns)
        count = max(int(self.starts_ns.searchsorted(int(end_ns))), _OPENING_INFERENCES)
        return float(np.median(self.times_ns[:count]))

    @property
    def last_quarter_ns(self) -> float:
        """The median of the last quarter of the launch's time, or else its last inference."""
        first = int(self.starts_ns.searchsorted(self.length_ns * 3 // 4))
        return float(np.median(self.times_ns[min(first, len(self.times_ns) - 1) :]))

    @cached_property
    def windows(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The start and the median of each equal span of time in which an inference began."""
        edges = np.linspace(0, self.length_ns, _WINDOWS, endpoint=False).astype(np.int64)
        firsts = np.unique(self.starts_ns.searchsorted(edges))
        firsts = firsts[firsts < len(self.starts_ns)]
        medians = [np.median(part) for part in np.split(self.times_ns, firsts[1:])]
        return self.starts_ns[firsts], np.array(medians)

    @property
    def throttled_at_ns(self) -> int | None:
        """When latency rose for good, or None if it did not."""
        starts_ns, medians = self.windows
        throttled = medians > THROTTLED_RATIO * self.opening_ns
        ending = starts_ns >= min((1 - _LEAST_SHARE) * self.length_ns, starts_ns[-1])
        if throttled[ending].mean() < _MOSTLY:
            return None
        # Going back from the end, this sum grows for as long as most of the time is throttled.
        spans_ns = np.diff(starts_ns, append=self.length_ns)
        sums = np.cumsum(((throttled - _MOSTLY) * spans_ns)[::-1])[::-1]
        return int(starts_ns[sums.argmax()])
