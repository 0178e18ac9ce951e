import os
import shutil

import pytest

from farm import devices
from farm.devices.adb import discovery
from farm.devices.adb.server import Server, Transport, parse_listing
from farm.devices.adb.watcher import Watcher
from farm.records.errors import UsageError
from tests.devices.scripts import held, script
from tests.lab import in_lab
from tests.support import eventually


def ids(*names):
    return [device.info.id for device in devices.find(names)]


@in_lab
def test_names(lab):
    with pytest.raises(UsageError, match=r"No phone is attached.*--device host"):
        ids()
    first, second = lab.add(props={"ro.serialno": "R5CT10"}), lab.add()
    one, two = ids()
    assert ids(second.serial, "host", one, first.serial, "R5CT10") == [two, *ids("host"), one]
    with pytest.raises(UsageError, match=r"Did you mean '127\.0\.0\.1:1600") as caught:
        ids("127.0.0.1:1600")
    assert caught.value.exit_code == 2
    os.environ["ANDROID_SERIAL"] = second.serial
    assert ids() == [two]
    info = devices.find([])[0].info
    assert (info.platform, info.android, info.simulated) == ("android-x86_64", "14", True)


@pytest.mark.parametrize("serial", ["0123456789ABCDEF", "R5CT10"])
@in_lab
def test_two_phones_with_one_serial_are_two_and_one_with_two_addresses_is_one(lab, serial):
    first, second = (lab.add(props={"ro.serialno": serial}) for _ in range(2))
    alias = first.attach("127.0.0.2")
    one, two = ids(first.serial) + ids(second.serial)
    assert one != two
    assert ids() == ids(serial) == [one, two]
    assert ids(alias) == [one]
    assert discovery.attached()[0].serials == (first.serial, alias)


@in_lab
def test_a_phone_keeps_its_id(lab):
    phone, elsewhere = lab.add(), lab.add_server()
    before = ids()
    shutil.rmtree(phone.tmp / "tflite-farm")
    assert ids() == before
    with held(phone.serial) as device:
        phone.kill()
        phone.port += 100
        phone.set_props({"ro.build.fingerprint": "updated"})
        phone.start()
        assert device.recover(30)
        assert (device.info.serial, device.info.build) == (phone.serial, "updated")
    phone.move(elsewhere)
    assert ids(f"{elsewhere.address}/") == before


@in_lab
def test_no_server_is_started_for_a_remote_one(lab):
    remote = lab.add_server()
    phone = lab.add(server=remote)
    name = f"{remote.address}/{phone.serial}"
    lab.server.kill()
    with held(name) as device:
        assert (device.info.serial, device.execute(script("echo hi")).log) == (name, "hi\n")
        remote.kill()
        assert not device.recover(0.3)
        with pytest.raises(UsageError, match="does not answer") as caught:
            ids(name)
        assert caught.value.exit_code == 3
        assert not lab.server.running()
        assert not remote.running()
        remote.start()
        assert device.recover(30)


@in_lab
def test_phones_that_cannot_be_used_get_advice_and_stop_no_other(lab):
    good, off, frozen = lab.add(), lab.add(), lab.add()
    lab.add(props={"ro.product.cpu.abilist": "armeabi-v7a"})
    wanted = ids(good.serial)
    off.kill()
    frozen.freeze()
    os.environ["FARM_ADB_TIMEOUT_S"] = "1.5"
    advice = {entry.serials[0]: (entry.state, entry.advice) for entry in discovery.attached()}
    assert advice[off.serial][0] == "offline"
    assert advice[frozen.serial][0] == "unresponsive"
    assert sum(bool(text) for _, text in advice.values()) == 3
    assert ids() == wanted
    with pytest.raises(discovery.NotReady, match="is offline: Plug it in again"):
        ids(off.serial)


def test_the_states_that_only_a_cable_gives():
    listing = (
        "R5CT10                 unauthorized usb:1-1 transport_id:4\n"
        "(no serial number)     recovery usb:1-2 transport_id:5\n"
        "0123                   no permissions (missing udev rules? user is in the plugdev group);"
        " see [http://developer.android.com/tools/device.html] usb:1-3 transport_id:6\n"
        "adb-R5-x (2)._adb-tls-connect._tcp offline product:a model:b device:c transport_id:7\n"
    )
    rows = parse_listing(listing)
    assert rows[-1] == ("adb-R5-x (2)._adb-tls-connect._tcp", "offline", 7)
    server = Server("127.0.0.1", 1)
    listed = discovery.grouped({Transport(server, *row): None for row in rows[:3]})
    advice = {entry.serials[0]: entry.advice for entry in listed}
    assert "USB debugging prompt" in advice["R5CT10"]
    assert "udev" in advice["0123"]
    assert "not running Android" in advice["(no serial number)"]


@in_lab
def test_a_watcher_follows_phones_and_a_new_server(lab):
    watcher = Watcher([])
    assert watcher.scan() == {}
    staying, leaving = lab.add(), lab.add()
    eventually(lambda: len(watcher.scan()) == 2)
    staying.freeze()  # a scan that asked it anything would not find it
    leaving.detach()
    (found,) = watcher.scan().values()
    assert found.info.serial == staying.serial
    staying.thaw()
    lab.server.kill()
    watcher.scan()
    eventually(lambda: list(watcher.scan()) == [found.info.id])
    named = Watcher(["host", staying.serial, "absent"])
    eventually(lambda: list(named.scan()) == [*ids("host"), found.info.id])
