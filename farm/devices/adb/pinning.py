"""Pinning on a phone. The shell is pinned, and its launches inherit that at no cost."""

import re

from farm.devices import cores
from farm.devices.adb.shell import Shell
from farm.records.devices import Steady
from farm.records.errors import UsageError

_CLUSTERS = """for p in /sys/devices/system/cpu/cpufreq/policy*; do
    read -r top <$p/cpuinfo_max_freq; read -r cpus <$p/related_cpus; echo "$top:$cpus"; top= cpus=
    done; mark; cat /proc/$$/status"""


def allowed(status: str) -> tuple[int, ...]:
    """The cores in the text of a /proc/PID/status."""
    found = re.search(r"Cpus_allowed_list:(.*)", status)
    return cores.parse_list(found[1]) if found else ()


class Pinning:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        clusters, status = shell.ask(_CLUSTERS)
        self._all = allowed(status)
        self._speeds = {
            core: int(khz)
            for khz, listed in re.findall(r"(?m)^(\d+):(.*)$", clusters)
            for core in cores.parse_list(listed)
        }
        self._current: tuple[int, ...] | None = ()  # None: unknown, after a pinning that slipped
        self._chosen: dict[object, tuple[int, ...]] = {}

    def choose(self, steady: Steady, threads: int) -> tuple[int, ...]:
        """Only cores that the phone has just been seen to grant."""
        if (steady.pin, threads) not in self._chosen:
            self._chosen[steady.pin, threads] = self._choose(steady, threads)
        return self._chosen[steady.pin, threads]

    def _choose(self, steady: Steady, threads: int) -> tuple[int, ...]:
        if steady.pin == "none":
            return ()
        if steady.pin == "fastest":
            for candidate in cores.fastest_first(self._speeds, threads):
                granted = self._try(candidate)
                if len(granted) >= min(threads, len(candidate)):
                    return granted
            return ()
        known = {*self._speeds, *self._all}
        if known and not set(steady.pin) <= known:
            raise UsageError(
                f"{self._shell.transport.name}: cannot pin to cores {cores.spell(steady.pin)}; it "
                f"has {cores.spell(known)}. Change `pin` in the suite's [steady] table."
            )
        return self._try(steady.pin)

    def _try(self, cpus: tuple[int, ...]) -> tuple[int, ...]:
        """The cores that the shell gets when it asks for `cpus`; none if that does not work."""
        (status,) = self._shell.ask(f"{self.script(cpus)} cat /proc/$$/status")
        return allowed(status) if self.held(cpus, status) else ()

    def script(self, cpus: tuple[int, ...]) -> str:
        """What puts the shell on `cpus`, or back on all of its cores; nothing if it is there."""
        if cpus == self._current:
            return ""
        self._current = cpus
        mask = sum(1 << core for core in set(cpus or self._all))
        return f"taskset -p {mask:x} $$ >/dev/null;"

    def held(self, cpus: tuple[int, ...], status: str) -> bool | None:
        """Whether the shell is on `cpus`. Android moves it when cores go or cpusets change."""
        if not cpus or not (now := allowed(status)):
            return None
        if set(now) != set(cpus):
            self._current = None
            self._chosen.clear()
        return set(now) <= set(cpus)
