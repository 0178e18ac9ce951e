"""A database that the first release wrote opens whole, and its history goes on.

The release is taken from this repository's history, and writes the database with its own code.
"""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from farm.fleet import submit
from farm.fleet.queues import Queues
from farm.measuring.progress import Progress
from farm.reports import document
from farm.store import Store, runs
from tests import builders
from tests.support import unavailable
from tests.workflows.planted import Planted, invoke, model

RELEASE = "4454409"
ROOT = Path(__file__).parents[2]
REAL = ("real.tflite", "--device", "host", "--delegate", "cpu", "--launches", "1")
# Runs each line of its input as a command, in one process, and answers with the command's output.
SERVE = """
import json, sys
from click.testing import CliRunner
from farm.cli import main
for line in sys.stdin:
    done = CliRunner().invoke(main, json.loads(line), catch_exceptions=False)
    print(json.dumps([done.exit_code, done.stdout, done.stderr]), flush=True)
"""
BUILD = "import hatch_build, platform; hatch_build.build_platform('linux-' + platform.machine())"

pytestmark = pytest.mark.slow


def known_keys(document, released):
    """The document without the keys that were added since the release, at any depth."""
    if isinstance(document, dict) and isinstance(released, dict):
        return {key: known_keys(document[key], value) for key, value in released.items()}
    return document


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = folder / "release.tar"
    if subprocess.run(["git", "archive", "--output", archive, RELEASE], cwd=ROOT).returncode:
        unavailable(f"This clone lacks commit {RELEASE}; `git fetch --unshallow` gets it")
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    subprocess.run([sys.executable, "-c", BUILD], cwd=folder, check=True)
    return folder


@pytest.fixture
def released(release, database_url, tmp_path, monkeypatch):
    """Runs a command of the release, and gives its exit code and output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FARM_DB", database_url)
    environment = {**os.environ, "PYTHONPATH": str(release), "FARM_CACHE": str(release / "cache")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SERVE], env=environment, **pipes) as process:

        def run(*arguments, code=0):
            print(json.dumps(list(map(str, arguments))), file=process.stdin, flush=True)
            ended, stdout, stderr = json.loads(process.stdout.readline())
            assert ended == code, stdout + stderr
            return stdout

        yield run


def test_it_opens_whole_and_its_history_goes_on(released, database_url, tmp_path, background):
    planted = Planted(tmp_path)
    on_host = ("--device", "host", "--delegate", "cpu", "--runner", planted.runner)
    Path("team.toml").write_text('models = ["steady.tflite", "accepted.tflite", "open.tflite"]')
    for name in ("steady", "accepted", "open"):
        model(f"{name}.tflite")
    for _ in range(3):
        released("run", "team.toml", *on_host)
    model("accepted.tflite", 20_000), model("open.tflite", 30_000)
    released("run", "team.toml", *on_host, code=1)
    (accepted,) = (
        one["id"]
        for one in json.loads(released("changes", "--json"))["incidents"]
        if "accepted" in one["title"]
    )
    released("accept", accepted, "--note", "Wider on purpose.")
    released("run", "team.toml", *on_host, code=1)
    builders.save(tmp_path / "real.tflite", builders.chain("TANH"))
    real = json.loads(released("run", *REAL, "--json"))["results"][0]
    sides = model("base.tflite"), model("head.tflite", 15_000)
    check = json.loads(released("check", *sides, *on_host, "--max-load-ms", 1, "--json", code=1))
    Path("old.csv").write_text("date,model,device,delegate,latency_ms\n2025-01-01,steady,A,cpu,9\n")
    released("import", "old.csv")
    queued = released("submit", sides[1], "--base", sides[0], *on_host, "--json")
    exported = json.loads(released("export", "--json"))["results"]
    samples = json.loads(released("export", "--samples", "--json"))["samples"]
    listed = json.loads(released("changes", "--json"))

    assert invoke("upgrade").code == 0
    now = invoke("export", "--json").json["results"]
    assert [{key: row[key] for key in exported[0]} for row in now] == exported
    times = [row["latency_ms"] for row in invoke("export", "--samples", "--json").json["samples"]]
    assert times == pytest.approx([row["latency_ms"] for row in samples], rel=1e-3)
    story = ("id", "state", "cause", "title", "note", "opened_run")
    for old, new in zip(
        listed["incidents"], invoke("changes", "--json").json["incidents"], strict=True
    ):
        assert [new[key] for key in story] == [old[key] for key in story]
    with Store.open(database_url) as store:
        checked = runs.outcome(store, check["run"])
        confirmations = runs.newest_first(store, ["confirm"])
    (before,), (after,) = check["results"], document.of_outcome(checked, None)["results"]
    assert known_keys(json.loads(json.dumps(after)), before) == before | {
        "message": after["message"]
    }
    assert invoke("report", "--site").code == 0

    calls = len(planted.calls)
    night = invoke("run", "team.toml", *on_host, "--json")
    assert night.code == 1 and not any(one["new"] for one in night.json["incidents"])
    assert [name for name, result in night.results.items() if result["fails"]] == ["open"]
    assert night.results["steady"]["metrics"]["latency_ms"]["base"] == pytest.approx(10, rel=0.03)
    assert planted.calls[calls:].count(10_000) == planted.calls[calls:].count(30_000)
    assert invoke("run", *REAL).code == 0
    assert invoke("changes", "--json").json["series"] == listed["series"]
    with Store.open(database_url) as store:
        assert runs.newest_first(store, ["confirm"]) == confirmations

    model("open.tflite")
    assert invoke("run", "team.toml", *on_host).code == 0
    replayed = invoke("run", "--result", real["id"], "--json").results["real"]
    assert (replayed["accuracy"], replayed["model_sha256"]) == ("match", real["model_sha256"])

    background("worker", "--device", "host")
    with Store.open(database_url) as store, Queues(store) as queues:
        submit.wait(store, queues, run_id := json.loads(queued)["run"], Progress())
        assert runs.outcome(store, run_id).heads[0].speed.verdict == "slower"
