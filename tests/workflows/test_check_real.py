"""`farm check` and `farm bisect` with the real runner and real runtimes, and on lab phones."""

import json
import shutil
import subprocess
import sys

import pytest

from farm.store import Store, launches
from tests import builders, libraries, plugin
from tests.workflows.planted import invoke, model

pytestmark = pytest.mark.slow

# These tests are about everything but speed, which a loaded machine must not decide.
QUICK = ("--device", "host", "--iterations", 3, "--set", "measure.warmup_s=0.01", "--json")
LENIENT = (*QUICK, "--threshold", 100_000)


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def suite(folder, **options):
    folder.mkdir()
    builders.save(folder / "net.tflite", builders.conv_net())
    table = ", ".join(f'{name} = "{value}"' for name, value in options.items())
    (folder / "farm.toml").write_text(
        'models = ["net.tflite"]\ndelegates = ["npu"]\n'
        f'[variants.npu]\nkind = "external"\nplugin = "{plugin.library()}"\noptions = {{{table}}}\n'
    )
    return folder / "farm.toml"


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ({"fault": "zeros"}, "ok", "zero"),
        ({"skip": "all"}, "fallback", "Lost"),
        ({"skip": "3"}, "ok", "Lost delegation"),
        ({"fault": "refuse"}, "unsupported", "Lost"),
        ({"fault": "abort"}, "crashed", "SIGABRT"),
    ],
)
def test_a_delegate_that_goes_wrong_in_the_head_fails(tmp_path, options, status, words):
    done = invoke("check", suite(tmp_path / "base"), suite(tmp_path / "head", **options), *LENIENT)
    result = done.results["net"]
    assert (done.code, result["status"]) == (1, status)
    assert words in result["message"]


def test_a_wrong_output_is_never_faster(tmp_path):
    base, head = suite(tmp_path / "base", delay_us=50_000), suite(tmp_path / "head", fault="zeros")
    result = invoke("check", base, head, *QUICK).results["net"]
    assert result["change_percent"] < -50
    assert (result["accuracy"], result["speed"]) == ("mismatch", "inconclusive")


def test_a_retrained_model_shows_how_far_its_outputs_moved(tmp_path):
    old = builders.save(tmp_path / "old.tflite", builders.conv_net())
    copy = builders.save(tmp_path / "copy.tflite", builders.conv_net() + bytes(16))
    new = builders.save(tmp_path / "new.tflite", builders.conv_net(seed=1))
    options = (*LENIENT, "--delegate", "xnnpack")
    limited = (*options, "--max-output-change", 1)
    shown = invoke("check", old, new, *options)
    assert (shown.code, shown.results["new"]["accuracy"]) == (0, "match")
    assert shown.results["new"]["output_change_percent"] > 1
    assert invoke("check", old, new, *limited).code == 1
    kept = invoke("check", old, copy, *limited)
    assert (kept.code, kept.results["copy"]["output_change_percent"]) == (0, 0)


def test_two_runtimes_are_one_case(tmp_path):
    net = builders.save(tmp_path / "net.tflite", builders.conv_net())
    runtimes = (
        "--base-runtime",
        libraries.classic_host(),
        "--head-runtime",
        libraries.litert_host(),
    )
    done = invoke("check", net, *runtimes, "--delegate", "xnnpack", *LENIENT)
    (result,) = done.json["results"]
    assert (done.code, result["speed"], result["api"]) == (0, "same", "litert")


def test_bisect_over_runtimes_finds_the_one_that_cannot_run_the_model(tmp_path):
    # SIGN came after the old runtime.
    net = builders.save(tmp_path / "net.tflite", builders.chain("SIGN"))
    builds = [tmp_path / f"r{number}.so" for number in range(4)]
    for build in builds[0], builds[2]:
        shutil.copy(libraries.classic_host(), build)
    builds[1].write_text("a failed build")
    shutil.copy(libraries.old_host(), builds[3])
    done = invoke("bisect", *builds, "--model", net, "--delegate", "cpu", *LENIENT)
    assert (done.code, done.json["first_bad"]) == (1, str(builds[3])), done


# From its ninth process on, until the test cools it, the phone is hot and takes twice as long.
HEATING = """#!/bin/sh
echo >> /lab/calls
[ "$(wc -l < /lab/calls)" = 9 ] && cat /lab/hot > /lab/thermalservice
cmp -s /lab/hot /lab/thermalservice && us=20000 || us=10000
echo "Inference timings in us: Init: 9, Warmup (avg): $us, Inference (avg): $us"
"""


@pytest.fixture
def heating(lab, tmp_path):
    """A phone that heats up in mid-check, and the command that checks on it."""
    phone = lab.add()
    phone.heat()
    phone.write("lab/hot", (phone.folder / "lab/thermalservice").read_text())
    phone.cool()
    script = tmp_path / "benchmark_model"
    script.write_text(HEATING)
    sides = model("a.tflite"), model("b.tflite", 10_001)
    options = ("--delegate", "cpu", "--runner", f"benchmark_model={script}", "--json")
    command = ["check", *sides, *options, "--set", "measure.profile=false"]
    return phone, command


def test_a_phone_that_heats_up_causes_waiting_and_repeats_and_no_regression(lab, heating):
    phone, command = heating
    with subprocess.Popen(
        [*lab.prefix, sys.executable, "-m", "farm", *command],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        waited = any("waiting" in line for line in process.stderr)
        phone.cool()
        (result,) = json.loads(process.communicate()[0])["results"]
    assert waited
    assert (process.returncode, result["speed"], result["change_percent"]) == (0, "same", 0)
    with Store.open(None) as store:
        both = [one for side in (0, 1) for one in launches.of_result(store, result["id"] + side)]
    assert [one.latency_ms for one in both if one.discarded] == [20]
    assert [one.latency_ms for one in both if one.valid] == [10] * 12


def test_a_phone_that_never_cools_gives_no_verdict_and_says_why(lab, heating, farm):
    done = farm(*heating[1], "--set", "steady.wait_s=1", prefix=lab.prefix)
    (result,) = done.json["results"]
    assert (done.code, result["fails"]) == (3, False)
    assert "thermal status" in result["message"]


def test_an_advisory_phone_that_never_cools_does_not_hold_a_pr_up(lab, heating, farm):
    hot, command = heating
    cool = lab.add()
    cool.write("lab/hot", "never")
    cool.write("lab/calls", "\n" * 9)
    done = farm(*command, "--advisory", hot.serial, "--set", "steady.wait_s=1", prefix=lab.prefix)
    speeds = {result["device"]: result["speed"] for result in done.json["results"]}
    assert (done.code, speeds[cool.serial]) == (0, "same")
    assert speeds[hot.serial] != "same"
