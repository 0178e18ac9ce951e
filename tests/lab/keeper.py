"""Runs as the first process in a lab's namespaces: sets them up, and empties them at the end.

The end is when standard input closes, so it comes however the lab's owner dies.
"""

import contextlib
import fcntl
import os
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
ARM64_MAGIC = r"\x7fELF\x02\x01\x01" + r"\x00" * 9 + r"\x02\x00\xb7\x00"
ARM64_MASK = r"\xff" * 7 + r"\x00" + r"\xff" * 8 + r"\xfe\xff\xff\xff"


def members(kind, namespace):
    """The living processes whose namespace of that kind is `namespace`."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with contextlib.suppress(OSError):
            if str(Path(f"/proc/{pid}/ns/{kind}").readlink()) == namespace:
                found.append(int(pid))
    return found


def send(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def register_qemu(qemu, mount_point):
    """Returns why arm64 programs cannot run, or ""."""
    mount = ["mount", "-t", "binfmt_misc", "none", mount_point]
    if subprocess.run(mount, capture_output=True).returncode:
        return "arm64 phones need binfmt_misc in a user namespace (Linux 6.7 or later)."
    Path(mount_point, "register").write_text(f":arm64:M::{ARM64_MAGIC}:{ARM64_MASK}:{qemu}:F")
    return ""


def main(outside, qemu, mount_point):
    network = str(Path("/proc/self/ns/net").readlink())
    if network == outside:
        sys.exit("The keeper must have a network namespace of its own.")
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", IFF_UP))
    print("ready", register_qemu(qemu, mount_point), flush=True)
    sys.stdin.read()
    while others := set(members("net", network)) - {os.getpid()}:
        send(others, signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
