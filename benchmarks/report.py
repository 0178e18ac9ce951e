"""The HTML report of a large farm: its time, memory and size, and its speed in Chromium.

python -m benchmarks.report [--phones 40]

The data is simulated: 60 models, 4 delegates and 90 nights on each phone, with launches, operator
profiles, logs and mismatches. It is made once and kept. A tenth of the phones is measured too.
"""

import argparse
import hashlib
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple, dataclass, replace
from datetime import timedelta
from functools import cache
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import orjson
from playwright.sync_api import sync_playwright

from farm.records.devices import DeviceInfo
from farm.records.launches import OperatorTime
from farm.records.metrics import METRICS, Estimate
from farm.records.runs import Run
from farm.store import Store, cases, devices, runs, samples, tables
from tests.reports import scenes
from tests.reports.browser import launch_chromium
from tests.results import changed
from tests.support import provisioned

MODELS, NIGHTS, LAUNCHES, ITERATIONS = 60, 90, 5, 60
# With the number of entries in a profile: a delegate's partition is one.
DELEGATES = {"cpu": 70, "xnnpack": 70, "gpu": 3, "nnapi": 6}
TYPES = ("CONV_2D", "DEPTHWISE_CONV_2D", "ADD", "PAD", "RESHAPE", "MEAN", "LOGISTIC", "SOFTMAX")
SETUP = ("model_sha256", "runtime_sha256", "runtime_name", "build")
ROUNDS = 5
TARGETS = {"write_s": 15, "memory_mb": 1000, "size_mb": 15, "usable_s": 2, "filter_ms": 100}

# From the start of navigation: until the last row can be searched, and until the file has loaded.
USABLE = """async () => {
  const until = async (ready) => {
    do await new Promise(requestAnimationFrame); while (!ready());
    return performance.now();
  };
  const usable = await until(() => document.querySelector('#delegates [aria-busy="false"]'));
  return [usable, await until(() => document.readyState !== "loading")];
}"""
# From the input event to the frame after it.
FILTER = """async ([name, value]) => {
  const control = document.querySelector(`#delegates [name="${name}"]`);
  control.scrollIntoView();
  await new Promise((done) => setTimeout(done, 300));
  const start = performance.now();
  control.value = value;
  control.dispatchEvent(new Event("input", { bubbles: true }));
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - start;
}"""
FILTERS = [
    *(("q", text) for text in ("model_41", "chip-1", "")),
    *(("show", state) for state in ("mismatch", "")),
    *(("sort", order) for order in ("-with:gpu", "device")),
    ("device", "PHONE03"),
]


@dataclass(frozen=True)
class Figures:
    cases: int
    write_s: float
    memory_mb: float
    size_mb: float
    usable_s: float
    loaded_s: float
    filter_ms: float
    open_case_ms: float


def simulate(store, phone_count, nights):
    random = np.random.default_rng(0)
    phones = {
        f"phone{at:02}": DeviceInfo(
            f"phone{at:02}",
            f"PHONE{at:02}",
            "android-arm64",
            f"Phone {at}",
            f"chip-{at % 9}",
            "15",
            simulated=True,
        )
        for at in range(phone_count)
    }
    devices.seen(store, phones.values())
    usual = [
        scenes.result(f"model_{model:02}", delegate, float(random.lognormal(2, 1)), phone)
        for model, phone, delegate in product(range(MODELS), phones, DELEGATES)
    ]
    with store.writing() as connection:
        ids = cases.ids(store, connection, (one.key for one in usual))
    case_ids = [ids[one.key] for one in usual]
    for night in range(nights - 2):
        _earlier_night(store, case_ids, _vary(usual, night, random), night)
    for night in (nights - 2, nights - 1):
        found = [
            _in_detail(changed(one, **metrics, **dict(zip(SETUP, setup, strict=True))), random)
            for one, (metrics, setup) in zip(usual, _vary(usual, night, random), strict=True)
        ]
        stored = scenes.record(store, found, night, phones, commit=random.bytes(20).hex())
    _launches(store, stored, random)
    for one in stored:
        if one.findings:
            expected = random.random((1, 65, 65, 21), np.float32)
            scenes.add_tensors(store, one, expected, expected * 0.9)


