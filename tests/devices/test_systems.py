"""Each kind of system that we promise: Android's own linker, libc, shell and tools, and Linux."""

import hashlib
import os
import signal
import subprocess
import sys

import pytest

from benchmarks.lab_models import BRIEF
from farm import devices
from farm.devices.adb import shell
from farm.devices.adb.server import Server, Transport
from farm.records.devices import Steady, shipped_runner
from farm.records.errors import DeviceBusy
from farm.records.files import File
from farm.runners.runtimes import wheels
from tests import builders
from tests.devices.scripts import held, script
from tests.lab import in_lab
from tests.support import eventually

SLOW = pytest.mark.slow
ANDROID = [pytest.param(release, marks=SLOW) for release in ("7", "8", "13")]
SLEEP = "/usr/bin/sleep 600"  # the lab's own, which starts sooner than an emulated one
BUSYBOX = pytest.param("busybox", marks=SLOW)


@pytest.fixture
def system(request, lab):
    """A lab device with the Android release, or the board's shell, that the parameter names."""
    if not request.param.isdigit():
        return lab.add_board("x86_64", shell=request.param)
    folder = request.getfixturevalue("test_data") / "android" / request.param
    return request.getfixturevalue("arm64_lab").add("arm64-v8a", system=folder)


@pytest.mark.parametrize("system", [*ANDROID, "dash", BUSYBOX], indirect=True)
@in_lab
def test_the_lock_an_abort_a_corrupt_file_and_a_clean_up(lab, system):
    model = File.of("model", b"sound")
    staged = system.tmp / "tflite-farm/files" / model.sha256
    # Two of its children hide: one writes elsewhere, and one has emptied its environment.
    family = f"trap '' HUP; {SLEEP} >/dev/null 2>&1 & /usr/bin/env -i {SLEEP} & {SLEEP} &"
    with held(system.serial) as device:
        (second,) = devices.find([system.serial])
        assert f"process {os.getpid()}" in second.holder()
        with pytest.raises(DeviceBusy), second.hold(Steady(wait_s=0)):
            pass

        reading = script("cat model", files={"model": model}, cpus=device.cpus(Steady(pin=(0,)), 1))
        assert device.execute(reading).pinned
        staged.write_bytes(b"wrong")
        pushed_bytes = device.pushed_bytes
        assert device.execute(reading).log.endswith("sound")
        assert device.pushed_bytes == pushed_bytes + 5

        before = system.processes()
        assert device.execute(script(f"{family} wait", timeout_s=1)).timed_out
        eventually(lambda: system.processes() <= before)
    assert second.holder() == ""

    if not (controller := os.fork()):
        with second.hold(Steady()):
            second.execute(script(f"trap '' HUP; {SLEEP} & {SLEEP} & : >/lab/started; wait"))
    eventually((system.folder / "lab/started").exists)
    os.kill(controller, signal.SIGSTOP)
    system.shell(f"read pid rest <{system.TMP}/tflite-farm/holder; kill -9 $pid")
    os.kill(controller, signal.SIGKILL)
    assert len(system.launched()) >= 3
    with second.hold(Steady(wait_s=30)):
        assert system.launched() == []
    assert not (system.tmp / "tflite-farm/work").exists()
    assert system.boots == 1


def doctor_and_run(farm, device, tmp_path, *runtime):
    options = (*runtime, "--device", device.serial, "--json")
    prefix = device.server.lab.prefix
    examined = farm("doctor", *options, "--delegate", "cpu", prefix=prefix)
    assert examined.code == 0, examined
    states = {check["subject"]: check["state"] for check in examined.json["checks"]}
    assert [states[name] for name in ("storage", "pinning", "cpu")] == ["ok"] * 3
    model = builders.save(tmp_path / "net.tflite", builders.conv_net(size=8))
    done = farm("run", model, *options, "--delegate", "xnnpack", *BRIEF, prefix=prefix)
    assert done.code == 0, done
    assert [(one["status"], one["accuracy"]) for one in done.json["results"]] == [("ok", "match")]
    assert device.boots == 1
    return states["runtime"], done.json["results"][0]["message"]


