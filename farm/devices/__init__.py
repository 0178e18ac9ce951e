"""Devices: the host, and phones behind adb servers."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from farm.devices.device import Cancelled, Device
from farm.devices.host import Host

if TYPE_CHECKING:
    from farm.devices.discovery import Attached

__all__ = ["Cancelled", "Device", "attached", "find"]


def find(names: Sequence[str]) -> list[Device]:
    """The devices that `names` stand for, once each; with none, ANDROID_SERIAL's or every phone.

    A name is `host`, a serial, an id, `HOST:PORT/SERIAL` behind another adb server, or
    `HOST:PORT/` for all the phones there.
    """
    names = names or [name for name in [os.environ.get("ANDROID_SERIAL")] if name]
    host = Host()
    on_host = ("host", host.info.id)
    if names and all(name.lower() in on_host for name in names):
        return [host]
    from farm.devices import discovery  # adbutils is slow to import, and the host has no use for it

    if not names:
        return [*discovery.every_phone()]
    phones = discovery.phones_named([name for name in names if name.lower() not in on_host])
    found: dict[str, Device] = {}
    for name in names:
        for device in phones.get(name) or [host]:
            found.setdefault(device.info.id, device)
    return list(found.values())


def attached() -> "list[Attached]":
    """Every phone of the default adb server, with advice for those that cannot be used."""
    from farm.devices import discovery

    return discovery.attached()
