"""Choosing the cores to pin to."""

import re
from collections.abc import Iterable, Iterator, Mapping


def fastest_first(speeds: Mapping[int, int], threads: int) -> Iterator[tuple[int, ...]]:
    """Ever wider sets of the fastest cores, starting with the first that has a core a thread.

    Equal cores are never separated: among them the scheduler can avoid a busy one.
    """
    for floor in sorted(set(speeds.values()), reverse=True):
        cores = tuple(sorted(core for core, speed in speeds.items() if speed >= floor))
        if len(cores) >= min(threads, len(speeds)):
            yield cores


def parse_list(text: str) -> tuple[int, ...]:
    """Cores as the kernel lists them: `0-3,6` or `4 5 6`."""
    spans = re.findall(r"(\d+)(?:-(\d+))?", text)
    return tuple(core for low, high in spans for core in range(int(low), int(high or low) + 1))


def spell(cores: Iterable[int]) -> str:
    return ", ".join(map(str, sorted(cores)))
