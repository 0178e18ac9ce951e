"""Seeded random faults during real runs on lab phones. Usage: [--faults N] [--seed N]"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.faults import campaign
from tests.lab import Lab


def show(outcome: dict) -> None:
    print(f"{sum(outcome['faults'].values())} faults: {json.dumps(outcome)}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="farm-faults-"))
    print(f"Logs and databases: {folder}", flush=True)
    with Lab() as lab:
        outcome = campaign(lab, folder, options.faults, options.seed, show=show)
    return bool(outcome["violations"])


if __name__ == "__main__":
    sys.exit(main())
