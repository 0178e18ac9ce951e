"""The queue's commands, with one worker that serves the host."""

import signal

import pytest

from farm.store import fleet, results, runs
from tests import builders
from tests.support import eventually

QUICK = ("--device", "host", "--delegate", "xnnpack", "--launches", "2", "--iterations", "3")


@pytest.fixture
def env(database_url, tmp_path):
    builders.save(tmp_path / "net.tflite", builders.conv_net())
    builders.save(tmp_path / "bigger.tflite", builders.conv_net(width=24, depth=4))
    return {"FARM_DB": database_url}


@pytest.mark.slow
def test_waiting_ends_as_the_local_command_would(farm, background, env, tmp_path):
    # With a cache of its own, the worker can have the files only from the database.
    own = env | {"FARM_CACHE": str(tmp_path / "worker")}
    worker = background("worker", "--device", "host", env=own)
    (tmp_path / "empty.tflite").touch()
    arguments = ("net.tflite", "empty.tflite", *QUICK, "--json")
    queued, local = farm("submit", *arguments, "--wait", env=env), farm("run", *arguments)
    assert queued.code == local.code == 3, queued
    assert queued.json.keys() == local.json.keys()
    for ours, theirs in zip(queued.json["results"], local.json["results"], strict=True):
        for key in ("model", "device", "status", "accuracy", "launches", "message", "outputs"):
            assert ours[key] == theirs[key]

    arguments = ("bigger.tflite", "--base", "net.tflite", "--device", "host", "--delegate", "cpu")
    checked = farm("submit", *arguments, "--iterations", "5", "--wait", "--json", env=env)
    assert (checked.code, checked.json["results"][0]["speed"]) == (1, "slower"), checked

    shown = farm("queue", "--json", env=env).json
    assert (shown["runs"], shown["workers"][0]["devices"][0]["device"]) == ([], "host")
    worker.terminate()
    assert worker.finish().code == 0
    assert "No worker is running" in farm("queue", env=env).stdout
    texts = [worker.log.read_text(), queued.stderr, queued.stdout]
    texts += [path.read_text() for path in tmp_path.rglob("*.html")]
    assert not any("hunter2" in text for text in texts)


@pytest.mark.slow
def test_runs_end_early_without_any_worker(farm, background, env, store):
    late = farm("submit", "net.tflite", *QUICK, "--wait", "--deadline", "1s", "--json", env=env)
    assert late.code == 3
    assert "deadline" in late.json["results"][0]["message"]

    check = ("submit", "bigger.tflite", "--base", "net.tflite", *QUICK, "--pr", "7", "--json")
    older = background(*check, "--wait", env=env)
    eventually(lambda: any(one.queued for one in fleet.unfinished(store)))
    newer = farm(*check, env=env).json["run"]
    replaced = older.finish()
    assert (replaced.code, replaced.json["notes"]) == (
        3,
        [f"After a newer push, it was replaced by run {newer}."],
    )
    assert f"Run {newer} waits for a worker to serve host" in farm("queue", env=env).stdout

    assert farm("cancel", newer, env=env).code == 0
    assert runs.outcome(store, newer).exit_code == 3
    assert "already ended" in farm("cancel", newer, env=env).stderr

    interrupted = background("submit", "net.tflite", *QUICK, "--wait", env=env)
    eventually(lambda: "No worker is running" in interrupted.log.read_text())
    interrupted.send_signal(signal.SIGINT)
    assert interrupted.finish().code == 130
    assert fleet.unfinished(store) == []
    assert results.of_run(store, newer + 1)[0].not_run.kind == "cancelled"


@pytest.mark.slow
def test_cancelling_stops_the_running_case(farm, background, env, store, tmp_path):
    builders.save(tmp_path / "hanging.tflite", builders.hanging())
    worker = background("worker", "--device", "host", env=env)
    run = farm("submit", "hanging.tflite", *QUICK, "--json", env=env).json["run"]
    eventually(lambda: farm("queue", "--json", env=env).json["runs"][0]["running"])
    assert farm("cancel", run, env=env).code == 0
    assert farm("submit", "net.tflite", *QUICK, "--wait", "--deadline", "2m", env=env).code == 0
    assert "Traceback" not in worker.log.read_text()
    assert [result.status for result in results.of_run(store, run)] == ["not-run"]
