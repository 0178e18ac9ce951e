"""`farm check` on the host, with planted timings."""

from datetime import UTC, datetime
from pathlib import Path
from xml.etree.ElementTree import parse

import pytest

from farm import devices
from farm.measuring.held_device import HeldDevice
from farm.records.runs import Run
from farm.store import Store, launches, results
from farm.suite import Overrides
from farm.workflows.check import pairing, pairs
from farm.workflows.check import sides as check_sides
from tests import builders
from tests.workflows.planted import invoke, model


@pytest.mark.parametrize(
    ("us", "speed", "code"), [(10_001, "same", 0), (11_000, "slower", 1), (8_000, "faster", 0)]
)
def test_two_files_with_different_names_are_one_case(planted, us, speed, code):
    done = planted("check", model("old.tflite"), model("new.tflite", us))
    (result,) = done.json["results"]
    assert (done.code, result["model"], result["speed"]) == (code, "new", speed)
    assert result["low_percent"] < us / 100 - 100 < result["high_percent"]
    assert result["base_latency_ms"] == pytest.approx(10, rel=0.02)
    assert result["launches"] <= 12
    assert planted.calls[-4:].count(us) == 2


def test_identical_files_are_skipped_and_nothing_is_launched(planted):
    done = planted("check", model("a.tflite"), model("b.tflite"))
    assert done.code == 0
    assert "identical" in done.results["b"]["message"]
    assert planted.calls == []


def test_folders_with_a_little_of_everything(planted, monkeypatch):
    for side, us in (("base", 10_000), ("head", 13_000)):
        model(f"{side}/kept.tflite")
        model(f"{side}/slow.tflite", us)
        model(f"{side}/broken.tflite", us, fault="crash")
        model(f"{side}/{side}_only.tflite")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    done = planted("check", "base", "head", "--markdown", "c.md", "--junit", "j.xml")
    assert done.code == 1
    assert [name for name, result in done.results.items() if result["fails"]] == ["slow"]
    assert done.results["kept"]["skipped"]
    assert done.results["head_only"]["launches"] == 5
    assert "Not new" in done.results["broken"]["message"]
    assert done.json["notes"] == ["Added model: head_only.", "Removed model: base_only."]
    assert "**slower**" in Path("c.md").read_text() == Path("summary.md").read_text()
    assert parse("j.xml").getroot().get("failures") == "1"
    assert Path(done.json["report"]).is_file()


@pytest.mark.parametrize("fault", ["crash", "late"])
def test_a_new_crash_fails_and_mending_one_passes(planted, fault):
    good, bad = model("good.tflite"), model("bad.tflite", 10_001, fault=fault)
    done = planted("check", good, bad)
    assert (done.code, done.results["bad"]["status"]) == (1, "crashed")
    done = planted("check", bad, good)
    assert (done.code, done.results["good"]["speed"]) == (0, None)
    assert done.results["good"]["launches"] == 5


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        (["--threshold", "30%"], 0, ""),
        (["--allow-slower", "B*"], 0, "allowed"),
        (["--allow-slower", "B*", "--strict"], 1, "allowed"),  # its accuracy is inconclusive
        (["--allow-slower", "other"], 1, "latency changed"),
        (["--advisory", "host"], 0, "advisory"),
        (["--allow-slower", "*", "--max-latency-ms", "11"], 1, "over its budget of 11 ms"),
        (
            ["--threshold", "30", "--max-load-ms", "1", "--max-memory-mb", "1gb"],
            1,
            "load time",
        ),
        (["--threshold", "30", "--max-output-change", "1"], 3, "cannot be compared"),
        (["--budget", "0.001s"], 3, "time budget ended"),
        (["--max-launches", "7"], 3, "no clear answer after 7 pairs"),
        (["--max-launches", "7", "--allow-slower", "b"], 0, "holds nothing up"),
        (["--budget", "0.001s", "--allow-slower", "b", "--max-output-change", "1"], 3, "cannot be"),
    ],
)
def test_the_gates_settings(planted, options, code, words):
    done = planted("check", model("a.tflite"), model("b.tflite", 12_000), *options)
    assert done.code == code
    assert words in done.results["b"]["message"]


@pytest.mark.parametrize(("launches", "taken"), [(1, 6), (15, 15)])
def test_launches_is_the_least_that_a_side_gets(planted, launches, taken):
    sides = model("a.tflite", noise_percent=0), model("b.tflite", 10_001, 0)
    result = planted("check", *sides, "--launches", launches).results["b"]
    assert (result["speed"], result["launches"]) == ("same", taken)


