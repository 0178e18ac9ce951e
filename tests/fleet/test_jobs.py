"""A worker's jobs, done one by one on the host."""

import pytest

from farm import devices
from farm.fleet import jobs
from farm.fleet.queues import Queues
from farm.measuring.held_device import HeldDevice
from farm.store import Store, runs
from tests import builders

QUICK = ("--device", "host", "--delegate", "cpu", "--launches", "2", "--iterations", "3")


@pytest.mark.slow
def test_a_follow_up_makes_way_for_a_check_and_goes_on_after_it(farm, tmp_path):
    builders.save(tmp_path / "old.tflite", builders.conv_net(width=4))
    for command, width in (("run", 4), ("submit", 8)):
        builders.save(tmp_path / "net.tflite", builders.conv_net(width=width))
        assert farm(command, "net.tflite", *QUICK).code == 0
    farm("submit", "net.tflite", "--base", "old.tflite", *QUICK)

    (host,) = devices.find(["host"])
    with Store.open(str(tmp_path / ".farm/farm.db")) as store, Queues(store) as queues:

        def perform(kind):
            (job,) = (one for one in queues.jobs(2) if one.kind == kind)
            with HeldDevice(host, runs.suite(store, 2)) as held:
                jobs.perform(store, queues, job, {}, held)
            queues.cancel([job])

        perform("case")
        perform("follow-up")
        assert runs.newest_first(store, ["confirm"]) == []
        queues.cancel(queues.jobs(3))
        perform("follow-up")
        assert len(runs.newest_first(store, ["confirm"])) == 1
        assert queues.jobs() == []
