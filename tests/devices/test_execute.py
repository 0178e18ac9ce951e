"""What `execute` promises, on the host and on a phone alike."""

import os
import random
import threading
import time

import pytest

from farm.devices import Cancelled
from farm.records.devices import Command, Steady
from farm.records.errors import FarmError, UsageError
from farm.records.files import File
from tests.devices.scripts import held, script

AWKWARD = "a b'c\"$(touch x)`y`\\n;*[é]模"


@pytest.fixture(params=["host", "phone"])
def on_device(request, tmp_path, monkeypatch):
    """Calls a function with a held device."""
    monkeypatch.setenv("FARM_CACHE", str(tmp_path / "cache"))

    def run(name, test):
        with held(name) as device:
            test(device)

    if request.param == "host":
        return lambda test: run("host", test)
    lab = request.getfixturevalue("lab")
    serial = lab.add().serial
    return lambda test: lab.call(lambda: run(serial, test))


def test_text_and_bytes_pass_unchanged(on_device):
    data = random.Random(0).randbytes(700_000) + b"\r\n\0\n"
    command = script(
        'cat "$1" >"out $1"; : >out-empty; printf "%s|" "$1" "$WORD"; echo oops >&2\n'
        '[ "$HERE/." -ef . ] && [ "${LD_LIBRARY_PATH:-$HERE}" -ef . ] && exit 7',
        AWKWARD,
        files={AWKWARD: File.of("data", data)},
        env={"WORD": f"{AWKWARD}\n", "HERE": "{dir}"},
        collect=(f"out {AWKWARD}", "out-*", "absent", "none-*"),
    )

    @on_device
    def _(device):
        done = device.execute(command)
        assert (done.exit_code, done.timed_out) == (7, False)
        assert done.log == f"{AWKWARD}|{AWKWARD}\n|oops\n"
        assert done.files == {f"out {AWKWARD}": data, "out-empty": b""}


def test_every_launch_has_a_fresh_folder_but_for_kept(on_device):
    command = script(
        "ls; cat state; echo dirty >state; mkdir made; echo 1 >>kept/count; cat kept/count",
        copies={"state": File.of("state", b"clean\n")},
    )

    @on_device
    def _(device):
        first = device.execute(command).log.split()
        assert first == ["kept", "program", "state", "clean", "1"]
        assert device.execute(command).log.split() == [*first, "1"]
        for number in "12321":  # more commands than there are folders
            files = dict.fromkeys(("a", f"b{number}"), File.of("number", number.encode()))
            assert device.execute(script("cat a b*", files=files)).log == 2 * number
        assert device.execute(command).log.split() == [*first, "1", "1"]


def test_how_a_process_ends(on_device):
    @on_device
    def _(device):
        for signal, code in (("SEGV", 139), ("KILL", 137)):
            done = device.execute(script(f"kill -{signal} $$"))
            assert (done.exit_code, done.timed_out) == (code, False)
        foreign = File.of("foreign", b"\x7fELF\2\1\1" + bytes(200))
        assert device.execute(Command(("./x",), {"x": foreign}, 60)).exit_code in (1, 126)
        with pytest.raises(UsageError, match="environment variable"):
            device.execute(script("", env={"A;B": "1"}))


def test_a_timeout_ends_the_process_and_its_children(on_device):
    @on_device
    def _(device):
        hanging = (
            "trap '' HUP TERM; (while :; do echo >>kept/ticks; sleep 0.05; done) & echo up; wait"
        )
        done = device.execute(script(hanging, timeout_s=1))
        assert (done.timed_out, done.log) == (True, "up\n")
        ticks = device.execute(script("wc -l <kept/ticks; sleep 0.3; wc -l <kept/ticks")).log
        assert len(set(ticks.split())) == 1


def test_cancel_ends_a_launch(on_device):
    @on_device
    def _(device):
        threading.Timer(0.3, device.cancel).start()
        started = time.monotonic()
        with pytest.raises(Cancelled):
            device.execute(script("sleep 60"))
        assert time.monotonic() - started < 30


def test_a_file_changed_since_planning_is_never_measured(on_device, tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"old")
    command = script("cat model", files={"model": File.at(path)})
    path.write_bytes(b"new")

    @on_device
    def _(device):
        with pytest.raises(FarmError, match="was changed or removed during the run"):
            device.execute(command)


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux pins")
def test_pinning(on_device):
    cores = tuple(sorted(os.sched_getaffinity(0)))
    report = "grep Cpus_allowed_list /proc/$$/status"

    @on_device
    def _(device):
        free = device.execute(script(report))
        chosen = device.cpus(Steady(pin=cores[-1:]), 1)
        done = device.execute(script(report, cpus=chosen))
        assert (done.log.split()[-1], done.pinned) == (str(cores[-1]), True)
        again = device.execute(script(report))
        assert (again.log, again.pinned) == (free.log, None)
        assert device.cpus(Steady(pin="none"), 1) == ()
        assert device.cpus(Steady(), len(cores)) == cores
        with pytest.raises(UsageError, match="cannot pin to cores 4000"):
            device.cpus(Steady(pin=(4000,)), 1)