@pytest.mark.parametrize("system", ANDROID, indirect=True)
def test_googles_runtime_on_android(farm, system, test_data, tmp_path):
    runtime = test_data / "android/tflite-2.15"
    state, message = doctor_and_run(farm, system, tmp_path, "--runtime", runtime)
    assert (state == "note") == ("An app cannot load" in message) == (system.system.name == "7")


@SLOW
@pytest.mark.parametrize("system", ["13"], indirect=True)
def test_xnnpack_takes_what_googles_nnapi_leaves(farm, system, test_data, tmp_path):
    builders.save(tmp_path / "net.tflite", builders.chain("ADD", "MUL"))
    variant = "variants.plain = { kind = 'nnapi', use_xnnpack = false }"
    (tmp_path / "farm.toml").write_text(f"models = 'net.tflite'\n{variant}")
    options = ("--delegate", "nnapi,plain", "--runtime", test_data / "android/tflite-2.15")
    done = farm("run", "farm.toml", *options, *BRIEF, "--json", prefix=system.server.lab.prefix)
    ran = [(one["status"], one["delegation"]["delegate"]) for one in done.json["results"]]
    assert ran == [("fallback", "xnnpack"), ("fallback", "cpu")], done


@SLOW
def test_an_arm64_board_gets_the_runtime_of_its_wheel(farm, arm64_lab, tmp_path):
    assert wheels.libraries("ai-edge-litert", "ai_edge_litert", "linux-aarch64")  # not in the lab
    doctor_and_run(farm, arm64_lab.add_board(), tmp_path)


@in_lab
def test_a_board_says_who_it_is_and_keeps_its_id_when_wiped(lab):
    board = lab.add_board("x86_64")
    with held(board.serial) as device:
        info = device.info
        assert (info.platform, info.model, info.chip) == ("linux-x86_64", "Lab Board", "cortex-a76")
        assert (info.android, info.build, info.simulated) == ("", "Lab Linux 1, kernel 6.1.0", True)
        assert (device.health().temperature_c, device.health().clock_limit) == (35, 1)
        device.reboot()
        assert device.recover(60)
        assert board.boots == 2
    board.shell("rm -r /var/tmp/tflite-farm")
    assert devices.find([board.serial])[0].info.id == info.id


@in_lab
def test_an_adbd_without_shell_protocol_v2(lab, monkeypatch):
    board = lab.add_board("x86_64")
    (transport,) = Server.default().transports()
    assert "shell_v2" in transport.features()
    monkeypatch.setattr(shell, "_SHELL_V2", "no-such-service:")
    monkeypatch.setattr(Transport, "features", lambda self: [""])
    data = File.of("data", os.urandom(300_000))
    with held(board.serial) as device:
        done = device.execute(script("cp data out; exit 3", files={"data": data}, collect=("out",)))
        assert (done.exit_code, done.files["out"]) == (3, data.path.read_bytes())
        assert device.execute(script("sleep 600", timeout_s=0.1)).timed_out


@in_lab
def test_a_damaged_copy_of_our_tools_is_replaced(lab):
    phone = lab.add()
    with held(phone.serial):
        (tools,) = (phone.tmp / "tflite-farm/tools").iterdir()
    sound = tools.read_bytes()
    for damaged in (sound[:100], sound + b"more"):
        tools.write_bytes(damaged)
        with held(phone.serial):
            assert tools.read_bytes() == sound


@pytest.mark.skipif(sys.platform != "linux", reason="the tools are for Linux and Android")
def test_our_hash_at_every_length_of_the_last_block(tmp_path):
    data = os.urandom(2 << 16)
    sizes = [*range(130), *range((1 << 16) - 65, (1 << 16) + 2), len(data)]
    for size in sizes:
        (tmp_path / str(size)).write_bytes(data[:size])
    program = shipped_runner(devices.Host().info.platform)
    command = [program, "--tool", "examine", *map(str, sizes)]
    lines = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True
    ).stdout.splitlines()
    assert [line[:64] for line in lines] == [hashlib.sha256(data[:n]).hexdigest() for n in sizes]
