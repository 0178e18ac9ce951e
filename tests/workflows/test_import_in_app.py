"""`farm import` of Jetpack Microbenchmark's results, in its layout and with figures of our own."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from farm.records.devices import DeviceInfo
from farm.records.errors import UsageError
from farm.store import Store, devices, launches, series
from farm.suite import load
from farm.workflows.data.importing import import_files
from farm.workflows.data.importing.headers import ImportOptions


def benchmark(name="run", ms=10.0, **changes):
    times = {"runs": [ms * 1e6 + 1e4 * step + 0.25 for step in range(50)]}
    return {
        "name": name,
        "params": {},
        "className": "org.example.DetectorBenchmark",
        "totalRunTimeNs": 7_000_000_000,
        "metrics": {"timeNs": times, "allocationCount": {"runs": [3.0] * 5}},
        "sampledMetrics": {},
        "repeatIterations": 9,
        "thermalThrottleSleepSeconds": 0,
    } | changes


@pytest.fixture
def saved(tmp_path):
    def save(*benchmarks, day=0):
        build = {"model": "Phone 8", "fingerprint": "a/b:14/user", "version": {"sdk": 34}}
        path = tmp_path / f"{day}-benchmarkData.json"
        path.write_text(json.dumps({"context": {"build": build}, "benchmarks": benchmarks}))
        os.utime(path, (0, 1_767_225_600 + 86_400 * day))
        return path

    return save


def suite(folder, budget):
    (folder / "farm.toml").write_text(f"[[budgets]]\n{budget}\n")
    return load([folder / "farm.toml"], allow_empty=True)


def test_every_sample_is_stored_once(saved, store, database_url):
    both = benchmark(), benchmark("DEBUGGABLE_LOW-BATTERY_GPU_run[4]", params={"delegate": "GPU"})
    first, second = import_files(database_url, [saved(*both)], ImportOptions()).logged
    assert (first.key.model, first.key.device) == ("DetectorBenchmark.run", "Phone 8")
    assert first.values == {"latency_ms": pytest.approx(10.24500025, 1e-12), "p90_ms": 10.44}
    assert (second.key.model, second.key.delegate) == ("DetectorBenchmark.GPU_run[4]", "gpu")
    assert second.key.conditions == "debuggable low-battery"
    assert import_files(database_url, [saved(*both, day=1)], ImportOptions()).added == 0
    (launch,) = launches.of_result(store, first.id)
    assert launch.measurement.samples_ns == pytest.approx([1e7 + 1e4 * n for n in range(50)], 1e-3)


@pytest.mark.parametrize(
    ("budget", "exit_code"),
    [
        ('model = "detector*"\nmax = { p90_ms = 10.5, peak_memory_mb = 1 }', 0),
        ("max = { p90_ms = 10.4 }", 1),
        ('tag = "low-end"\nchip = "mt*"\nmax = { latency_ms = 10 }', 1),
        ("max = { p99_ms = 99 }", 3),
        ('model = "other"\nmax = { latency_ms = 99 }', 3),
    ],
)
def test_budgets_apply_to_the_newest_result(saved, tmp_path, budget, exit_code):
    db = str(tmp_path / "farm.db")
    with Store.open(db) as store:
        devices.seen(store, [DeviceInfo("id", "R5", "android-arm64", "Phone 8", "MT6769")])
        devices.set_tags(store, "id", ["low-end"])
    paths = [saved(benchmark(), day=1), saved(benchmark(ms=50))]
    for added in (2, 0):
        done = import_files(db, paths, ImportOptions(), suite(tmp_path, budget))
        assert (done.added, done.in_app.exit_code) == (added, exit_code)


def test_a_serial_puts_the_series_beside_that_phones_own(saved, tmp_path):
    db, options = str(tmp_path / "farm.db"), ImportOptions(given={"device": "R5", "model": "net"})
    with Store.open(db) as store:
        devices.seen(store, [DeviceInfo("id", "R5", "android-arm64")])
        import_files(db, [saved(benchmark())], options)
        (key,) = series.read(store)
    assert (key.model, key.device, key.signature) == ("net", "id", "DetectorBenchmark.run")
    assert import_files(db, [saved(benchmark(), day=1)], replace(options, given={})).added == 1


@pytest.mark.parametrize(
    ("benchmarks", "said"),
    [
        ([benchmark(metrics={"timeToInitialDisplayMs": {"runs": [1]}})], "not those of Macro"),
        (
            [benchmark(metrics={"timeNs": {"runs": [1, -1]}})],
            r"benchmarks\[0\].metrics.timeNs.runs",
        ),
        ([benchmark(metrics={"timeNs": {"median": 1}})], "runs: Field required"),
        ([benchmark(), benchmark()], "2 benchmarks named DetectorBenchmark.run"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(saved, tmp_path, benchmarks, said):
    with pytest.raises(UsageError, match=said):
        import_files(str(tmp_path / "farm.db"), [saved(*benchmarks)], ImportOptions())
    assert not (tmp_path / "farm.db").exists()


def test_the_command_finds_a_step_and_a_broken_budget_and_writes_a_report(farm, saved, tmp_path):
    paths = [
        saved(benchmark(ms=(10, 13)[day >= 20] + day % 7 / 50 + day / 1e4), day=day)
        for day in range(30)
    ]
    suite(tmp_path, "max = { latency_ms = 12 }")
    done = farm("import", *paths, "--suite", "farm.toml", "--json")
    assert (done.code, done.json["added"]) == (1, 30)
    assert [row["fails"] for row in done.json["results"]] == [False] * 20 + [True] * 10
    assert "budget" in done.json["results"][-1]["message"]
    assert "DetectorBenchmark.run" in Path(done.json["report"]).read_text()
    (change,) = farm("changes", "--json").json["changes"]
    assert (change["date"], round(change["change_percent"], -1)) == ("2026-01-21", 30)
