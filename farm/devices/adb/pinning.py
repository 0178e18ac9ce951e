"""Pinning on a phone. The shell is pinned, and its launches inherit that at no cost."""

import re

from farm.devices import cores
from farm.devices.adb.shell import Shell
from farm.records.devices import Steady
from farm.records.errors import UsageError

Choices = dict[tuple[object, int], tuple[int, ...]]  # cores, by the `pin` setting and the threads

_MOST_MOVES = 3  # in a row; a phone that moves every launch is measured without pinning


def read_processor(shell: Shell) -> cores.Processor:
    listing, cpuinfo = shell.ask(f"show {' '.join(cores.FILES)}; mark; cat /proc/cpuinfo")
    return cores.Processor.parse(dict(re.findall(r"(?m)^(/\S+) (.*)$", listing)), cpuinfo)


def allowed(status: str) -> tuple[int, ...]:
    """The cores in the text of a /proc/PID/status."""
    found = re.search(r"Cpus_allowed_list:(.*)", status)
    return cores.parse_list(found[1]) if found else ()


class Pinning:
    """`chosen` holds the choices of earlier connections, and gains those of this one."""

    def __init__(self, shell: Shell, processor: cores.Processor, chosen: Choices) -> None:
        self._shell, self._chosen, self._speeds = shell, chosen, processor.speeds()
        self.all = tuple(sorted({*processor.cores, *allowed(shell.ask("own_cores")[0])}))
        self._current: tuple[int, ...] | None = ()  # None: unknown, after the phone moved the shell
        self._granted: set[tuple[int, ...]] = set()  # since the phone last moved the shell
        self._moves = 0

    def choose(self, steady: Steady, threads: int) -> tuple[int, ...]:
        """The same cores every time, for as long as the phone grants all of them."""
        if self._moves >= _MOST_MOVES:
            return ()
        cpus = self._chosen.get((steady.pin, threads))
        if cpus is None or (cpus and cpus not in self._granted and self._try(cpus) != cpus):
            cpus = self._chosen[steady.pin, threads] = self._choose(steady, threads)
        self._granted.add(cpus)
        return cpus

    def _choose(self, steady: Steady, threads: int) -> tuple[int, ...]:
        if steady.pin == "none":
            return ()
        if steady.pin == "fastest":
            return cores.fastest_granted(self._speeds, threads, self._try)
        if self.all and not set(steady.pin) <= set(self.all):
            raise UsageError(
                f"{self._shell.transport.name}: cannot pin to cores {cores.spell(steady.pin)}; it "
                f"has {cores.spell(self.all)}. Change `pin` in the suite's [steady] table."
            )
        return self._try(steady.pin)

    def _try(self, cpus: tuple[int, ...]) -> tuple[int, ...]:
        """The cores that the shell gets when it asks for `cpus`; none if that does not work."""
        self._current = None
        (status,) = self._shell.ask(f"{self.script(cpus)} own_cores")
        if (granted := allowed(status)) != cpus:
            self._current = None
        return granted if set(granted) <= set(cpus) else ()

    def script(self, cpus: tuple[int, ...]) -> str:
        """What puts the shell on `cpus`, or back on all of its cores; nothing if it is there."""
        if cpus == self._current:
            return ""
        self._current = cpus
        return f"tool pin $$ {' '.join(map(str, cpus or self.all))};"

    def held(self, cpus: tuple[int, ...], status: str) -> bool | None:
        """Whether the shell is on exactly `cpus`. Android moves it when it switches cores off."""
        if not cpus or not (now := allowed(status)):
            return None
        if set(now) == set(cpus):
            self._moves = 0
            return True
        self._current = None
        self._granted.clear()
        self._moves += 1
        return False
