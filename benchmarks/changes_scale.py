"""Time and memory of `farm changes` on a year of a large farm, beside Apache Otava.

python -m benchmarks.changes_scale [--series 9600]

A quarter of the series are flat, a quarter correlated, a quarter have outliers and a quarter a
step. Times are processor times. farm's is the whole command; Otava's is its analysis alone.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.changes_series import Finished, Floats, farm, otava, simulate, write_csv

NIGHTS = 365
OTAVA_SAMPLE = 200


def series(count: int) -> Floats:
    rng = np.random.default_rng(0)
    kinds = ({}, {"correlation": 0.5}, {"outliers": 0.05}, {"slower_nights": 100})
    rows = np.vstack([simulate(rng, count // len(kinds), NIGHTS, **kind) for kind in kinds])
    return rng.permutation(rows)


def measure(rows: Floats) -> Finished:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        imported = farm(folder, "import", str(write_csv(folder / "history.csv", rows)))
        listed = farm(folder, "changes", "--json")
    for command, done in (("import", imported), ("changes", listed)):
        print(f"{len(rows):6,} series: farm {command:8}{done.cpu_s:6.1f} s {done.peak_mb:6,.0f} MB")
    return listed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=9600)
    rows = series(parser.parse_args().series)
    tenth, whole = measure(rows[: len(rows) // 10]), measure(rows)
    sample = rows[:OTAVA_SAMPLE]
    otava_s = otava(sample)[1] * len(rows) / len(sample)
    share, growth = whole.cpu_s / otava_s, whole.cpu_s / tenth.cpu_s
    print(f"Otava, from {len(sample)} of them: {otava_s:.0f} s")
    print(f"farm takes {share:.3f} of Otava's time (target: at most 0.2)")
    print(f"and {whole.peak_mb:,.0f} MB (target: under 2,000)")
    print(f"Ten times the series take {growth:.1f} times as long (target: at most 11)")
    return int(share > 0.2 or whole.peak_mb >= 2000 or growth > 11)


if __name__ == "__main__":
    sys.exit(main())
