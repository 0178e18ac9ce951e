"""`farm run` on the host, as users call it."""

import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest

from farm.store import Store, launches, results, runs, tensors
from tests import builders, libraries
from tests.support import eventually

QUICK = ("--device", "host", "--launches", "2", "--iterations", "3")
ODD_NAME = "模型 'a' \"b\" $(touch pwned) [red] <i>"


def test_the_main_job(farm, tmp_path):
    model = builders.save(tmp_path / f"{ODD_NAME}.tflite", builders.multi_output())
    ran = farm(
        *("run", model, *QUICK, "--json", "--commit", "abc123", "--label", "branch=main"),
        *("--junit", "junit.xml", "--markdown", "comment.md"),
        env={"GITHUB_STEP_SUMMARY": str(tmp_path / "step.md")},
    )
    assert ran.code == 0, ran
    assert Path(ran.json["report"]).is_file()
    for result, delegate in zip(ran.json["results"], ("cpu", "xnnpack"), strict=True):
        expected = {"model": ODD_NAME, "signature": None, "device": "host", "delegate": delegate}
        expected |= {"runtime": "default", "runner": "farm", "status": "ok", "accuracy": "match"}
        assert expected.items() | {("launches", 2), ("speed", None)} <= result.items()
        assert result["latency_ms"] > 0
        assert {output["name"] for output in result["outputs"]} == {
            "mask",
            "keypoints",
            "embedding",
        }
    assert not list(tmp_path.rglob("pwned"))
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall(".//testcase")) >= 2
    assert (tmp_path / "step.md").read_text() == (tmp_path / "comment.md").read_text() != ""

    with Store.open(str(tmp_path / ".farm/farm.db")) as store:
        run, first = runs.get(store, ran.json["run"]), ran.json["results"][0]["id"]
        assert (run.commit, run.labels) == ("abc123", {"branch": "main"})
        timed = [launch for launch in launches.of_result(store, first) if launch.valid]
        assert [len(launch.measurement.samples_ns) for launch in timed] == [3, 3]
        assert all(tensors.get(store, first, origin) for origin in ("input", "device", "reference"))

    model.unlink()
    replayed = farm("run", "--result", first, env={"FARM_CACHE": str(tmp_path / "empty")})
    assert replayed.code == 0, replayed
    assert ODD_NAME in replayed.stdout
    assert "match" in replayed.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.tflite"], "No such file"),
        (["good.tflite", "--delegate", "xnpack"], "Did you mean 'xnnpack'?"),
        (["good.tflite", "--runtime", "good.tflite"], "good.tflite"),
        (["good.tflite", "--inputs", "empty.tflite"], "empty.tflite"),
        (["good.tflite", "--out", "good.tflite/reports"], "not a folder"),
        (["good.tflite", "--deadline", "soon"], "06:30"),
        (["empty.tflite"], "empty"),
        (["cut.tflite"], "cut.tflite"),
    ],
)
def test_bad_input_stores_nothing(farm, tmp_path, arguments, message):
    for name, end in (("good", None), ("empty", 0), ("cut", 300)):
        builders.save(tmp_path / f"{name}.tflite", builders.conv_net()[:end])
    refused = farm("run", *arguments, "--device", "host")
    assert (refused.code, refused.stdout) == (2, ""), refused
    assert message in refused.stderr
    assert not (tmp_path / ".farm").exists()


@pytest.mark.slow
def test_a_phone_that_has_gone_since_the_last_run_is_named(farm, lab, tmp_path):
    builders.save(tmp_path / "net.tflite", builders.chain("ADD"))
    _, gone = lab.add(), lab.add()
    command = ("run", "net.tflite", "--runtime", libraries.classic_host(), "--delegate", "cpu")
    command += ("--launches", "1", "--iterations", "1", "--json")
    assert not any("left out" in note for note in farm(*command, prefix=lab.prefix).json["notes"])
    gone.kill()
    assert farm(*command, prefix=lab.prefix).json["notes"][0].endswith(f"left out: {gone.serial}.")


def test_a_bad_model_costs_only_its_own_cases(farm, tmp_path):
    contents = {
        "crashing": builders.crashing(),
        "custom": builders.custom_operator(),
        "empty": b"",
        "good": builders.chain("ADD"),
        "hanging": builders.hanging(),
    }
    for name, content in contents.items():
        builders.save(tmp_path / f"models/{name}.tflite", content)
    ran = farm("run", "models", *QUICK, "--delegate=cpu", "--set=measure.timeout_s=5", "--json")
    found = {result["model"]: result for result in ran.json["results"]}
    assert {name: result["status"] for name, result in found.items()} == {
        "crashing": "crashed",
        "custom": "unsupported",
        "empty": "not-run",
        "good": "ok",
        "hanging": "timeout",
    }
    assert ran.code == 1
    assert "NoSuchOperator" in found["custom"]["message"]
    assert [name for name in found if found[name]["latency_ms"]] == ["good"]


@pytest.mark.slow
def test_the_deadline_leaves_cases_out_and_resume_takes_them_up(farm, tmp_path):
    for name in "ab":
        builders.save(tmp_path / f"{name}.tflite", builders.chain("ADD"))
    options = (*QUICK, "--delegate", "cpu", "--json")
    assert farm("run", "a.tflite", *options).code == 0
    both = ("run", "a.tflite", "b.tflite", *options)

    plan = farm(*both, "--dry-run", "--deadline", "1h").json
    assert [(c["model"], c["from_history"]) for c in plan["cases"]] == [("b", False), ("a", True)]
    assert plan["estimate_s"] == pytest.approx(sum(case["estimate_s"] for case in plan["cases"]))

    late = farm(*both, "--deadline", "0s")
    assert (late.code, late.json["run"]) == (3, 2)
    assert all("deadline" in result["message"] for result in late.json["results"])
    resumed = farm(*both, "--resume")
    assert (resumed.code, resumed.json["run"]) == (0, 2)


@pytest.mark.slow
def test_a_rebuilt_runtime_is_not_resumed(farm, tmp_path):
    builders.save(tmp_path / "a.tflite", builders.chain("ADD"))
    command = ("run", "a.tflite", *QUICK, "--delegate=cpu", "--runtime=libLiteRt.so", "--json")
    content = libraries.litert_host().read_bytes()
    (tmp_path / "libLiteRt.so").write_bytes(content)
    assert farm(*command, "--deadline=0s").json["run"] == 1
    (tmp_path / "libLiteRt.so").write_bytes(content + b"rebuilt")
    assert farm(*command, "--resume").json["run"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_is_finished_by_resume(
    farm, background, store, database_url, tmp_path, number
):
    models = [builders.save(tmp_path / f"{n}.tflite", builders.conv_net(seed=n)) for n in range(3)]
    command = ("run", *models, "--device", "host", "--launches", 3, "--db", database_url, "--json")
    command += ("--set", "measure.launch_s=0.1", "--set", "measure.warmup_s=0.01")
    first = background(*command)
    eventually(lambda: any(launch.valid for launch in launches.of_result(store, 3)))
    first.send_signal(number)
    assert first.finish().code == (-number if number == signal.SIGKILL else 130)
    assert runs.outcome(store, 1).exit_code == 3
    kept = [result for result in results.of_run(store, 1) if result.measured_at]

    resumed = farm(*command, "--resume")
    assert (resumed.code, resumed.json["run"]) == (0, 1), resumed
    assert [result["launches"] for result in resumed.json["results"]] == [3] * 6
    assert [results.get(store, result.id).measured_at for result in kept] == [
        r.measured_at for r in kept
    ]
