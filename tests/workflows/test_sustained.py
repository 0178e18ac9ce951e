"""Sustained and paced launches, from the command line to the report."""

import json
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from benchmarks.sustained import made_up_launch
from farm.records.devices import DeviceInfo
from farm.records.errors import UsageError
from farm.store import samples
from farm.suite import Overrides, load
from farm.workflows.check import pairing
from tests import builders, libraries, plugin
from tests.lab import in_lab
from tests.onnx import builders as onnx_builders
from tests.support import eventually
from tests.workflows.planted import invoke

HOST = DeviceInfo("h", "host", "linux-x86_64")


def suite(folder, more="", name="farm.toml", **variants):
    """A tiny model, and for each variant its sleep in ms: at first, later, and from when on."""
    builders.save(folder / "m.tflite", builders.chain("ADD", "TANH"))
    text = f"delegates = {json.dumps(list(variants))}\n"
    for variant, (first_ms, later_ms, after_s) in variants.items():
        options = f"delay_us = '{first_ms}e3', later_us = '{later_ms}e3', after_s = '{after_s}'"
        text += (
            f"variants.{variant} = {{ plugin = '{plugin.library()}', options = {{ {options} }} }}\n"
        )
    (folder / name).write_text(f"{text}[[models]]\npath = 'm.tflite'\n{more}")
    return folder / name


def values(result):
    return {name: metric["value"] for name, metric in result["metrics"].items()}


def check_throttling(done):
    """The sleeps are long, so that a busy machine's delays are small beside them."""
    hot, cool = map(values, done.json["results"])
    assert hot["latency_ms"] == pytest.approx(40, abs=15)
    assert hot["sustained_ms"] == pytest.approx(240, abs=25)
    assert hot["throttle_s"] == pytest.approx(1, abs=0.35)
    assert hot["late_percent"] == pytest.approx(200 / 3, abs=8)
    assert cool["sustained_ms"] == pytest.approx(120, abs=20)
    assert ("throttle_s" in cool, cool["late_percent"] < 15) == (False, True)
    (answer,) = done.json["fastest"]
    assert (answer["delegate"], answer["sustain_s"], answer["rate"]) == ("cool", 3, 5)
    assert "hot is faster in a burst" in answer["answer"]


THROTTLING = {"hot": (40, 240, 0.95), "cool": (120, 120, 1)}
LONG = ("--sustain", "3s", "--rate", 5, "--json")


def test_a_throttling_delegate_loses_to_a_steady_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = suite(tmp_path, "[[budgets]]\nmin = { throttle_s = 2 }", **THROTTLING)
    done = invoke("run", path, "--device", "host", *LONG)
    check_throttling(done)
    assert (done.code, [one["findings"] for one in done.json["results"]]) == (
        1,
        [["over budget"], []],
    )
    assert not any(one["undecided"] for one in done.json["results"])
    page = Path(done.json["report"]).read_text()
    assert "Best for sustained use: <b>cool" in page
    assert page.count("<polyline") >= 2

    rows = invoke("export", "--samples").stdout.splitlines()
    starts_s = [float(row.rpartition(",")[2]) for row in rows if ',"cool",' in row]
    assert min(np.diff(starts_s)) > 0.1
    assert starts_s[-1] == pytest.approx(2.8, abs=0.3)


@pytest.mark.slow
@in_lab
def test_on_a_phone_the_chart_has_heat_and_clocks(farm, lab, tmp_path):
    lab.add()
    runtime = ("--runtime", libraries.litert_host())
    done = farm("run", suite(tmp_path, **THROTTLING), *runtime, *LONG)
    check_throttling(done)
    page = Path(tmp_path, done.json["report"]).read_text()
    assert all(f'aria-label="{name} over time"' in page for name in ("Hottest core", "Clock"))


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["hot", "battery"])
@in_lab
def test_a_launch_that_the_phone_cannot_bear_is_stopped_and_is_no_pass(
    farm, lab, tmp_path, trouble
):
    phone = lab.add()

    once_timing(phone, lambda: phone.heat(slowness=1) if trouble == "hot" else phone.battery(5))
    options = ("--runtime", libraries.litert_host(), "--set", "measure.profile=false", "--json")
    done = farm("run", suite(tmp_path, steady=(10, 10, 1)), "--sustain", "10m", *options)
    (result,) = done.json["results"]
    assert (done.code, "sustained_ms" in result["metrics"]) == (3, False), done
    assert "The launch was stopped after" in result["message"]
    assert trouble in result["message"]


