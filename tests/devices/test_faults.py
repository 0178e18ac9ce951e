"""Phones, cables and servers that fail, and controllers that meet or die."""

import os
import random
import shutil
import signal
import threading

import pytest

from farm import devices
from farm.records.devices import Steady
from farm.records.errors import DeviceBusy, DeviceError, DeviceFroze, DeviceFull, DeviceLost
from farm.records.files import File
from tests.devices.scripts import held, script
from tests.lab import in_lab
from tests.support import eventually

HANG = "touch /lab/started; exec sleep 600"


def blob(seed, size):
    return File.of(f"blob-{seed}", random.Random(seed).randbytes(size))


def staged(phone, file):
    return phone.tmp / "tflite-farm/files" / file.sha256


def once_started(phone, action):
    def act():
        eventually((phone.folder / "lab/started").exists)
        action()

    thread = threading.Thread(target=act)
    thread.start()
    return thread


def sleeping(phone):
    return "sleep" in phone.shell("ps -A")


@pytest.mark.parametrize("fault", ["kill", "detach", "freeze", "server"])
@in_lab
def test_a_fault_during_a_launch_is_never_a_result(lab, fault):
    phone, other = lab.add(), lab.add()
    with held(phone.serial, fixed_performance=True) as device:
        identity, boot = device.info.id, device.boot
        if fault == "freeze":
            os.environ["FARM_ADB_TIMEOUT_S"] = "1.5"
        acting = once_started(
            phone, lab.server.kill if fault == "server" else getattr(phone, fault)
        )
        with pytest.raises(DeviceError) as caught:
            device.execute(script(HANG))
        acting.join()
        assert isinstance(caught.value, DeviceLost) == (fault != "server")
        assert isinstance(caught.value, DeviceFroze) == (fault == "freeze")
        if fault in ("kill", "freeze"):
            assert not device.recover(0)
            {"kill": phone.start, "freeze": phone.thaw}[fault]()
        if fault == "server":
            other.attach()  # and so takes the transport id that the first phone had
        os.environ.pop("FARM_ADB_TIMEOUT_S", None)
        assert device.recover(60)
        assert device.execute(script("cat /data/local/tmp/*/id")).log.strip() == identity
        assert (device.boot != boot) == (fault == "kill")
        assert phone.fixed_performance
        assert not sleeping(phone)


@in_lab
def test_a_push_that_is_cut_off_is_not_trusted(lab):
    phone, model = lab.add(), blob(0, 30_000_000)
    command = script("wc -c <model", files={"model": model})
    with held(phone.serial) as device:
        cutter = threading.Thread(
            target=lambda: (eventually(staged(phone, model).exists), phone.freeze(), phone.kill())
        )
        cutter.start()
        with pytest.raises(DeviceError) as caught:
            device.stage([model])
        cutter.join()
        assert not isinstance(caught.value, DeviceLost)
        phone.start()
        assert device.recover(60)
        assert device.execute(command).log.strip() == "30000000"


@in_lab
def test_a_phone_reboots_on_request(lab):
    phone = lab.add()
    with held(phone.serial) as device:
        device.reboot()
        assert device.recover(60)
        assert (phone.boots, device.execute(script("echo hi")).log) == (2, "hi\n")


@in_lab
def test_files_are_pushed_once_and_again_only_if_damaged(lab):
    phone, model = lab.add(), File.of("model", b"sound")
    (phone.tmp / "theirs").write_text("not ours")
    command = script('[ "$(cat model)" = sound ] || kill -SEGV $$', files={"model": model})
    tolerant = script("cat model", files={"model": model})

    def damage():
        before = staged(phone, model).stat()
        staged(phone, model).write_bytes(b"wrong")
        os.utime(staged(phone, model), ns=(before.st_atime_ns, before.st_mtime_ns))

    with held(phone.serial) as device:
        device.stage([*command.files.values(), *tolerant.files.values()])
    with held(phone.serial) as device:
        assert (device.execute(command).exit_code, device.pushed_bytes) == (0, 0)
        assert device.execute(command).exit_code == 0
        damage()
        assert (device.execute(command).exit_code, device.pushed_bytes) == (0, 5)
        damage()
        assert (device.execute(tolerant).log, device.pushed_bytes) == ("sound", 10)
        shutil.rmtree(phone.tmp / "tflite-farm")
        assert device.execute(command).exit_code == 0
        identity = device.info.id
    damage()
    with held(phone.serial) as device:
        assert (device.execute(command).exit_code, device.pushed_bytes) == (0, 5)
        assert device.info.id == identity
    assert sorted(path.name for path in phone.tmp.iterdir()) == ["tflite-farm", "theirs"]


