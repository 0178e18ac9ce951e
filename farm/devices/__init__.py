"""Devices: the host, and phones behind adb servers."""

from collections.abc import Sequence

from farm.devices.device import Cancelled, Device
from farm.devices.host import Host
from farm.records.errors import UsageError

__all__ = ["Cancelled", "Device", "find"]


def find(names: Sequence[str]) -> list[Device]:
    if set(names) != {"host"}:
        raise UsageError("No phone is attached. Use `--device host` to measure on this machine.")
    return [Host()]
