"""What the controller costs, on lab phones. Usage: launch | phones | cases

Each runs the real `farm run`, with health readings, storage and the report. The runner is a script
that stands in for benchmark_model and computes nothing, so these say nothing of any model.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from farm.records.launches import Launch
from farm.records.models import InputSet
from farm.store import Store, launches, results
from tests import builders
from tests.lab import Lab

RUNNER = """#!/bin/sh
{work}
echo "count=50 first=1000 curr=1000 min=1000 max=1000 avg=1000 std=1
count=50 first=1000 curr=1000 min=1000 max=1000 avg=1000 std=1
Inference timings in us: Init: 9, First inference: 1000, Warmup (avg): 1000, Inference (avg): 1000"
"""
WAIT_S = 2


@dataclass
class Ran:
    duration_s: float
    peak_mb: float
    launches: list[list[Launch]]  # of each phone, in order


def run(lab: Lab, phones: list, models: int, timed: int, work: str = "") -> Ran:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number in range(models):
            builders.save(folder / f"models/{number}.tflite", builders.chain("ADD", seed=number))
        (folder / "runner").write_text(RUNNER.format(work=work))
        command = [*lab.prefix, sys.executable, "-m", "farm", "run", "models", "--delegate=cpu"]
        command += [f"--launches={timed}", "--runner=benchmark_model=runner", "--db=farm.db"]
        command += [f"--device={phone.serial}" for phone in phones]
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        duration_s = time.perf_counter() - start
        assert status == 0, f"farm run ended with status {status}"
        by_phone: dict[str, list[Launch]] = {}
        with Store.open(str(folder / "farm.db")) as store:
            for result in results.of_run(store, 1):
                assert result.launches == timed
                by_phone.setdefault(result.key.device, []).extend(
                    launches.of_result(store, result.id)
                )
        assert all(one.after.thermal_status == 0 for each in by_phone.values() for one in each)
        return Ran(duration_s, usage.ru_maxrss / 1000, list(by_phone.values()))


def bare_shell_ms(serial: str) -> float:
    start = time.perf_counter()
    for _ in range(100):
        subprocess.run(["adb", "-s", serial, "shell", "true"], stdin=subprocess.DEVNULL, check=True)
    return 10 * (time.perf_counter() - start)


def launch(lab: Lab) -> dict:
    """The time from one timed launch's start to the next one's, in turn with bare shells."""
    phone, rounds = lab.add(), []
    for _ in range(5):
        timed = [one for one in run(lab, [phone], 1, 300).launches[0] if one.valid]
        each_ms = (
            1000 * (timed[-1].started_at - timed[0].started_at).total_seconds() / (len(timed) - 1)
        )
        rounds.append((each_ms, lab.call(lambda: bare_shell_ms(phone.serial))))
    ours, bare = map(median, zip(*rounds, strict=True))
    return {"launch_ms": ours, "adb_shell_ms": bare, "ratio (at most 2)": ours / bare}


def busy_share(each: list[Launch]) -> float:
    """The runner's own waiting, as a share of the time that a phone's launches span."""
    # The launch for accuracy starts the program once for each input sample.
    waits = sum(InputSet().samples if one.kind == "accuracy" else 1 for one in each)
    span_s = (each[-1].started_at - each[0].started_at).total_seconds() + each[-1].duration_s
    return WAIT_S * waits / span_s


def phones(lab: Lab) -> dict:
    forty, work = [lab.add() for _ in range(40)], f"sleep {WAIT_S}"
    run(lab, forty, 4, 1)  # stages the models, and fills the cache
    one, all_of_them = (run(lab, chosen, 4, 5, work) for chosen in (forty[:1], forty))
    busy = [busy_share(each) for each in all_of_them.launches]
    return {
        "one_phone_s": one.duration_s,
        "forty_phones_s": all_of_them.duration_s,
        "ratio (at most 1.15)": all_of_them.duration_s / one.duration_s,
        "busy (at least 0.95)": sum(busy) / len(busy),
        "least_busy": min(busy),
        "controller_mb (under 500)": all_of_them.peak_mb,
    }


def cases(lab: Lab) -> dict:
    """Only the smaller run finds its files staged, which can only raise the ratio."""
    four = [lab.add() for _ in range(4)]
    _, few, many = (run(lab, four, models, 5) for models in (25, 25, 250))
    return {
        "100_cases_s": few.duration_s,
        "1000_cases_s": many.duration_s,
        "ratio (at most 11)": many.duration_s / few.duration_s,
    }


def main() -> None:
    parts = {part.__name__: part for part in (launch, phones, cases)}
    for name in sys.argv[1:] or parts:
        with Lab() as lab:
            figures = parts[name](lab)
        print(
            name, json.dumps({key: round(value, 3) for key, value in figures.items()}), flush=True
        )


if __name__ == "__main__":
    main()
