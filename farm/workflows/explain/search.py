"""Finds the shortest run of operators that still fails, in about 2·log2(n) tries."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class FailingRun:
    """A run of operators that fails. `blamed` is its last, without which it does not fail."""

    first: int
    blamed: int


def locate(count: int, fails: Callable[[int, int], bool]) -> FailingRun | None:
    """`fails(first, last)` runs those operators alone, on the desktop's tensors.

    All `count` together are known to fail. The answer has been seen to fail on its own; there is
    none if no cut does. Halves are tried apart, rather than as ever longer prefixes, because in a
    short window healthy noise has no depth to grow in and hide the fault.
    """
    fails = cache(fails)
    first, last = 0, count - 1
    while first < last:
        middle = (first + last) // 2
        if fails(first, middle):
            last = middle
        elif fails(middle + 1, last):
            first = middle + 1
        else:
            first, last = _across(first, middle, last, fails)
            break
    return FailingRun(first, last) if count and fails(first, last) else None


def _across(
    first: int, middle: int, last: int, fails: Callable[[int, int], bool]
) -> tuple[int, int]:
    """Finds a fault that neither half shows alone, because it needs operators of both."""
    end = bisect_left(range(last), True, lo=middle + 1, key=lambda end: fails(first, end))
    passing = bisect_left(range(middle + 1), True, lo=first + 1, key=lambda s: not fails(s, end))
    start = passing - 1
    return (start, start) if fails(start, start) else (start, end)
