"""Three workers, each in a lab of its own with its own phone, around one PostgreSQL server."""

from contextlib import ExitStack

import pytest

from benchmarks.controller import RUNNER
from farm.fleet import closing
from farm.store import Store, launches, results
from tests import builders, libraries
from tests.lab import Lab
from tests.postgresql import Server
from tests.support import eventually

MODELS, LAUNCHES = 20, 2
# The nightly's runner is a stand-in that dawdles until the faults are over, so that they meet work.
DAWDLE = "[ -e /lab/hurry ] || sleep 2"


@pytest.mark.slow
def test_faults_lose_nothing_and_a_check_overtakes(lab, farm, background, tmp_path):
    for number in range(MODELS):
        builders.save(tmp_path / f"models/{number}.tflite", builders.chain("ADD", seed=number))
    builders.save(tmp_path / "head.tflite", builders.conv_net(width=16))
    (tmp_path / "runner").write_text(RUNNER.format(work=DAWDLE))
    with ExitStack() as stack:
        server = stack.enter_context(Server())
        url = server.new_database()
        store = stack.enter_context(Store.open(url))
        labs = [lab, stack.enter_context(Lab()), stack.enter_context(Lab())]
        phones = [one.add(props={"ro.product.model": f"Phone {n}"}) for n, one in enumerate(labs)]

        def start_worker(number):
            cache = {"FARM_CACHE": str(tmp_path / f"host-{number}")}
            return background("worker", "--db", url, env=cache, prefix=labs[number].prefix)

        def measured():
            return results.measured_ids(store, 1)

        workers = [start_worker(number) for number in range(3)]
        eventually(lambda: len(closing.served(store)) == 4)  # this machine is a device too
        common = ("--db", url, "--delegate", "cpu", "--json")
        nightly = background(
            *("submit", "models", *common, "--wait", "--launches", LAUNCHES),
            *("--runner", "benchmark_model=runner", "--set", "faults.reconnect_s=2"),
        )

        eventually(measured)
        (tmp_path / "pr.toml").write_text(
            'models = [{ path = "head.tflite", name = "0" }]\n'
            'devices = [{ model = "Phone 2", take = "any" }]'
        )
        check = ("submit", "pr.toml", "--base", "models/0.tflite", *common, "--iterations", 3)
        check_run = farm(*check, "--runtime", libraries.litert_host()).json["run"]
        done_at_submission = measured()
        eventually(lambda: not results.unmeasured(store, check_run))
        head, _ = results.of_run(store, check_run)
        started_at = launches.of_result(store, head.id)[0].started_at
        overtaken = [
            r for r in results.of_run(store, 1, head.key.device) if r.id not in done_at_submission
        ]
        assert head.speed.verdict == "slower"
        assert sum(bool(r.measured_at and r.measured_at < started_at) for r in overtaken) <= 1
        assert len(overtaken) > 1

        assert len(results.unmeasured_devices(store, 1)) == 3, "the faults must meet work"
        workers[0].kill()
        phones[1].move(labs[2].server)
        server.stop()
        eventually(lambda: "Trying again" in workers[2].log.read_text())
        server.start()
        start_worker(0)
        for phone in phones:
            phone.write("lab/hurry", "")

        ended = nightly.finish()
        assert ended.code == 0, ended
        found = ended.json["results"]
        assert len({(r["model"], r["device_id"]) for r in found}) == len(found) == 3 * MODELS
        assert {(result["status"], result["launches"]) for result in found} == {("ok", LAUNCHES)}
        assert not any("hunter2" in worker.log.read_text() for worker in workers)
