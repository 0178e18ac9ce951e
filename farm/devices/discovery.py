"""From what adb lists, and from users' names for them, to phones."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from farm.devices.adb import Server, ServerDown, Transport, split_address
from farm.devices.identity import Identity
from farm.devices.phone import Phone
from farm.devices.shell import Shell
from farm.records.errors import DeviceError, UsageError, nearest

_STARTING = "It is still connecting. Try again in a moment."
_ADVICE = {
    "unauthorized": "Unlock it and accept the USB debugging prompt. If there is none, revoke the "
    "USB debugging authorizations in Developer options and plug it in again.",
    "offline": "Plug it in again, or run `adb reconnect offline`. If that fails, restart it.",
    "no permissions": "Install udev rules for it (Debian: android-sdk-platform-tools-common), "
    "join the group plugdev, and plug it in again.",
    "authorizing": _STARTING,
    "connecting": _STARTING,
    "unresponsive": "adb lists it, but it gives no shell. Restart it; it needs Android 7 or later.",
}
_NOT_ANDROID = "It is not running Android. Restart it normally."
_HOST_INSTEAD = "To measure on this machine, use `--device host`."


@dataclass(frozen=True)
class Attached:
    """A phone as its adb server knows it. Only one in the state `device` has a `phone`."""

    serials: tuple[str, ...]  # every way to it; the first is the one in use
    state: str
    advice: str = ""  # what to do if the farm cannot use it
    phone: Phone | None = None
    hardware_serial: str = ""

    @property
    def names(self) -> tuple[str, ...]:
        known = (self.phone.info.id, self.hardware_serial) if self.phone else ()
        return (*self.serials, *filter(None, known))

    @property
    def problem(self) -> str:
        state = "" if self.phone else f" is {self.state}"
        return f"{self.serials[0]}{state}: {self.advice}"


def attached(server: Server | None = None) -> list[Attached]:
    """Every phone behind `server`, once each. Raises ServerDown."""
    return _survey((server or Server.default()).transports())


def _survey(transports: Sequence[Transport]) -> list[Attached]:
    ordered = sorted(transports, key=lambda transport: (transport.by_network, transport.serial))
    with ThreadPoolExecutor(64) as pool:
        answers = dict(zip(ordered, pool.map(_identify, ordered), strict=True))
    taken = {identity.id for identity in answers.values() if identity}
    ways: dict[str, list[Identity]] = {}
    unready = []
    for transport, identity in answers.items():
        # One at a time: a phone's second address then finds the id that its first was given.
        if identity and not identity.id and (identity := _name(identity, taken)):
            taken.add(identity.id)
        if identity:
            ways.setdefault(identity.id, []).append(identity)
        else:
            state = "unresponsive" if transport.state == "device" else transport.state
            unready.append(Attached((transport.name,), state, _ADVICE.get(state, _NOT_ANDROID)))
    return [*map(_ready, ways.values()), *unready]


def _identify(transport: Transport) -> Identity | None:
    if transport.state != "device":
        return None
    try:
        with Shell(transport) as shell:
            return Identity.read(shell)
    except DeviceError:
        return None


def _name(identity: Identity, taken: set[str]) -> Identity | None:
    try:
        with Shell(identity.transport) as shell:
            return identity.claim(shell, identity.new_id(taken))
    except DeviceError:
        return None


def _ready(ways: Sequence[Identity]) -> Attached:
    first = ways[0]
    phone = Phone(first, [way.transport.serial for way in ways])
    advice = f"Our runner needs arm64-v8a or x86_64, and it has {first.abis or 'no known ABI'}."
    names = tuple(way.transport.name for way in ways)
    return Attached(
        names, "device", "" if phone.info.platform else advice, phone, first.hardware[0]
    )


def every_phone() -> list[Phone]:
    """The usable phones. The others are logged; having none is a UsageError."""
    try:
        listed = attached()
    except ServerDown as error:
        raise UsageError(f"No phone can be reached. {error} {_HOST_INSTEAD}") from error
    phones = [entry.phone for entry in listed if entry.phone and not entry.advice]
    problems = [entry.problem for entry in listed if entry.advice]
    if not phones:
        state = "ready" if problems else "attached"
        raise UsageError(" ".join([f"No phone is {state}.", *problems, _HOST_INSTEAD]))
    for problem in problems:
        logging.getLogger(__name__).warning("Left out: %s", problem)
    return phones


def parse_name(name: str) -> tuple[Server, str]:
    """The server, and the rest of the name; that is empty for all of `HOST:PORT/`."""
    head, slash, rest = name.partition("/")
    if slash and (address := split_address(head)):
        return Server(*address, addressed=True), rest
    return Server.default(), name


def entries_named(names: Sequence[str]) -> dict[str, list[Attached]]:
    """What each name stands for. A serial that two phones share stands for both."""
    found = {}
    for server in dict.fromkeys(parse_name(name)[0] for name in names):
        own = {name: parse_name(name)[1] for name in names if parse_name(name)[0] == server}
        listed = _survey(_worth_asking(server, set(own.values())))
        for name, rest in own.items():
            whole_server = server.addressed and not rest
            found[name] = [e for e in listed if whole_server or {name, rest} & set(e.names)]
            if not found[name]:
                raise _unknown(name, listed)
    return found


def _worth_asking(server: Server, names: set[str]) -> list[Transport]:
    """Only the named phones if they know who they are, so that a frozen other delays nothing."""
    transports = server.transports()
    named = [transport for transport in transports if transport.serial in names]
    if {transport.serial for transport in named} != names or len(named) == len(transports):
        return transports
    with ThreadPoolExecutor(64) as pool:
        nameless = any(found and not found.id for found in pool.map(_identify, named))
    return transports if nameless else named


def _unknown(name: str, listed: Sequence[Attached]) -> UsageError:
    hint = nearest(name, ["host", *(serial for entry in listed for serial in entry.serials)])
    if split_address(name):
        hint += f" For a phone on the network, run `adb connect {name}` first."
    return UsageError(f"No device {name!r} is attached. {hint}")


def phones_named(names: Sequence[str]) -> dict[str, list[Phone]]:
    """Raises UsageError for an unknown name, and DeviceError for a phone that is not ready."""
    found = {}
    for name, entries in entries_named(names).items():
        found[name] = [entry.phone for entry in entries if entry.phone]
        if not found[name]:
            raise DeviceError(entries[0].problem)
    return found
