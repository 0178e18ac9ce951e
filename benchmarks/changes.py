"""False alarms and power of `farm import` then `farm changes`, beside Apache Otava.

python -m benchmarks.changes [--series 3000] [--seed 0]
"""

import argparse
import json
import sys
import tempfile
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np

from benchmarks.changes_series import FIRST_DAY, Floats, farm, otava, simulate, write_csv

NIGHTS = 90
Cuts = list[list[tuple[int, bool]]]


@dataclass(frozen=True)
class Cell:
    name: str
    target_percent: float | None  # at most so many flagged or, with a step, at least so many found
    correlation: float = 0
    noise: float = 0.02
    slower_nights: int = 0
    outliers: float = 0

    def series(self, rng: np.random.Generator, count: int) -> Floats:
        shape = (self.correlation, self.noise, self.slower_nights, self.outliers)
        return simulate(rng, count, NIGHTS, *shape)

    def percent(self, cuts: Cuts) -> float:
        if not self.slower_nights:
            return 100 * float(np.mean([bool(own) for own in cuts]))
        place = NIGHTS - self.slower_nights
        found = [any(rise and abs(at - place) <= 2 for at, rise in own) for own in cuts]
        return 100 * float(np.mean(found))

    def met(self, percent: float) -> bool:
        if self.target_percent is None:
            return True
        if self.slower_nights:
            return percent >= self.target_percent
        return percent <= self.target_percent


CELLS = (
    Cell("Flat: flagged", 1),
    Cell("Nights correlated 0.5: flagged", 4, correlation=0.5),
    Cell("The same, with 2% new noise a night", 4, correlation=0.5, noise=0.0231),
    Cell("+5%, after 3 nights: found", 80, slower_nights=3),
    Cell("+5%, after 10 nights: found", 96, slower_nights=10),
    Cell("Flat, 1 night in 20 an outlier: flagged", None, outliers=0.05),
    Cell("+5% after 10, with outliers: found", None, slower_nights=10, outliers=0.05),
)


def farm_cuts(rows: Floats) -> Cuts:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        farm(folder, "import", str(write_csv(folder / "history.csv", rows)))
        changes = json.loads(farm(folder, "changes", "--json").output)["changes"]
    cuts: Cuts = [[] for _ in rows]
    for change in changes:
        night = (date.fromisoformat(change["date"]) - FIRST_DAY).days
        cuts[int(change["model"][1:])].append((night, change["change_percent"] > 0))
    return cuts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=3000, help="in each row")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, met = np.random.default_rng(arguments.seed), True
    print(f"{'Simulated':42}{'farm':>8}{'Otava':>8}  Target")
    for cell in CELLS:
        rows = cell.series(rng, arguments.series)
        ours, theirs = cell.percent(farm_cuts(rows)), cell.percent(otava(rows)[0])
        bound = "at least" if cell.slower_nights else "at most"
        target = "" if cell.target_percent is None else f"{bound} {cell.target_percent}%"
        print(f"{cell.name:42}{ours:7.1f}%{theirs:7.1f}%  {target}", flush=True)
        met &= cell.met(ours)
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
