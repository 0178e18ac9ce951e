"""Whole runs on lab phones that fail."""

import pytest

from benchmarks import faults
from benchmarks.controller import RUNNER
from farm.store import Store, devices
from tests import builders
from tests.support import eventually

pytestmark = pytest.mark.slow
RUN = (
    "run",
    "models",
    "--runner=benchmark_model=runner",
    "--delegate=cpu",
    "--launches=2",
    "--json",
)
# The lab's phones restart when they are told to, as real ones do.
REBOOT = "setprop sys.powerctl reboot; sleep 60"


@pytest.fixture
def prepare(tmp_path):
    """Two models, and a stand-in runner that does `work` first when it is given the bad one."""

    def write(work):
        builders.save(tmp_path / "models/bad.tflite", builders.conv_net())
        builders.save(tmp_path / "models/good.tflite", builders.chain("ADD"))
        if_bad = f"if [ $(wc -c <model.tflite) -gt 3000 ]; then {work}; fi"
        (tmp_path / "runner").write_text(RUNNER.format(work=if_bad))

    return write


def statuses(ran):
    return [(result["model"], result["status"]) for result in ran.json["results"]]


def test_a_case_that_takes_its_phone_down_twice_is_crashed(lab, farm, prepare):
    phone = lab.add()
    prepare(REBOOT)
    ran = farm(*RUN, prefix=lab.prefix)
    assert (ran.code, statuses(ran)) == (1, [("bad", "crashed"), ("good", "ok")]), ran
    assert phone.boots == 3


def test_a_loose_cable_is_not_the_models_fault(lab, background, prepare):
    phone = lab.add()
    prepare("echo >>/lab/started; [ $(wc -l </lab/started) -gt 3 ] || sleep 60")
    started = phone.folder / "lab/started"
    running = background(*RUN, prefix=lab.prefix)
    for count in (1, 2, 3):
        eventually(lambda count=count: started.exists() and len(started.read_text()) >= count)
        phone.detach()
        phone.attach()
    ran = running.finish()
    assert (ran.code, statuses(ran)) == (0, [("bad", "ok"), ("good", "ok")]), ran


def test_a_runner_that_is_killed_once_is_tried_again(lab, farm, prepare):
    lab.add()
    prepare("[ -e /lab/killed ] || { echo >/lab/killed; kill -9 $PPID $$; }")
    assert statuses(farm(*RUN, prefix=lab.prefix)) == [("bad", "ok"), ("good", "ok")]


def test_a_lost_phone_costs_only_its_own_cases(lab, farm, background, prepare):
    lost, _ = lab.add(), lab.add()
    lost.write("lab/slow", "")
    prepare("[ ! -e /lab/slow ] || { rm /lab/slow; sleep 60; }")
    command = (*RUN, "--set=faults.reconnect_s=1")
    running = background(*command, prefix=lab.prefix)
    eventually(lambda: not (lost.folder / "lab/slow").exists())
    lost.kill()
    ran = running.finish()
    assert ran.code == 3, ran
    for result in ran.json["results"]:
        expected = ("not-run", True) if result["device"] == lost.serial else ("ok", False)
        assert (result["status"], "Check its cable" in result["message"]) == expected

    lost.start()
    resumed = farm(*command, "--resume", prefix=lab.prefix)
    assert (resumed.code, resumed.json["run"]) == (0, ran.json["run"]), resumed


def test_a_known_phone_is_connected_again_after_the_server_died(lab, farm, prepare):
    command = (*RUN, "--device", lab.add().serial)
    prepare("true")
    assert farm(*command, "--deadline=0s", prefix=lab.prefix).code == 3
    lab.server.kill()
    resumed = farm(*command, "--resume", prefix=lab.prefix)
    assert (resumed.code, resumed.json["run"]) == (0, 1), resumed


def test_a_phone_that_keeps_failing_is_rebooted_then_quarantined(lab, farm, prepare, tmp_path):
    failing, _ = lab.add(), lab.add()
    failing.write("lab/failing", "")
    prepare("[ ! -e /lab/failing ] || { chmod +w model.tflite; echo rot >>model.tflite; }")
    command = (*RUN, "--set=faults.backoff_s=0")
    ran = farm(*command, prefix=lab.prefix)
    assert ran.code == 3, ran
    assert {(r["device"] == failing.serial, r["status"]) for r in ran.json["results"]} == {
        (True, "not-run"),
        (False, "ok"),
    }
    assert failing.boots == 2
    assert "quarantined" in farm("devices", prefix=lab.prefix).stdout

    (failing.folder / "lab/failing").unlink()
    assert "quarantined until" in farm(*command, "--resume", prefix=lab.prefix).stdout
    with Store.open(str(tmp_path / ".farm/farm.db")) as store:
        ((name, service),) = [one for one in devices.services(store).items() if one[1].until]
        devices.set_state(store, name, service.state, service.reason, service.last_contact)
        assert farm(*command, "--resume", prefix=lab.prefix).code == 0
        assert devices.service(store, name).state == "in"


def test_one_of_each_random_fault(lab, tmp_path):
    outcome = faults.campaign(lab, tmp_path, faults=12, seed=1, models=2)
    assert (len(outcome["faults"]), outcome["violations"]) == (12, [])
    assert outcome["regressions"] == outcome["rounds"]
