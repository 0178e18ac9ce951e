import os

import pytest

from farm.devices.health import not_ideal
from farm.records.devices import Health, Steady
from farm.records.errors import Unsteady
from tests.devices.scripts import held, script
from tests.lab import in_lab


def throttled(done, steady):
    return not_ideal(done.before, steady) or not_ideal(done.after, steady)


@in_lab
def test_a_phone_that_heats_is_waited_for(lab):
    phone = lab.add()
    with held(phone.serial) as device:
        assert not throttled(device.execute(script("")), Steady())
        phone.heat()
        done = device.execute(script(""))
        assert (done.after.thermal_status, done.after.temperature_c) == (3, 75)
        assert "too hot" in throttled(done, Steady())
        with pytest.raises(Unsteady, match=r"thermal status 3 \(severe\), after waiting 0.1 s"):
            device.wait_until_steady(Steady(wait_s=0.1))

        remedies, reasons = (
            [lambda: (phone.cool(), phone.battery(5)), lambda: phone.battery(80)],
            [],
        )
        device.wait_until_steady(Steady(), lambda why: (reasons.append(why), remedies.pop(0)()))
        assert [reason.split()[0] for reason in reasons] == ["too", "battery"]
        assert not throttled(device.execute(script("")), Steady())


@in_lab
def test_capped_clocks_are_throttling_only_if_they_were_higher(lab):
    phone, brief = lab.add(), Steady(wait_s=0.4, require_ideal=True)
    phone.limit_clocks(0.8)
    with held(phone.serial, wait_s=0.4) as device:
        device.wait_until_steady(brief)
        done = device.execute(script(""))
        assert (done.after.clock_limit, throttled(done, brief)) == (0.8, "")
    phone.limit_clocks(0.4)
    with held(phone.serial, wait_s=0.4) as device, pytest.raises(Unsteady, match="50% below"):
        device.wait_until_steady(brief)
    with held(phone.serial, wait_s=0.4, fixed_performance=True) as device:
        device.wait_until_steady(brief)
        assert phone.fixed_performance
        assert not throttled(device.execute(script("")), brief)
    assert not phone.fixed_performance


@in_lab
def test_a_plain_phone_is_measured_all_the_same(lab):
    phone = lab.add()
    needed = {"cat", "chmod", "cp", "ln", "mkdir", "mv", "rm", "sh", "getprop", "linker64", "init"}
    for tool in (phone.folder / "system/bin").iterdir():
        if tool.name not in needed:
            tool.unlink()
    for reading in (phone.folder / "sys").rglob("*_freq"):
        reading.unlink()
    with held(phone.serial, fixed_performance=True) as device:
        device.wait_until_steady(Steady(wait_s=0))
        done = device.execute(script("kill -ABRT $$", cpus=device.cpus(Steady(), 1)))
        assert device.execute(script("while :; do :; done", timeout_s=0.1)).timed_out
    assert (done.exit_code, done.before, done.after, done.pinned) == (134, Health(), Health(), None)
    assert "no fixed performance mode" in done.notes[0]


@pytest.mark.slow
@in_lab
def test_a_source_that_hangs_is_done_without(lab):
    phone = lab.add()
    (phone.folder / "system/bin/dumpsys").write_text(
        '#!/bin/sh\n[ $1 = thermalservice ] && exec sleep 600\ncat "/lab/$1"\n'
    )
    with held(phone.serial) as device:
        health = device.execute(script("")).after
    assert (health.thermal_status, health.battery_percent) == (None, 100)


@in_lab
def test_the_slower_sources_stand_in(lab):
    phone = lab.add()
    for service in ("thermalservice", "screen"):
        (phone.folder / "lab" / service).unlink()
    phone.write("lab/power", "Power Manager State:\n  mWakefulness=Awake\n")
    for zone, (kind, value) in enumerate({"vbat": 99_000, "cpu-0-0": 44_500}.items()):
        phone.write(f"sys/class/thermal/thermal_zone{zone}/type", f"{kind}\n")
        phone.write(f"sys/class/thermal/thermal_zone{zone}/temp", f"{value}\n")
    with held(phone.serial) as device:
        health = device.execute(script("")).after
    assert (health.thermal_status, health.temperature_c, health.screen_on) == (None, 44.5, True)


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
@in_lab
def test_pinning_takes_the_fastest_cores_that_are_granted_and_notices_a_move(lab):
    little, *_, big = sorted(os.sched_getaffinity(0))
    phone = lab.add(clusters={(little,): 1000, (big,): 2000, (1000,): 3000})
    with held(phone.serial) as device:
        assert device.cpus(Steady(), 2) == (little, big)
        cpus = device.cpus(Steady(), 1)
        assert cpus == (big,)
        moved = device.execute(script(f"taskset -p {1 << little:x} $PPID", cpus=cpus))
        assert moved.pinned is False
        assert device.cpus(Steady(), 1) == cpus
        assert device.execute(script("", cpus=cpus)).pinned

        # A launch that keeps only some of its cores did not run on the same set.
        both = device.cpus(Steady(), 2)
        for _ in range(3):
            assert device.cpus(Steady(), 2) == both
            narrowed = device.execute(script(f"taskset -p {1 << big:x} $PPID", cpus=both))
            assert narrowed.pinned is False
        assert device.cpus(Steady(), 2) == ()
