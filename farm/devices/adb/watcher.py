"""Following phones as they come and go."""

import threading
from collections.abc import Callable, Sequence

from farm.devices.adb import discovery
from farm.devices.adb.identity import Identity
from farm.devices.adb.server import IdleConnection, Server, Transport
from farm.devices.device import Device, default_names
from farm.devices.host import Host
from farm.records.errors import DeviceError

_ANSWER_S = 2.0  # a phone that takes longer to say who it is turns up in a later scan


class Watcher:
    """Lists the ready devices. It asks only newly connected phones, so no launch is disturbed."""

    def __init__(self, names: Sequence[str]) -> None:
        """`names` are those of `find`; with none, it follows the default server's phones."""
        names = names or default_names()
        self._host = any(map(Host.is_called, names))
        self._names: dict[Server, list[str]] = {} if names else {Server.default(): []}
        for name in names:
            if not Host.is_called(name):
                self._names.setdefault(discovery.parse_name(name)[0], []).append(name)
        self._watches = [_Watch(server) for server in self._names]

    def scan(self) -> dict[str, Device]:
        """The devices that are ready now, by id, as new objects. Raises nothing."""
        found: list[Device] = [Host()] if self._host else []
        for watch in self._watches:
            listed = watch.ready()
            if names := self._names[watch.server]:
                listed = [entry for name in names for entry in discovery.selected(name, listed)]
            found += [entry.phone for entry in listed if entry.phone and not entry.advice]
        return {device.info.id: device for device in found}


class _Watch:
    def __init__(self, server: Server) -> None:
        self.server = server
        self._known: dict[Transport, Identity] = {}
        self._asking: dict[object, threading.Thread] = {}
        self._idle: IdleConnection | None = None
        self._forgotten: set[str] = set()  # the serials that an earlier server had

    def ready(self) -> list[discovery.Attached]:
        try:
            transports = self._transports()
        except DeviceError:
            return []
        self._asking = {key: thread for key, thread in self._asking.items() if thread.is_alive()}
        self._forgotten -= {transport.serial for transport in transports}
        for serial in self._forgotten - self._asking.keys():
            self._in_background([serial], self.server.reconnect, serial, False)
        for transport in self._known.keys() - set(transports):
            del self._known[transport]
        new = [t for t in transports if t not in self._known and t not in self._asking]
        if new := [transport for transport in new if transport.state == "device"]:
            self._in_background(new, self._identify, new).join(_ANSWER_S)
        return discovery.grouped(dict(self._known))

    def _transports(self) -> list[Transport]:
        idle, self._idle = self._idle, None
        if idle:
            if not idle.lives():
                self._forgotten |= {transport.serial for transport in list(self._known)}
                self._known.clear()
            idle.close()
        transports = self.server.transports()
        self._idle = IdleConnection(self.server)
        return transports

    def _identify(self, transports: list[Transport]) -> None:
        taken = [identity.id for identity in list(self._known.values())]
        answers = discovery.identify(transports, taken)
        self._known.update({way: identity for way, identity in answers.items() if identity})

    def _in_background(
        self, keys: Sequence[object], work: Callable[..., None], *arguments: object
    ) -> threading.Thread:
        thread = threading.Thread(target=work, args=arguments, daemon=True)
        self._asking |= dict.fromkeys(keys, thread)
        thread.start()
        return thread
