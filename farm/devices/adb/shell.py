"""A shell on a phone that stays open, so that a command costs one round trip and no connection."""

import re
import secrets
import socket
import struct
import sys
import time
from contextlib import suppress
from functools import cached_property
from importlib.resources import files
from typing import Self

from farm.devices.adb.server import SLOWEST_BYTES_PER_S, Silent, Transport, failing_as, patience_s
from farm.devices.spool import Spool
from farm.records.errors import DeviceError
from farm.records.files import Content

_SHELL_V2 = "shell,v2,raw:exec sh"
_STDIN, _STDOUT, _EXIT = 0, 1, 3  # the packets of adb's shell protocol v2
_HEADER = struct.Struct("<BI")
_PACKET_BYTES = 4000
_LONGER_THAN_A_MARK = 32
_FUNCTIONS = "".join(
    line.lstrip()  # mksh reads a byte at a time
    for line in files(__package__).joinpath("phone.sh").read_text().splitlines(keepends=True)
    if not line.lstrip().startswith("#")
)


def _connect(transport: Transport, timeout_s: float) -> tuple[socket.socket, bool]:
    """A connection to a new shell, and whether it speaks in packets.

    The adbd of many Linux boards is older than shell protocol v2, and offers only a plain stream.
    """
    try:
        return transport.open(_SHELL_V2, timeout_s), True
    except Silent:
        raise
    except DeviceError:
        with suppress(DeviceError):
            if "shell_v2" not in transport.features():
                return transport.open("exec:exec sh", timeout_s), False
        raise


class Shell:
    """A shell that has the functions of phone.sh. After a DeviceError it is of no more use.

    A reply counts only once its closing line has come, so a cut-off one is never mistaken.
    """

    def __init__(self, transport: Transport, timeout_s: float | None = None) -> None:
        self.transport = transport
        self._timeout_s = timeout_s or patience_s()
        self._socket, self._in_packets = _connect(transport, self._timeout_s)
        self._packets, self._output = bytearray(), bytearray()
        mark = secrets.token_hex(8)
        # A mark ends a section, and one with a full stop also ends the reply.
        self._marks = re.compile(rf"\n{mark}(\.?)\n".encode())
        self._section = Spool()
        self._sections: list[Content] = []
        self._unsent = f"MARK={mark}\n{_FUNCTIONS}"

    @cached_property
    def home(self) -> str:
        """The only folder on the device that we write to."""
        return self.ask("echo $FARM")[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.cut()
        self._socket.close()
        self._section.close()

    def cut(self) -> None:
        """Break the connection, from any thread."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def send(self, *scripts: str, then: str = "") -> None:
        """Start `scripts`, each of which gets a reply, and after them `then`, which gets none."""
        text = self._unsent + "".join(f"{{ {script}\n}} </dev/null; end\n" for script in scripts)
        data, self._unsent = f"{text}{then}\n".encode(errors="surrogateescape"), ""
        if self._in_packets:
            parts = (data[at : at + _PACKET_BYTES] for at in range(0, len(data), _PACKET_BYTES))
            data = b"".join(_HEADER.pack(_STDIN, len(part)) + part for part in parts)
        with failing_as(self.transport.name):
            self._socket.settimeout(self._timeout_s)
            self._socket.sendall(data)

    def poll(self, timeout_s: float) -> list[Content] | None:
        """The next reply, split wherever the script called `mark`; None if it has not come."""
        deadline = time.monotonic() + timeout_s
        with failing_as(self.transport.name):
            while not self._split():
                # At least one look, in case it was this process that was held up.
                self._socket.settimeout(
                    min(max(deadline - time.monotonic(), 1e-3), self._timeout_s)
                )
                try:
                    deadline += self._read() / SLOWEST_BYTES_PER_S
                except TimeoutError:
                    return None
        reply, self._sections = self._sections, []
        return reply

    def receive(self, work_s: float = 0) -> list[Content]:
        """The next reply, to a script that may need `work_s` seconds."""
        deadline = time.monotonic() + work_s
        while (reply := self.poll(self._timeout_s)) is None:
            if time.monotonic() - self._timeout_s >= deadline:
                with failing_as(self.transport.name):
                    raise TimeoutError
        return reply

    def ask(self, script: str, work_s: float = 0) -> list[str]:
        """The sections of what `script` prints, as text."""
        self.send(script)
        return [str(part, errors="replace").strip() for part in self.receive(work_s)]

    def _split(self) -> bool:
        """Move what has come into the reply's sections, and say whether the reply is complete."""
        while found := self._marks.search(self._output):
            is_last = bool(found[1])
            self._section.add(self._output[: found.start()])
            del self._output[: found.end()]
            self._sections.append(self._section.take())
            if is_last:
                return True
        # The last bytes stay, since they may be the start of a mark.
        self._section.add(self._output[:-_LONGER_THAN_A_MARK])
        del self._output[:-_LONGER_THAN_A_MARK]
        return False

    def _read(self) -> int:
        # The adb server holds a reply's next piece back until its last is acknowledged, and on a
        # connection that talks both ways Linux would delay that by 40 ms.
        if sys.platform == "linux":
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        data = self._socket.recv(1 << 18)
        if not data:
            raise EOFError("the phone or its adb server went away")
        (self._packets if self._in_packets else self._output).extend(data)
        while len(self._packets) >= _HEADER.size:
            kind, size = _HEADER.unpack_from(self._packets)
            end = _HEADER.size + size
            if len(self._packets) < end:
                break
            if kind == _EXIT:
                raise EOFError("the phone's shell ended")
            if kind == _STDOUT:
                self._output += self._packets[_HEADER.size : end]
            del self._packets[:end]
        return len(data)
