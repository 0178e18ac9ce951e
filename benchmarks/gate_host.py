"""Real checks on this machine, beside a busy neighbour process.

python -m benchmarks.gate_host [--checks 100] [--launch-s 0.3]
"""

import argparse
import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from farm.measuring.progress import Progress
from farm.records.comparisons import Speed
from farm.reports import wording
from farm.store import Store, runs
from farm.suite import Overrides
from farm.workflows.check import local, sides
from farm.workflows.run.nightly import Request
from tests import builders

DEPTH = 10
SLOWER_CHECKS = 10


def neighbour() -> None:
    """Bursts of arithmetic over more memory than the caches hold, with short rests between."""
    rng, values = random.Random(0), np.ones(4 << 20)
    while True:
        end = time.monotonic() + rng.expovariate(1 / 0.5)
        while time.monotonic() < end:
            np.sqrt(values, out=values)
        time.sleep(rng.expovariate(1 / 0.1))


def check(base: Path, head: Path, launch_s: float) -> Speed:
    overrides = Overrides(("host",), ("xnnpack",), settings=(f"measure.launch_s={launch_s}",))
    suites = sides.load(base, head, overrides, sides.Sides())
    db = str(base.with_name("farm.db"))
    run = local.run_check(*suites, db, Request(), Progress())
    with Store.open(db) as store:
        (result,) = runs.outcome(store, run).heads
    assert result.speed, wording.summary(result)
    return result.speed


def report(title: str, speeds: list[Speed]) -> Counter[str]:
    verdicts = Counter[str](speed.verdict for speed in speeds)
    change = np.median([speed.change_percent or 0 for speed in speeds])
    launches = np.mean([2 * speed.pairs for speed in speeds])
    counts = ", ".join(f"{verdicts[v]} {v}" for v in ("same", "slower", "faster", "inconclusive"))
    print(f"{title}: {counts}; median change {change:+.1f}%; {launches:.1f} launches", flush=True)
    return verdicts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", type=int, default=100)
    parser.add_argument("--launch-s", type=float, default=0.3)
    options = parser.parse_args()
    busy = multiprocessing.Process(target=neighbour, daemon=True)
    busy.start()
    with tempfile.TemporaryDirectory() as folder:
        content = builders.conv_net(width=32, depth=DEPTH)
        base = builders.save(Path(folder, "base.tflite"), content)
        # Padding changes the hash, so the copy is measured and not skipped as identical.
        copy = builders.save(Path(folder, "copy.tflite"), content + bytes(16))
        deeper = builders.conv_net(width=32, depth=DEPTH * 6 // 5)
        more = builders.save(Path(folder, "more.tflite"), deeper)
        speeds = [check(base, more, options.launch_s) for _ in range(SLOWER_CHECKS)]
        caught = report("20% more layers (target: caught)", speeds)["slower"]
        speeds = [check(base, copy, options.launch_s) for _ in range(options.checks)]
        alarms = report("An equivalent copy (target: at most 2% slower)", speeds)["slower"]
    busy.terminate()
    met = caught == SLOWER_CHECKS and alarms <= 0.02 * options.checks
    print("Targets met." if met else "TARGETS MISSED.")
    sys.exit(not met)


if __name__ == "__main__":
    main()
