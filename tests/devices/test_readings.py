import json
import random

from farm.devices.adb import readings
from farm.devices.adb.readings import Battery, Thermal
from farm.devices.clocks import UsualClocks

SERVICE = """Thermal Status: 2
Cached temperatures:
\tTemperature{mValue=90.0, mType=0, mName=a, mStatus=0}
HAL Ready: true
Current temperatures from HAL:
\tTemperature{mValue=NaN, mType=0, mName=b, mStatus=0}
\tTemperature{mValue=41.5, mType=0, mName=a, mStatus=0}
\tTemperature{mValue=99.0, mType=8, mName=soc, mStatus=0}
"""
BATTERY = "  AC powered: true\n  present: true\n  level: 51\n  scale: 255\n  temperature: -15\n"


def test_every_device_capture(test_data):
    folder = test_data / "captures"
    index = json.loads((folder / "index.json").read_text())
    entries = [entry for entry in index["captures"] if entry["file"].startswith("device/")]
    assert len(entries) == len(list((folder / "device").iterdir()))
    for entry in entries:
        text, wanted = (folder / entry["file"]).read_bytes().decode(), entry["expected"]
        if entry["kind"] == "dumpsys thermalservice":
            keys = ("thermal_status", "cpu_max_c", "skin_c", "battery_c")
            assert readings.thermal_service(text) == Thermal(*(wanted[key] for key in keys))
        elif entry["kind"] == "dumpsys battery":
            powered = wanted["ac_powered"] or wanted["usb_powered"]
            present = Battery(wanted["level"], wanted["temperature_c"], powered)
            assert readings.battery(text) == (present if wanted["present"] else Battery())
        elif entry["kind"] == "getprop":
            found = readings.properties(text)
            assert len(found) == wanted["property_count"]
            assert wanted["properties"].items() <= found.items()
            assert [key for key in found if "\n" in found[key]] == wanted["multiline_keys"]
        else:
            zones = readings.thermal_zones(text)
            assert (zones.cpu_c, zones.battery_c) == (wanted["cpu_max_c"], wanted["battery_c"])


def test_only_current_and_real_readings_count():
    assert readings.thermal_service(SERVICE) == Thermal(2, 41.5)
    assert readings.thermal_service("Thermal Status: 0\nHAL Ready: false\n") == Thermal()
    assert readings.battery(BATTERY) == Battery(20, -1.5, True)
    assert readings.battery(f"  (UPDATES STOPPED -- use 'reset')\n{BATTERY}") == Battery()
    screens = ("true", "false\r\n", "  mWakefulness=Awake", "mWakefulness=Dozing", "Unknown")
    assert list(map(readings.screen_on, screens)) == [True, False, True, False, None]


def test_no_parser_raises_or_invents_values_on_damaged_text():
    generator = random.Random(0)
    whole = f"{SERVICE}{BATTERY}policy0 2000\nzone0 cpu0 40000\n[a]: [b]\n"
    for _ in range(2000):
        letters = list(whole)
        for _ in range(generator.randrange(1, 12)):
            at = generator.randrange(len(letters))
            letters[at : at + generator.randrange(4)] = generator.choice("0 9-.\n\r:²e[]")
        text = "".join(letters)
        assert 0 <= (readings.battery(text).percent or 0) <= 100
        for parse in (readings.thermal_service, readings.thermal_zones):
            assert -40 < (parse(text).cpu_c or 0) < 150
        readings.numbers(text)
        readings.properties(text)


def test_a_cap_that_stands_on_a_cool_phone_is_usual():
    usual = UsualClocks({}, settle_s=5)
    for now_s, big_khz, wanted in ((0, 2000, 1000), (3, 1200, 1000), (5, 1500, 500)):
        assert usual.learn("little", 1000, 500, cool=True, now_s=now_s) == wanted
        assert usual.learn("big", 2000, big_khz, cool=True, now_s=now_s) == 2000
    assert usual.learn("big", 2000, 1500, cool=True, now_s=600) == 2000


def test_a_hot_phone_teaches_nothing():
    usual = UsualClocks({}, settle_s=5)
    for now_s, cool in ((0, False), (100, False), (101, True)):
        assert usual.learn("big", 2000, 1000, cool, now_s) == 2000
