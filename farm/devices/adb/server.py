"""adb servers, and connections through them that always end.

adbutils speaks the protocol. It would also start a local server when a remote one refuses, sleep on
every close, and wait for ever; this module uses it so that it does none of these.
"""

import os
import re
import socket
import struct
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Self

import adbutils

from farm.records.errors import DeviceError, DeviceFull, UsageError

SLOWEST_BYTES_PER_S = 100_000  # a transfer that is slower than this has failed
CHUNK_BYTES = 64 << 10  # the most that adb's sync protocol takes at once
_CONNECT_S = 3
_LOOPBACK = ("127.0.0.1", "localhost")
_LISTED = re.compile(
    r"(?P<serial>\(no serial number\)|.+?)\s+(?P<state>device|offline|unauthorized|authorizing"
    r"|connecting|recovery|sideload|rescue|bootloader|host|detached|unknown|no permissions)\b"
    r".*transport_id:(?P<id>\d+)"
)
_starting = threading.Lock()


class ServerDown(DeviceError):
    """The adb server does not answer, which says nothing of its phones."""


class Silent(DeviceError):
    """The connection stands, but nothing comes."""


def patience_s() -> float:
    """How long a phone or a server may stay silent when it has nothing slow to do."""
    text = os.environ.get("FARM_ADB_TIMEOUT_S") or "15"
    if not re.fullmatch(r"\d{1,6}(\.\d+)?", text) or not float(text):
        raise UsageError(f"FARM_ADB_TIMEOUT_S is {text!r}. Set it to a number of seconds.")
    return float(text)


def split_address(text: str) -> tuple[str, int] | None:
    """The parts of `HOST:PORT`, if that is what `text` is."""
    found = re.fullmatch(r"([\w.-]+):(\d{1,5})", text, re.ASCII)
    return (found[1], int(found[2])) if found and 0 < int(found[2]) < 1 << 16 else None


def parse_listing(text: str) -> list[tuple[str, str, int]]:
    """Serial, state and transport id from `adb devices -l`, where the first two can have spaces."""
    rows = filter(None, map(_LISTED.match, text.splitlines()))
    return [(row["serial"], row["state"], int(row["id"])) for row in rows]


@contextmanager
def failing_as(subject: str) -> Iterator[None]:
    """Turn the many ways in which a connection breaks into DeviceError."""
    try:
        yield
    except (TimeoutError, adbutils.AdbTimeout) as error:
        raise Silent(f"{subject}: no answer in time; it may be frozen.") from error
    except (OSError, EOFError, adbutils.AdbError) as error:
        raise DeviceError(f"{subject}: the connection broke ({error}).") from error


@dataclass(frozen=True)
class Server:
    host: str
    port: int
    addressed: bool = False  # named in a device's address, so never ours to start

    @classmethod
    def default(cls) -> Self:
        host = os.environ.get("ANDROID_ADB_SERVER_HOST") or "127.0.0.1"
        port = os.environ.get("ANDROID_ADB_SERVER_PORT") or "5037"
        if not (address := split_address(f"{host}:{port}")):
            raise UsageError(
                f"{host}:{port} is no address for an adb server. "
                "Check ANDROID_ADB_SERVER_HOST and ANDROID_ADB_SERVER_PORT."
            )
        return cls(*address)

    @classmethod
    def at(cls, text: str) -> Self:
        if not (address := split_address(text.rstrip("/"))):
            raise UsageError(
                f"{text!r} is no adb server's address. Write HOST:PORT, as in lab2:5037."
            )
        return cls(*address, addressed=True)

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def local(self) -> bool:
        return not self.addressed and self.host in _LOOPBACK

    def dial(self) -> adbutils.AdbConnection:
        """A new connection, to be ended with `.conn.close()`."""
        socket.create_connection((self.host, self.port), _CONNECT_S).close()
        connection = adbutils.AdbConnection(self.host, self.port)
        connection.conn.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.conn.settimeout(patience_s())
        return connection

    def ask(self, request: str, about: str = "host") -> str:
        """The server's own reply to a request. Raises ServerDown."""
        try:
            connection = self.dial()
            with connection.conn:
                connection.send_command(f"{about}:{request}")
                connection.check_okay()
                return str(connection.read_string_block())
        except (OSError, ValueError, adbutils.AdbError) as error:
            remedy = "adb kill-server; adb start-server" if self.local else "adb start-server"
            raise ServerDown(
                f"The adb server at {self} does not answer ({error}). "
                f"Check the address, or run `{remedy}` on its machine."
            ) from error

    def transports(self) -> list["Transport"]:
        """What is attached. Starts the server if it is this machine's and is down."""
        if self.local:
            self._ensure_running()
        return [Transport(self, *row) for row in parse_listing(self.ask("devices-l"))]

    def _ensure_running(self) -> None:
        with _starting:
            if accepts((self.host, self.port)):
                return
            try:
                subprocess.run(
                    [adbutils.adb_path(), "-P", str(self.port), "start-server"],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    timeout=2 * patience_s(),
                )
            except (OSError, subprocess.TimeoutExpired, adbutils.AdbError) as error:
                raise ServerDown(
                    f"The adb server could not be started ({error}). "
                    "Install Android's platform-tools, and put `adb` on the PATH."
                ) from error

    def reconnect(self, serial: str, listed: bool) -> None:
        """Bring back a phone on TCP, which a new server has forgotten or an old one given up."""
        if not (address := split_address(serial)):
            return
        # The server retries a listed phone by itself, though seldom, and for no longer once it is
        # disconnected. So that is done only when the phone is known to listen again.
        if listed and not (self.local and accepts(address)):
            return
        with suppress(ServerDown):
            if listed:
                self.ask(f"disconnect:{serial}")
            self.ask(f"connect:{serial}")


