import os
import subprocess
import sys
import threading

import pytest

from farm import devices
from farm.records.devices import Steady
from tests.devices.scripts import held, script
from tests.support import ROOT, eventually


@pytest.fixture(autouse=True)
def _own_lock(tmp_path, monkeypatch):
    monkeypatch.setenv("FARM_CACHE", str(tmp_path / "cache"))


def test_a_second_controller_waits_its_turn():
    events = []

    def second():
        with devices.find(["host"])[0].hold(Steady(wait_s=0), events.append):
            events.append("second")

    waiter = threading.Thread(target=second)
    with held("host"):
        waiter.start()
        eventually(lambda: events)
        events.append("first done")
    waiter.join()
    assert events == ["another farm is measuring on this host", "first done", "second"]


def test_a_killed_controllers_launch_is_ended_by_the_next(tmp_path):
    ticks = tmp_path / "ticks"
    code = (
        "import sys; from tests.devices.scripts import held, script\n"
        "with held('host') as host:\n"
        "  host.execute(script('while echo >>$1; do sleep 0.05; done', sys.argv[1]))"
    )
    with subprocess.Popen([sys.executable, "-c", code, ticks], cwd=ROOT) as controller:
        eventually(lambda: ticks.exists() and ticks.stat().st_size > 3)
        controller.kill()
    with held("host") as host:
        counts = host.execute(script("wc -l <$1; sleep 0.3; wc -l <$1", str(ticks))).log
    assert len(set(counts.split())) == 1


@pytest.mark.skipif(sys.platform != "linux" or os.cpu_count() < 2, reason="needs two cores")
def test_a_process_that_leaves_its_cores_is_noticed():
    first, *_, last = sorted(os.sched_getaffinity(0))
    with held("host") as host:
        assert host.execute(script(f"taskset -pc {first} $$", cpus=(last,))).pinned is False


def test_the_host_is_found_without_adb():
    code = "import sys, farm.devices as d; d.find(['host']); assert 'adbutils' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