@in_lab
def test_a_full_disk_evicts_the_least_recently_used(lab):
    phone = lab.add(disk_mb=10)
    first, second, third = (blob(seed, 4_000_000) for seed in range(3))
    for file in (first, second, first, third):
        with held(phone.serial) as device:
            device.stage([file])
    assert [staged(phone, file).exists() for file in (first, second, third)] == [True, False, True]

    def writing(size):
        return script(f"head -c {size} /dev/zero >out; true", collect=("out",))

    with held(phone.serial) as device:
        with pytest.raises(DeviceFull, match=r"the case needs 12\.0 MB"):
            device.stage([blob(3, 12_000_000)])
        assert staged(phone, first).exists()
        assert len(device.execute(writing(5_000_000)).files["out"]) == 5_000_000
        with pytest.raises(DeviceFull, match="filled up"):
            device.execute(writing(11_000_000))
        assert device.execute(script("echo fine")).log == "fine\n"


@in_lab
def test_a_disk_that_others_filled_is_full_and_no_finding(lab):
    phone = lab.add(disk_mb=2)
    with held(phone.serial) as device:
        device.stage([blob(0, 1_000_000)])
    phone.shell("cat /dev/zero >/data/local/tmp/theirs")
    with held(phone.serial) as device:
        assert device.execute(script("echo fine")).log == "fine\n"
        phone.shell("cat /dev/zero >>/data/local/tmp/theirs")
        with pytest.raises(DeviceFull):
            device.execute(script("echo fine", files={"model": blob(1, 100_000)}))


@in_lab
def test_one_controller_at_a_time_by_whatever_way(lab):
    phone, elsewhere = lab.add(), lab.add_server()
    elsewhere.adb("connect", phone.serial)
    with held(phone.serial) as first:
        (second,) = devices.find([f"{elsewhere.address}/{phone.serial}"])
        assert second.info.id == first.info.id
        with (
            pytest.raises(DeviceBusy, match=f"process {os.getpid()}"),
            second.hold(Steady(wait_s=0)),
        ):
            pass
        assert first.execute(script("echo still mine")).log == "still mine\n"
    with second.hold(Steady(wait_s=0)):
        # A holder that shows no sign of life, as after its host lost power, is ended.
        (phone.tmp / "tflite-farm/beat").write_text("-1000\n")
        with first.hold(Steady(wait_s=30)), pytest.raises(DeviceError):
            second.health()


@pytest.mark.parametrize("shell_too", [False, True])
@in_lab
def test_a_killed_controller_leaves_nothing_behind(lab, shell_too):
    phone = lab.add()
    if not (controller := os.fork()):
        with held(phone.serial, fixed_performance=True) as device:
            device.execute(script(f"trap '' HUP; sleep 600 & {HANG}"))
    eventually((phone.folder / "lab/started").exists)
    if shell_too:  # then it falls to the next controller
        os.kill(controller, signal.SIGSTOP)
        phone.shell("read pid rest </data/local/tmp/tflite-farm/holder; kill -9 $pid")
    os.kill(controller, signal.SIGKILL)
    if not shell_too:
        eventually(lambda: not phone.fixed_performance)
    assert sleeping(phone) == phone.fixed_performance == shell_too
    with held(phone.serial, wait_s=30):
        assert not sleeping(phone)
        assert not phone.fixed_performance


@in_lab
def test_a_crash_brings_the_relevant_logcat_lines(lab):
    phone = lab.add()
    crash = """echo "12-25 10:00:00.0 $$ $$ E Adreno  : out of memory" >/lab/logcat
    echo "12-25 10:00:00.1 90001 90001 I Launcher: unrelated" >>/lab/logcat
    echo "12-25 10:00:00.2 90002 90002 F DEBUG   : signal 6" >>/lab/logcat; kill -ABRT $$"""
    with held(phone.serial) as device:
        lines = device.execute(script(crash)).logcat.splitlines()
    assert [line.partition(": ")[2] for line in lines] == ["out of memory", "signal 6"]


@in_lab
def test_a_program_that_logs_to_logcat_gets_its_own_lines_and_no_earlier_ones(lab):
    logging = """echo "12-25 10:00:00.0 90001 90001 I ExecuTorch: an earlier launch" >/lab/logcat
    echo "12-25 10:00:00.1 {0} {0} I ExecuTorch: ours" >>/lab/logcat; exit {1}"""
    with held(lab.add().serial) as device:
        for text in (logging.format("$$", 0), logging.format(90002, 1)):
            (line,) = device.execute(script(text, logcat_tag="ExecuTorch")).logcat.splitlines()
            assert line.endswith(": ours")
