"""From what adb lists, and from users' names for them, to phones."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from farm.devices.adb.identity import Identity
from farm.devices.adb.phone import Phone
from farm.devices.adb.server import Server, ServerDown, Transport, split_address
from farm.devices.adb.shell import Shell
from farm.records.errors import DeviceError, UsageError, nearest

_AT_ONCE = 64
_STARTING = "It is still connecting. Try again in a moment."
_ADVICE = {
    "unauthorized": "Unlock it and accept the USB debugging prompt. If there is none, revoke the "
    "USB debugging authorizations in Developer options and plug it in again.",
    "offline": "Plug it in again, or run `adb reconnect offline`. If that fails, restart it.",
    "no permissions": "Install udev rules for it (Debian: android-sdk-platform-tools-common), "
    "join the group plugdev, and plug it in again.",
    "authorizing": _STARTING,
    "connecting": _STARTING,
    "unresponsive": "adb lists it, but it gives no shell. Restart it; it needs Android 7 or later, "
    "or on a Linux board the adbd of Android 5 or later.",
}
_NOT_ANDROID = "It is not running Android. Restart it normally."
_HOST_INSTEAD = "To measure on this machine, use `--device host`."


class NotReady(UsageError):
    """A phone that was asked for by name cannot be reached. The name may well be right."""

    exit_code = 3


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
    return grouped(identify((server or Server.default()).transports()))


def identify(
    transports: Sequence[Transport], taken: Iterable[str] = ()
) -> dict[Transport, Identity | None]:
    """Who answers on each. A phone with no id gets one that none of these, nor `taken`, has."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        answers = dict(zip(transports, pool.map(_identify, transports), strict=True))
    ids = {*taken, *(identity.id for identity in answers.values() if identity)}
    for transport, identity in answers.items():
        # One at a time: a phone's second address then finds the id that its first was given.
        if identity and not identity.id:
            named = answers[transport] = _name(identity, ids)
            ids.add(named.id if named else "")
    return answers


def grouped(answers: Mapping[Transport, Identity | None]) -> list[Attached]:
    """Each phone once, by cable if it has one."""
    ways: dict[str, list[Identity]] = {}
    unready = []
    for transport in sorted(answers, key=lambda way: (way.by_network, way.serial)):
        if identity := answers[transport]:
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
    advice = "" if phone.info.platform else first.why_no_runner
    names = tuple(way.transport.name for way in ways)
    return Attached(names, "device", advice, phone, first.hardware[0])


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


def selected(name: str, listed: Iterable[Attached]) -> list[Attached]:
    """Those of its server's phones that `name` stands for; two, if they share that serial."""
    server, rest = parse_name(name)
    whole_server = server.addressed and not rest
    return [entry for entry in listed if whole_server or {name, rest} & set(entry.names)]


def phones_named(name: str) -> list[Phone]:
    """Raises UsageError for an unknown name, and NotReady for a phone that cannot be reached."""
    server, rest = parse_name(name)
    try:
        transports = server.transports()
    except ServerDown as error:
        raise NotReady(f"{name}: {error}") from error
    # Where it can, it leaves the other phones alone: one of them may be frozen.
    answers = {way: _identify(way) for way in transports if way.serial == rest}
    if not answers or any(identity and not identity.id for identity in answers.values()):
        answers = identify(transports)
    if not (entries := selected(name, grouped(answers))):
        hint = nearest(name, ["host", *(transport.name for transport in transports)])
        if split_address(name):
            hint += f" For a phone on the network, run `adb connect {name}` first."
        raise UsageError(f"No device {name!r} is attached. {hint}")
    if not (phones := [entry.phone for entry in entries if entry.phone]):
        raise NotReady(entries[0].problem)
    return phones
