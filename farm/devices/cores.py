"""Ranking a processor's cores by speed, and choosing the ones to pin to."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Self, TypeVar

Speed = TypeVar("Speed", int, tuple[int, int, int])

# By implementer and part, as /proc/cpuinfo gives them. Every other core is a big one.
_SLOWER_PARTS = {
    (0x41, 0xD04): -2,  # Cortex-A35
    (0x41, 0xD03): -1,  # Cortex-A53
    (0x41, 0xD05): -1,  # Cortex-A55
    (0x41, 0xD46): -1,  # Cortex-A510
    (0x41, 0xD80): -1,  # Cortex-A520
    **dict.fromkeys(((0x51, part) for part in (0x201, 0x211, 0x801, 0x803, 0x805)), -1),  # Kryo
}
_CPU = "/sys/devices/system/cpu"
# The files that `Processor.parse` reads, as patterns for a shell.
FILES = (
    f"{_CPU}/present",
    f"{_CPU}/cpu[0-9]*/cpu_capacity",
    f"{_CPU}/cpu[0-9]*/cpufreq/related_cpus",
    f"{_CPU}/cpu[0-9]*/cpufreq/cpuinfo_max_freq",
    f"{_CPU}/cpufreq/policy*/related_cpus",
    f"{_CPU}/cpufreq/policy*/cpuinfo_max_freq",
)


@dataclass(frozen=True)
class Processor:
    """What Linux tells of the cores. It tells little or nothing of one that is switched off."""

    cores: tuple[int, ...]
    capacities: Mapping[int, int]  # the scheduler's own measure of a core's speed
    parts: Mapping[int, tuple[int, int]]
    top_khz: Mapping[int, int]
    clock_folders: Mapping[tuple[int, ...], str]  # for each cluster of cores that share a clock

    @classmethod
    def parse(cls, files: Mapping[str, str], cpuinfo: str) -> Self:
        """From the texts of those FILES that could be read, by path, and of /proc/cpuinfo."""
        numbers = {path: int(text) for path, text in files.items() if text.strip().isdecimal()}
        capacities, folders = {}, {}
        top_khz: dict[int, int] = {}
        for path, number in numbers.items():
            folder, _, name = path.rpartition("/")
            if name == "cpu_capacity":
                capacities[int(folder.rpartition("cpu")[2])] = number
            elif name == "cpuinfo_max_freq" and number:
                cluster = parse_list(files.get(f"{folder}/related_cpus", ""))
                top_khz |= dict.fromkeys(cluster, number)
                # A policy's folder stays when its first core is switched off.
                if cluster and (cluster not in folders or "/policy" in folder):
                    folders[cluster] = folder
        # Kernels before 3.19 list the cores and then, once, the part that happened to answer.
        blocks = re.findall(
            r"(?m)^processor\s*: (\d+)\n(?:.+\n)*?CPU implementer\s*: (0x[0-9a-f]+)\n"
            r"(?:.+\n)*?CPU part\s*: (0x[0-9a-f]+)",
            cpuinfo,
        )
        shared = len(re.findall(r"(?m)^processor\s*:", cpuinfo)) > len(blocks)
        parts = {int(core): (int(maker, 16), int(part, 16)) for core, maker, part in blocks}
        parts = {} if shared else parts
        for cluster in folders:
            if part := next((parts[core] for core in cluster if core in parts), None):
                parts = dict.fromkeys(cluster, part) | parts
        cores = {*parse_list(files.get(f"{_CPU}/present", "")), *top_khz}
        return cls(tuple(sorted(cores)), capacities, parts, top_khz, folders)

    def speeds(self) -> dict[int, tuple[int, int, int]]:
        """A rank for each core: by capacity, then by part, then by top clock.

        It is empty if some core cannot be ranked, since that one may well be the fastest.
        """
        by_capacity = self.capacities.keys() >= set(self.cores)
        by_part = self.parts.keys() >= set(self.cores)
        if not (by_capacity or by_part or self.top_khz.keys() >= set(self.cores)):
            return {}
        return {
            core: (
                self.capacities[core] if by_capacity else 0,
                _SLOWER_PARTS.get(self.parts[core], 0) if by_part else 0,
                self.top_khz.get(core, 0),
            )
            for core in self.cores
        }


def fastest_first(speeds: Mapping[int, Speed], threads: int) -> Iterator[tuple[int, ...]]:
    """Ever wider sets of the fastest cores, starting with the first that has a core a thread.

    Equal cores are never separated: among them the scheduler can avoid a busy one.
    """
    for floor in sorted(set(speeds.values()), reverse=True):
        cores = tuple(sorted(core for core, speed in speeds.items() if speed >= floor))
        if len(cores) >= min(threads, len(speeds)):
            yield cores


def fastest_granted(
    speeds: Mapping[int, Speed], threads: int, ask: Callable[[tuple[int, ...]], tuple[int, ...]]
) -> tuple[int, ...]:
    """The fastest cores that a phone grants; `ask` returns those of a set that it does.

    Some phones switch their big cores on only under load. If just the slowest cores are to be had,
    the result is empty: a process that is not pinned gets the big ones when they wake.
    """
    for candidate in fastest_first(speeds, threads):
        granted = ask(candidate)
        if len(granted) >= min(threads, len(candidate)):
            best, slowest = max(speeds[core] for core in granted), min(speeds.values())
            return () if best == slowest != max(speeds.values()) else granted
    return ()


def parse_list(text: str) -> tuple[int, ...]:
    """Cores as the kernel lists them: `0-3,6` or `4 5 6`."""
    spans = re.findall(r"(\d+)(?:-(\d+))?", text)
    return tuple(core for low, high in spans for core in range(int(low), int(high or low) + 1))


def spell(cores: Iterable[int]) -> str:
    return ", ".join(map(str, sorted(cores)))