class IdleConnection:
    """A connection that is kept open to tell whether the adb server has been restarted.

    A new connection could not tell, since another thread may have started the next server by then.
    """

    def __init__(self, server: Server) -> None:
        with failing_as(f"The adb server at {server}"):
            self._connection = server.dial()

    def lives(self) -> bool:
        """Whether the server is still the same one. This uses the connection up."""
        try:
            self._connection.send_command("host:version")
            self._connection.check_okay()
        except (OSError, adbutils.AdbError):
            return False
        return True

    def close(self) -> None:
        self._connection.conn.close()


def accepts(address: tuple[str, int]) -> bool:
    try:
        socket.create_connection(address, timeout=1).close()
    except OSError:
        return False
    return True


@dataclass(frozen=True)
class Transport:
    """One connection between an adb server and a phone. Unlike a serial, no two phones share it."""

    server: Server
    serial: str
    state: str
    id: int

    @property
    def name(self) -> str:
        """What `--device` calls it."""
        return f"{self.server}/{self.serial}" if self.server.addressed else self.serial

    @property
    def by_network(self) -> bool:
        return ":" in self.serial or "._tcp" in self.serial

    def features(self) -> list[str]:
        """What its adbd can do, as `adb features` lists it."""
        return self.server.ask("features", f"host-transport-id:{self.id}").split(",")

    def open(self, service: str, timeout_s: float | None = None) -> socket.socket:
        """A connection to one of adbd's services."""
        with failing_as(self.name):
            connection = self.server.dial()
            try:
                connection.conn.settimeout(timeout_s or patience_s())
                for request in (f"host:transport-id:{self.id}", service):
                    connection.send_command(request)
                    connection.check_okay()
            except BaseException:
                connection.conn.close()
                raise
        opened: socket.socket = connection.conn
        return opened

    def push(self, chunks: Iterable[bytes], path: str) -> None:
        """Write an executable file. adbutils' own push has no deadline, and loses the reason."""
        deadline = time.monotonic() + patience_s()
        target = f"{path},{0o100755}".encode()
        with self.open("sync:") as sync, failing_as(self.name):
            sync.sendall(b"SEND" + struct.pack("<I", len(target)) + target)
            for chunk in chunks:
                deadline += len(chunk) / SLOWEST_BYTES_PER_S
                sync.sendall(b"DATA" + struct.pack("<I", len(chunk)) + chunk)
                if time.monotonic() > deadline:
                    raise TimeoutError
            sync.sendall(b"DONE" + struct.pack("<I", int(time.time())))
            with sync.makefile("rb") as reply:
                head = reply.read(8)
                if not head.startswith((b"OKAY", b"FAIL")):
                    raise EOFError("during a push")
                reason = reply.read(int.from_bytes(head[4:], "little")).decode(errors="replace")
        if head.startswith(b"FAIL"):
            kind = DeviceFull if re.search("No space|[Qq]uota", reason) else DeviceError
            raise kind(f"{self.name}: cannot write {path}: {reason}. Check the phone's storage.")