def _vary(usual, night, random):
    """Each case's metrics and setup: noise, a retraining every three weeks, and two updates."""
    noises = random.lognormal(0, (0.02, 0.1, 0.005, 0.02, 0.05, 0.1), (len(usual), 6)).tolist()
    runtime = ("2" * 64, "litert:1.4.0") if night <= 60 else ("3" * 64, "litert:1.4.1")
    for one, (latency, load, memory, p90, p99, first) in zip(usual, noises, strict=True):
        key, usual_ms = one.key, one.latency_ms
        latency_ms = usual_ms * latency * (1.1 if night > 60 and key.delegate == "gpu" else 1)
        metrics = {
            "latency_ms": latency_ms,
            "p90_ms": latency_ms * 1.1 * p90,
            "p99_ms": latency_ms * 1.4 * p99,
            "load_ms": usual_ms * 9 * load,
            "first_ms": latency_ms * 2 * first,
            "peak_memory_mb": (20 + usual_ms) * memory,
            "size_mb": usual_ms + night // 21 / 100,
            "delegated_percent": 90.0,
        }
        build = f"vendor/{key.device}:15/AP4A.25010{night // 45}.002/127019:user/release-keys"
        yield metrics, (_model_hash(key.model, night // 21), *runtime, build)


@cache
def _model_hash(model, version):
    return hashlib.sha256(f"{model} {version}".encode()).hexdigest()


def _in_detail(result, random):
    shares = random.dirichlet(np.ones(DELEGATES[result.key.delegate])) * result.latency_ms * 1e6
    wrong = scenes.result(verdict="mismatch").accuracy if random.random() < 0.01 else None
    return replace(
        result,
        metrics={
            name: one
            if METRICS[name].exact
            else Estimate(one.value, *one.value * random.uniform((0.96, 1), (1, 1.04)))
            for name, one in result.metrics.items()
        },
        accuracy=wrong or result.accuracy,
        profile=tuple(OperatorTime(at, TYPES[at % 8], ns) for at, ns in enumerate(shares.tolist())),
        log=f"INFO: Initialized the runtime.\nINFO: Created the {result.key.delegate} delegate.\n",
    )


def _earlier_night(store, case_ids, varied, night):
    """Only what a history reads, straight into SQLite: `results.save` would take far longer."""
    started = scenes.FIRST_NIGHT + timedelta(days=night)
    run, _ = runs.start(
        store, Run("nightly", "suite", started, finished_at=started, commit=f"{night:040x}")
    )
    same = {
        **{"run_id": run.id, "measured_at": f"{started:%F %T.%f}", "side": "head", "launches": 0},
        **{"status": "ok", "accuracy": "match", "excuse": "", "runner_sha256": ""},
        "inputs_sha256": "",
    }
    names = ("case_id", "latency_ms", "metrics", *SETUP, *same)
    rows = [
        (case_id, metrics.pop("latency_ms"), orjson.dumps(metrics).decode(), *setup, *same.values())
        for case_id, (metrics, setup) in zip(case_ids, varied, strict=True)
    ]
    insert = f"INSERT INTO results ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
    with store.writing() as connection:
        connection.exec_driver_sql("PRAGMA cache_size = -200000")
        connection.exec_driver_sql(insert, rows)


def _launches(store, stored, random):
    rows = []
    for one, number in product(stored, range(LAUNCHES)):
        median_ms = one.latency_ms * random.lognormal(0, 0.02)
        samples_ns = (median_ms * 1e6 * random.lognormal(0, 0.01, ITERATIONS)).astype("<i8")
        rows.append(
            {
                "result_id": one.id,
                "number": number,
                "latency_ms": median_ms,
                "temperature_c": round(random.uniform(30, 42), 1),
                "samples_ns": samples.pack(samples_ns),
            }
        )
    same = {"kind": "timed", "started_at": stored[0].measured_at, "duration_s": 1, "valid": True}
    insert = tables.launches.insert().values(**same, discarded="", warmup_ns=b"", content="{}")
    with store.writing() as connection:
        connection.execute(insert, rows)


def database(phone_count, nights=NIGHTS):
    def make(folder):
        with Store.open(str(folder / "farm.db")) as store:
            simulate(store, phone_count, nights)

    return provisioned(f"report-benchmark-4-{phone_count}-{nights}", make) / "farm.db"


def measure(phone_count, browser):
    # In another process, since a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        path = pool.submit(database, phone_count).result()
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        command = [sys.executable, "-m", "farm", "report", "--db", path, "--out", out]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        write_s = time.perf_counter() - started
        if status:
            sys.exit("farm report failed")
        report = Path(out) / "index.html"
        page = browser.new_page(viewport={"width": 1360, "height": 900})
        page.goto(report.as_uri(), wait_until="commit")
        usable_ms, loaded_ms = page.evaluate(USABLE)
        filter_ms = max(page.evaluate(FILTER, change) for change in FILTERS)
        started = time.perf_counter()
        page.locator("#delegates .cell.good a").last.click()
        page.locator(".case.open canvas").wait_for()
        open_case_ms = 1000 * (time.perf_counter() - started)
        page.close()
        return Figures(
            cases=phone_count * MODELS * len(DELEGATES),
            write_s=write_s,
            memory_mb=usage.ru_maxrss * 1024 / 1e6,
            size_mb=report.stat().st_size / 1e6,
            usable_s=usable_ms / 1000,
            loaded_s=loaded_ms / 1000,
            filter_ms=filter_ms,
            open_case_ms=open_case_ms,
        )


def repeated(phone_count, browser):
    """Each figure's median."""
    rounds = [astuple(measure(phone_count, browser)) for _ in range(ROUNDS)]
    print(*(Figures(*(round(value, 2) for value in one)) for one in rounds), sep="\n")
    return Figures(*np.median(rounds, axis=0).tolist())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--phones", type=int, default=40)
    phone_count = parser.parse_args().phones
    with sync_playwright() as playwright:
        browser = launch_chromium(playwright)
        tenth, whole = (
            repeated(count, browser) for count in (max(4, phone_count // 10), phone_count)
        )
    print(f"{'':14}{'a tenth':>10}{'whole':>10}{'ratio':>8}{'target':>8}")
    missed = []
    for name, value in vars(whole).items():
        small, target = getattr(tenth, name), TARGETS.get(name, "")
        print(f"{name:14}{small:10.2f}{value:10.2f}{value / small:8.1f}{target:>8}")
        if (target and value > target) or value / small > 1.2 * whole.cases / tenth.cases:
            missed.append(name)
    sys.exit(f"Over its target, or more than linear: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
