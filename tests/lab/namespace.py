"""A user, network and mount namespace with only loopback.

Debian's adbd has no authentication and listens on every interface, so it never runs elsewhere.
"""

import ctypes
import os
import pickle
import platform
import shutil
import subprocess
import sys
import traceback
from pathlib import Path


class LabUnavailable(Exception):
    """This machine cannot run the lab."""


def check_machine():
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise LabUnavailable("The lab needs Linux on x86_64.")
    for tool in ("bwrap", "unshare", "nsenter", "mount"):
        if not shutil.which(tool):
            raise LabUnavailable(f"The lab needs {tool}: install bubblewrap, util-linux and mount.")


def _network_of(process):
    return str(Path(f"/proc/{process}/ns/net").readlink())


class Namespace:
    def __init__(self, qemu, mount_point):
        keeper = [sys.executable, "-IS", Path(__file__).with_name("keeper.py")]
        self._keeper = subprocess.Popen(
            ["unshare", "-Urnm", *keeper, _network_of("self"), qemu, mount_point],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        line = self._keeper.stdout.readline()
        if not line.startswith("ready"):
            reason = line + self._keeper.communicate()[0]
            raise LabUnavailable(f"The lab needs user namespaces: {reason.strip()}")
        self.why_no_arm64 = line.removeprefix("ready").strip()
        self.pid = self._keeper.pid
        self.network = _network_of(self.pid)

    def close(self):
        """End every process inside."""
        self._keeper.communicate()

    def prefix(self, mounts=False):
        """A command that becomes the rest of its command line, inside."""
        joins = ["--user", "--net"] if _network_of("self") != self.network else []
        if mounts:
            joins.append("--mount")
        enter = ["nsenter", f"--target={self.pid}", "--preserve-credentials", *joins, "--"]
        return enter if joins else []

    def call(self, function, environment):
        """`function()`, in a forked copy of this process that is inside."""
        reader, writer = os.pipe()
        if child := os.fork():
            os.close(writer)
            with os.fdopen(reader, "rb") as stream:
                value, error = pickle.load(stream)
            os.waitpid(child, 0)
            if error:
                raise AssertionError(f"Inside the lab:\n{error}")
            return value
        try:
            try:
                self._keeper.stdin.close()
                self._enter()
                os.environ.update(environment)
                reply = pickle.dumps((function(), None))
            except BaseException:
                reply = pickle.dumps((None, traceback.format_exc()))
            with os.fdopen(writer, "wb") as stream:
                stream.write(reply)
            sys.stdout.flush()
        finally:
            os._exit(0)

    def _enter(self):
        libc = ctypes.CDLL(None, use_errno=True)
        for kind in ("user", "net"):
            with Path(f"/proc/{self.pid}/ns/{kind}").open() as namespace:
                if libc.setns(namespace.fileno(), 0):
                    raise OSError(ctypes.get_errno(), f"cannot enter the lab's {kind} namespace")
