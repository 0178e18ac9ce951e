"""What Linux and macOS tell of the controller's own machine, and how they pin."""

import hashlib
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from farm.records.devices import DeviceInfo, Platform

_PLATFORMS: dict[tuple[str, str], Platform] = {
    ("Linux", "x86_64"): "linux-x86_64",
    ("Linux", "aarch64"): "linux-aarch64",
    ("Darwin", "arm64"): "macos-arm64",
}


def name() -> str:
    """Without the domain, which on a laptop changes with the network."""
    return platform.node().partition(".")[0]


@cache
def describe() -> DeviceInfo:
    """Another machine, or another processor under the same name, is another device."""
    system, processor, chip = platform.system(), platform.machine(), _chip()
    digest = hashlib.sha256(f"{name()}\n{processor}\n{chip}".encode()).hexdigest()
    return DeviceInfo(
        id=f"host-{digest[:8]}",
        serial="host",
        platform=_PLATFORMS.get((system, processor)),
        model=f"{'macOS' if system == 'Darwin' else system} {processor}",
        chip=chip,
        build=f"{system} {platform.release()}",
        host=name(),
    )


def _chip() -> str:
    if sys.platform == "darwin":
        query = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.run(query, capture_output=True, text=True).stdout.strip()
    found = re.search(r"^model name\s*: (.+)", _read(Path("/proc/cpuinfo")), re.MULTILINE)
    return found[1] if found else platform.machine()


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def core_speeds() -> dict[int, int]:
    """The cores that this process may use, by rank of speed. Empty where nothing can be pinned."""
    if sys.platform != "linux":
        return {}
    khz = {core: _top_khz(core) for core in sorted(os.sched_getaffinity(0))}
    # Desktop processors give a favoured core or two a slightly higher boost; they are one class.
    top = max(khz.values())
    return {core: top if speed > 0.9 * top else speed for core, speed in khz.items()}


@cache
def _top_khz(core: int) -> int:
    text = _read(Path(f"/sys/devices/system/cpu/cpu{core}/cpufreq/cpuinfo_max_freq"))
    return int(text) if text.isdigit() else 0


def clock_mhz(cpus: tuple[int, ...], name: str) -> float | None:
    """The highest value that any of the cores has in the cpufreq file `name`."""
    texts = (_read(Path(f"/sys/devices/system/cpu/cpu{core}/cpufreq/{name}")) for core in cpus)
    return max((int(text) / 1000 for text in texts if text.isdigit()), default=None)


@contextmanager
def pinned_to(cpus: tuple[int, ...]) -> Iterator[None]:
    """Pin the calling thread, and so the processes that it starts meanwhile."""
    if sys.platform != "linux" or not cpus:
        yield
        return
    usual = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, usual)


def wait_for_exit(process: "subprocess.Popen[bytes]") -> set[int]:
    """The cores that the process was allowed when it ended, where the system tells."""
    if sys.platform != "linux":
        process.wait()
        return set()
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    return os.sched_getaffinity(process.pid)


@cache
def _processor_sensors() -> list[Path]:
    zones = Path("/sys/class/thermal").glob("thermal_zone*")
    return [zone / "temp" for zone in zones if re.search("cpu|pkg", _read(zone / "type"))]


def temperature_c() -> float | None:
    readings = [_read(sensor) for sensor in _processor_sensors()]
    return max((int(text) / 1000 for text in readings if text.isdigit()), default=None)