def test_a_model_with_none_of_the_bases_signatures_is_no_new_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    builders.save(tmp_path / "base/net.tflite", builders.two_signatures())
    builders.save(tmp_path / "head/new.tflite", builders.chain("TANH"))
    options = ("--device", "host", "--delegate", "cpu", "--iterations", "1", "--max-launches", "1")
    options += ("--launches", "1", "--set", "measure.warmup_s=0.01", "--json")
    for content, more, code, words in (
        (builders.custom_operator(), (), 1, "Lost: the status was ok"),
        (builders.chain("TANH"), (), 3, "none of the base's signatures"),
        (builders.chain("TANH"), ("--allow-slower", "net"), 0, "holds nothing up"),
    ):
        builders.save(tmp_path / "head/net.tflite", content)
        done = invoke("check", "base", "head", *options, *more)
        assert done.code == code and words in done.results["net"]["message"]


@pytest.mark.parametrize(("fault", "code"), [("crash", 1), ("none", 3)])
def test_a_report_that_cannot_be_written_hides_no_finding(planted, fault, code):
    Path("out").mkdir()
    Path("out/runs").touch()
    sides = model("a.tflite"), model("b.tflite", 10_001, fault=fault)
    done = planted("check", *sides, "--out", "out", "--markdown", "comment.md", "--threshold", 30)
    assert (done.code, done.json["exit_code"], done.json["report"]) == (code, code, None)
    assert "farm report 1 --out" in done.stderr and Path("comment.md").exists()


@pytest.mark.parametrize(
    ("setting", "code"),
    [('inputs = [{ name = "real" }]', 1), ('steps = [{ signature = "serving_default" }]', 3)],
)
def test_a_changed_model_does_not_get_by_under_other_names(planted, setting, code):
    for side, us, text in (("base", 10_000, ""), ("head", 20_000, setting)):
        model(f"{side}/m.tflite", us)
        Path(side, "s.toml").write_text(
            f'[[models]]\npath = "m.tflite"\nmax_load_ms = {us}\n{text}'
        )
    done = planted("check", "base/s.toml", "head/s.toml")
    assert done.code == code
    assert "The head changes max_load_ms of m from 10000.0 to 20000.0." in done.json["notes"]


def test_a_hopeless_case_starves_no_other_and_gets_the_time_that_is_left(planted):
    for side, us in (("base", 10_000), ("head", 10_001)):
        model(f"{side}/a_noisy.tflite", us * 2, noise_percent=90)
        model(f"{side}/b_quiet.tflite", us, noise_percent=0)
    options = ("--budget", 5, "--threshold", 1, "--max-launches", 10**6)
    done = planted("check", "base", "head", *options)
    assert done.code == 3
    assert done.results["a_noisy"]["speed"] == "inconclusive"
    assert done.results["b_quiet"]["speed"] == "same"
    assert planted.calls[-1] >= 20_000


def test_noise_tells_a_quiet_device_from_a_noisy_one(planted):
    quiet = planted("check", "--noise", model("m.tflite", noise_percent=1))
    noisy = planted("check", "--noise", model("m.tflite", noise_percent=30), "--max-launches", 30)
    assert quiet.code == 0
    assert (
        quiet.results["m"]["detectable_percent"] < 2 < 10 < noisy.results["m"]["detectable_percent"]
    )
    assert "enough" in quiet.json["notes"][0]
    assert "too noisy" in noisy.json["notes"][0]


@pytest.mark.parametrize(
    "arguments",
    [
        ["a.tflite"],
        ["a.tflite", "missing.tflite"],
        ["a.tflite", "junk.tflite"],
        ["a.tflite", "empty"],
        ["a.tflite", "--head-runtime", "litert:1.4.1"],
        ["a.tflite", "a.tflite", "--threshold", "0"],
        ["a.tflite", "a.tflite", "--threshold", "nan"],
        ["a.tflite", "a.tflite", "--budget", "5 days"],
    ],
)
def test_bad_input_stores_nothing(planted, arguments):
    model("a.tflite")
    Path("junk.tflite").write_text("junk")
    Path("empty").mkdir()
    assert planted("check", *arguments).code == 2
    assert not Path(".farm").exists()


def test_a_stored_pair_is_measured_once_however_often_it_is_asked_for(planted):
    overrides = Overrides(("host",), ("cpu",), runners=(planted.runner,))
    sides = model("a.tflite"), model("b.tflite", 12_000)
    base, head = check_sides.load(*sides, overrides, check_sides.Sides())
    (host,) = devices.find(["host"])
    with Store.open("farm.db") as store, HeldDevice(host, head) as held:
        planned = pairing.plan(base, head, [host.info])
        _, (job,) = pairing.start(store, planned, Run("check", "s", datetime.now(UTC)))
        unmeasured = results.get(store, job.head)
        first = pairs.measure(store, held, job)
        calls = planted.calls
        assert pairs.measure(store, held, job) == first
        assert planted.calls == calls

        results.save(store, unmeasured)  # as if the worker had died before the verdict
        again = pairs.measure(store, held, job)
        assert first.speed.verdict == again.speed.verdict == "slower"
        assert sum(one.valid for one in launches.of_result(store, job.head)) == again.speed.pairs
