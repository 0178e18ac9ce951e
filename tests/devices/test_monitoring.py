"""Long launches: the readings alongside, an early end, and what a lost controller leaves."""

import os
import signal
import time

import pytest

from farm.devices.monitor import stop_reason
from farm.records.devices import Steady
from farm.records.errors import DeviceLost
from farm.records.traces import TraceReading
from tests.devices.scripts import held, script
from tests.devices.test_faults import once_started
from tests.lab import in_lab
from tests.support import eventually

POLITE = "trap 'echo asked; exit' TERM; : >/lab/started; sleep 600 & wait"


def test_what_ends_a_launch():
    readings = {
        TraceReading(0, thermal_status=2, temperature_c=101, battery_percent=25): "",
        TraceReading(0, thermal_status=3): "hot",
        TraceReading(0, battery_temperature_c=49): "hot",
        TraceReading(0, battery_percent=24): "battery",
        TraceReading(0): "",
    }
    assert {one: stop_reason(one, Steady(max_temperature_c=40)) for one in readings} == readings


def test_the_host_is_read_on_the_runners_clock():
    with held("host") as device:
        started_ns = time.monotonic_ns()
        trace = device.execute(script("sleep 1.5", monitored=True)).trace
    assert started_ns < trace.started_ns < trace.readings[1].time_ns < trace.ended_ns


@in_lab
def test_a_phone_that_gets_severely_hot_is_stopped_and_then_cools(lab):
    phone = lab.add()
    with held(phone.serial) as device:
        heating = once_started(phone, lambda: phone.heat(slowness=1))
        started_ns = time.monotonic_ns()
        done = device.execute(script(POLITE, monitored=True))
        heating.join()
        first, *_, last = done.trace.readings
        assert (done.log, done.trace.stopped, done.trace.slept) == ("asked\n", "hot", False)
        assert (first.thermal_status, first.clock_mhz, first.temperature_c) == (0, 2000, 35)
        assert (last.thermal_status, last.clock_limit_mhz, last.temperature_c) == (3, 1000, 75)
        assert started_ns - 10**9 < first.time_ns < last.time_ns < time.monotonic_ns()
        eventually(lambda: not phone.launched())

        phone.heat(status=0, temperature_c=50, clock=1, slowness=1)
        reasons = []
        device.wait_until_steady(Steady(), lambda why: (reasons.append(why), phone.cool()))
        assert reasons == ["cooling after a long launch"]


@in_lab
def test_a_pulled_cable_leaves_no_process(lab):
    phone = lab.add()
    idle = len(phone.processes())
    with held(phone.serial) as device:
        pulling = once_started(phone, phone.detach)
        with pytest.raises(DeviceLost):
            device.execute(script(f"trap '' HUP; {POLITE}", monitored=True))
        pulling.join()
        eventually(lambda: len(phone.processes()) <= idle, 20)


@pytest.mark.slow
@in_lab
def test_a_connection_that_dies_unnoticed_leaves_no_launch(lab):
    phone = lab.add()
    if not (controller := os.fork()):
        with held(phone.serial) as device:
            os.environ["FARM_ADB_TIMEOUT_S"] = "2"
            device.execute(script(POLITE, monitored=True, timeout_s=600))
    eventually((phone.folder / "lab/started").exists)
    time.sleep(10)
    assert len(phone.launched()) == 3  # the script, its child and the guard
    os.kill(controller, signal.SIGSTOP)
    eventually(lambda: not phone.launched(), 60)
