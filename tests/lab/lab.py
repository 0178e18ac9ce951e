"""A lab: adb servers and phones in one namespace."""

import functools
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import adbutils

from tests.lab.board import Board
from tests.lab.image import image
from tests.lab.keeper import members, send
from tests.lab.namespace import LabUnavailable, Namespace, check_machine
from tests.lab.phone import Phone

ADB = Path(adbutils.__file__).parent / "binaries" / "adb"
FIRST_SERVER_PORT, FIRST_PHONE_PORT = 15037, 16001


class Lab:
    """A context manager. `add` phones, then use `prefix` and `env`, or `call`, to get inside."""

    def __init__(self):
        check_machine()
        self.image = image()
        self.folder = Path(tempfile.mkdtemp(prefix="farm-lab-"))
        for part in ("binfmt", "bin"):
            (self.folder / part).mkdir()
        (self.folder / "bin/adb").symlink_to(ADB)
        self.namespace = Namespace(self.image / "usr/bin/qemu-aarch64", self.folder / "binfmt")
        self.phones = []
        self._server_ports = itertools.count(FIRST_SERVER_PORT)
        self.phone_ports = itertools.count(FIRST_PHONE_PORT)
        # The adb server must probe for no emulator, no mDNS service and no real phone.
        self.env = {
            "ANDROID_ADB_SERVER_HOST": "127.0.0.1",
            "ANDROID_ADB_SERVER_PORT": str(FIRST_SERVER_PORT),
            "ANDROID_ADB_LOG_PATH": str(self.folder / "adb.log"),
            "ADB_EMU": "0",
            "ADB_MDNS": "0",
            "ADB_USB": "0",
            "PATH": f"{self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
        }
        self.server = self.add_server()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.namespace.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def prefix(self):
        """Put it before a command line. It execs, so signals reach the command itself."""
        return [*self.namespace.prefix(), "env", *(f"{k}={v}" for k, v in self.env.items())]

    def call(self, function):
        """The result of `function()`, run inside the lab by a forked copy of this process."""
        return self.namespace.call(function, self.env)

    def add(self, abi="x86_64", server=None, kind=Phone, **traits):
        """A running, attached phone. `traits` are those of `Phone`."""
        if abi == "arm64-v8a" and self.namespace.why_no_arm64:
            raise LabUnavailable(self.namespace.why_no_arm64)
        phone = kind(server or self.server, abi, **traits)
        self.phones.append(phone)
        phone.start()
        return phone

    def add_board(self, abi="arm64-v8a", **traits):
        """A running, attached Linux board. `traits` are those of `Board`."""
        return self.add(abi, kind=Board, **traits)

    def add_server(self):
        """One more adb server, which stands for another host's."""
        server = Server(self, next(self._server_ports))
        server.start()
        return server


class Server:
    def __init__(self, lab, port):
        self.lab, self.port = lab, port
        self.address = f"127.0.0.1:{port}"

    def adb(self, *arguments):
        """The output of the real adb command, which starts this server if it is down."""
        command = [*self.lab.prefix, f"HOME={self.lab.folder}", ADB, "-P", self.port, *arguments]
        done = subprocess.run(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
        )
        return done.stdout + done.stderr

    def start(self):
        self.adb("start-server")

    def kill(self):
        """As a crash would. A new server has forgotten its phones, since they come by TCP."""
        while pids := self._pids():
            send(pids, signal.SIGKILL)
            time.sleep(0.01)

    def running(self):
        return bool(self._pids())

    def _pids(self):
        wanted = f"tcp:{self.port}\0fork-server".encode()
        return [pid for pid in members("net", self.lab.namespace.network) if wanted in _argv(pid)]


def _argv(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return b""


def in_lab(test):
    """Run the body of a test, which takes the fixture `lab`, inside that lab."""

    @functools.wraps(test)
    def inside(**fixtures):
        fixtures["lab"].call(lambda: test(**fixtures))

    return inside