@pytest.mark.slow
@in_lab
def test_a_pulled_cable_ends_the_runner_and_the_launch_starts_again(farm, lab, tmp_path):
    phone, survivors = lab.add(), []

    def pull():
        running = set(phone.launched())
        phone.detach()
        time.sleep(3)
        survivors.append(running & set(phone.launched()) if running else "nothing ran")

    once_timing(phone, pull)
    options = ("--runtime", libraries.litert_host(), "--set", "measure.profile=false", "--json")
    done = farm("run", suite(tmp_path, steady=(50, 50, 1)), "--sustain", "6s", *options)
    (result,) = done.json["results"]
    assert (survivors, result["launches"], done.code) == ([set()], 1, 0), done
    assert "the device was lost meanwhile" in result["message"]


def once_timing(phone, action):
    """Calls `action` in the background, as soon as the runner on the phone begins its loop."""

    def is_timing():
        with suppress(OSError):  # An earlier launch's folder can go meanwhile.
            return any(b"timing" in path.read_bytes() for path in phone.tmp.rglob("farm-result"))

    threading.Thread(target=lambda: eventually(is_timing) and action(), daemon=True).start()


@pytest.mark.slow
def test_a_sustained_series_has_a_history_and_a_check_of_its_own(farm, tmp_path):
    """The head is as fast as the base in a burst, and three times as slow after a while."""
    options = ("--device", "host", "--json", "--set", "measure.profile=false")
    more = "sustain = '1s'\nburst = false\n[thresholds]\nlatency_ms = 100\nsustained_ms = 50\n"
    base = suite(tmp_path, more, "base.toml", own=(30, 30, 0.5))
    head = suite(tmp_path, more, "head.toml", own=(30, 90, 0.5))
    checked = farm("check", base, head, *options, "--sustain", "1s")
    (finding,) = checked.json["results"][0]["finding_details"]
    assert (checked.code, finding["metric"]) == (1, "sustained_ms")

    assert farm("run", suite(tmp_path, more, own=(30, 30, 0.5)), *options).code == 0
    night = suite(tmp_path, more, own=(30, 90, 0.5))
    short = farm("run", night, *options, "--set", "history.confirm_budget_s=5")
    assert (short.code, "raise history.confirm_budget_s" in short.stdout) == (3, True), short
    confirmed = farm("run", night, *options)
    assert (confirmed.code, [one["cause"] for one in confirmed.json["incidents"]]) == (1, ["suite"])


def test_a_paced_launch_counts_skipped_ticks_as_late_in_any_engine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = onnx_builders.save(tmp_path / "net.onnx", onnx_builders.conv_net())
    options = ("--device", "host", "--launches", 2, "--iterations", 3, "--json")
    options += ("--set", "measure.warmup_s=0.001", "--set", "measure.profile=false")
    (prompt,) = invoke("run", model, "--delegate", "cpu", "--rate", 5, *options).json["results"]
    (late,) = invoke("run", suite(tmp_path, slow=(25, 25, 1)), "--rate", 100, *options).json[
        "results"
    ]
    assert (values(prompt)["late_percent"] < 50, values(late)["late_percent"]) == (True, 100)
    assert "sustained_ms" not in late["metrics"]


def test_a_suite_keeps_the_bursts_and_a_check_sustains_only_when_asked(tmp_path):
    more = "sustain = '10 min'\n"
    paths = [suite(tmp_path, more, f"{ms}.toml", own=(ms, ms, 1)) for ms in (1, 2)]

    def checked(**overrides):
        planned = pairing.plan(*(load([one], Overrides(**overrides)) for one in paths), [HOST])
        assert all(one.base for one in planned.pairings)
        return [one.head.key.conditions for one in planned.pairings], " ".join(planned.notes)

    conditions, notes = checked()
    assert (conditions, "were not compared" in notes) == ([""], True)
    assert checked(settings=("gate.sustained=true",)) == (["", "sustain=10m"], "")
    assert checked(sustain="90s", rate=30) == (["sustain=90s rate=30"], "")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"sustain": "10"}, "30s, 10m or 1h"),
        ({"sustain": "25h"}, "from 1s to 24h"),
        ({"rate": 0}, "rate"),
        ({"rate": float("nan")}, "rate"),
        ({"rate": 30, "runners": ("benchmark_model=/bin/true",)}, "neither sustain nor pace"),
    ],
)
def test_what_cannot_be_sustained_or_paced_is_refused(tmp_path, given, words):
    path = suite(tmp_path, own=(1, 1, 1))
    with pytest.raises(UsageError, match=words):
        pairing.plan_noise(load([path], Overrides(**given)), [HOST])


@pytest.mark.parametrize("paced", [False, True])
def test_a_long_launch_is_stored_in_under_four_bytes_an_inference(paced):
    found = made_up_launch(60_000, paced).measurement
    packed = samples.pack(found.samples_ns, found.timeline.starts_ns)
    times_ns, starts_ns = samples.unpack(packed)
    assert len(packed) < 3.5 * 60_000
    np.testing.assert_allclose(starts_ns, found.timeline.starts_ns, atol=1000)
    np.testing.assert_allclose(times_ns, found.samples_ns, rtol=0.001)
