"""What other tests take for granted about the lab."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab import Lab
from tests.lab.keeper import members
from tests.lab.phone import REFUSE_VSOCK


def test_phones_are_shut_in(lab, tmp_path):
    phone = lab.add()
    assert [name for _, name in lab.call(socket.if_nameindex) if name.startswith(("e", "w"))] == []
    assert lab.namespace.network != str(Path("/proc/self/ns/net").readlink())
    assert "Seccomp:\t2" in phone.shell("cat /proc/$(cat /lab/adbd.pid)/status")

    # The same filter, around a program that can say what it got. It opens no connection.
    (tmp_path / "filter").write_bytes(REFUSE_VSOCK)
    code = "import socket as s; s.socket(s.AF_INET); print('inet'); s.socket(s.AF_VSOCK)"
    with (tmp_path / "filter").open() as stream:
        sandbox = ["bwrap", "--ro-bind", "/", "/", "--seccomp", str(stream.fileno())]
        done = subprocess.run(
            [*lab.prefix, *sandbox, sys.executable, "-IS", "-c", code],
            pass_fds=[stream.fileno()],
            capture_output=True,
            text=True,
        )
    assert done.stdout == "inet\n"
    assert "Address family not supported" in done.stderr


def test_a_phone_moves_to_another_lab_which_ends_all_that_it_started(lab):
    phone = lab.add()
    phone.shell("echo mine >/data/local/tmp/file")
    with Lab() as other:
        phone.move(other.server)
        assert phone.shell("cat /data/local/tmp/file") == "mine\n"
        assert phone.serial not in lab.server.adb("devices")
        inside = members("net", other.namespace.network)
    assert len(inside) > 3
    assert not set(inside) & set(members("net", other.namespace.network))


def test_a_failure_inside_fails_the_test(lab):
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        lab.call(lambda: 1 / 0)
