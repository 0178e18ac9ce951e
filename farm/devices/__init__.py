"""Devices: the host, and phones behind adb servers.

`discovery` lists phones that are not ready too, and `watcher` follows them as they come and go.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any

from farm.devices.device import Cancelled, Device, default_names
from farm.devices.host import Host
from farm.records.errors import DeviceError

__all__ = ["Cancelled", "Device", "default_names", "find", "reconnect"]


class _CallablePackage(ModuleType):
    """`farm.devices` names this package and the API's function, so calling it calls that."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return import_module("farm.api").devices(*arguments, **options)


sys.modules[__name__].__class__ = _CallablePackage


def find(names: Sequence[str]) -> list[Device]:
    """The devices that `names` stand for, once each; with none, ANDROID_SERIAL's or every phone.

    A name is `host`, a serial, an id, `HOST:PORT/SERIAL` behind another adb server, or
    `HOST:PORT/` for all the phones there. Raises UsageError.
    """
    found: dict[str, Device] = {}
    wanted: Sequence[str | None] = names or default_names() or (None,)
    for name in wanted:
        for device in _named(name):
            found.setdefault(device.info.id, device)
    return list(found.values())


def reconnect(name: str) -> None:
    """Ask adb for a phone on the network again, which a server that was restarted has forgotten."""
    from farm.devices.adb import discovery

    server, serial = discovery.parse_name(name)
    with suppress(DeviceError):
        if all(transport.serial != serial for transport in server.transports()):
            server.reconnect(serial, listed=False)


def _named(name: str | None) -> Sequence[Device]:
    if name and Host.is_called(name):
        return [Host()]
    from farm.devices.adb import discovery

    return discovery.every_phone() if name is None else discovery.phones_named(name)
