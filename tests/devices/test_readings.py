import json
import random

import pytest

from farm.devices import cores
from farm.devices.adb import readings
from farm.devices.adb.readings import Battery, Clock, Thermal
from farm.devices.clocks import UsualClocks
from farm.devices.health import throttled, unsteady
from farm.records.devices import Completed, Health, Steady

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
    whole = f"{SERVICE}{BATTERY}policy0 2000 1000\nzone0 cpu0 40000\n[a]: [b]\n"
    for _ in range(2000):
        letters = list(whole)
        for _ in range(generator.randrange(1, 12)):
            at = generator.randrange(len(letters))
            letters[at : at + generator.randrange(4)] = generator.choice("0 9-.\n\r:²e[]")
        text = "".join(letters)
        assert 0 <= (readings.battery(text).percent or 0) <= 100
        for parse in (readings.thermal_service, readings.thermal_zones):
            assert -40 < (parse(text).cpu_c or 0) < 150
        assert all(clock.top_khz > 0 for clock in readings.clocks(text).values())
        readings.properties(text)


def limits(little, big):
    return {"little": Clock(1000, little), "big": Clock(2000, big)}


def test_a_cap_that_stands_on_a_cool_phone_is_usual():
    usual = UsualClocks({}, settle_s=5)
    assert usual.drop(limits(500, 2000), cool=True, now_s=0) == 0.5
    assert usual.drop(limits(500, 2000), cool=True, now_s=5) == 0
    # The capped cluster does not hide the other's throttling, however long that lasts.
    for now_s in (6, 600):
        assert usual.drop(limits(500, 1500), cool=True, now_s=now_s) == 0.25


def test_a_hot_phone_teaches_nothing():
    usual = UsualClocks({}, settle_s=5)
    for now_s, cool in ((0, False), (100, False), (101, True)):
        assert usual.drop(limits(1000, 1000), cool, now_s) == 0.5
    assert usual.drop({}, True, 102) is None


@pytest.mark.parametrize(
    ("health", "waits", "discards"),
    [
        (Health(), "", ""),
        (Health(thermal_status=0, clock_limit=0.6, clock_drop=0, temperature_c=70), "", ""),
        (Health(thermal_status=1), "thermal status 1", "thermal status 1"),
        (Health(temperature_c=71), "71.0 °C", "71.0 °C"),
        (Health(clock_drop=0.3), "30% below", "30% below"),
        (Health(battery_percent=9, charging=False), "9%, below 25% and not charging", ""),
    ],
)
def test_what_waits_and_what_discards(health, waits, discards):
    steady = Steady(max_temperature_c=70)
    found = [(waits, unsteady(health, steady))]
    for moment in ("before", "after"):
        found.append((discards, throttled(Completed(0, False, "", {}, **{moment: health}), steady)))
    for wanted, reason in found:
        assert wanted in reason if wanted else not reason


def test_the_fastest_cores_are_enough_for_the_threads():
    speeds = {0: 1, 1: 1, 2: 1, 3: 1, 4: 2, 5: 2, 6: 2, 7: 3}
    chosen = [next(cores.fastest_first(speeds, threads)) for threads in (1, 2, 4, 5, 99)]
    assert chosen == [(7,), (4, 5, 6, 7), (4, 5, 6, 7), tuple(range(8)), tuple(range(8))]
    assert cores.parse_list("0-2,5 7") == (0, 1, 2, 5, 7)
