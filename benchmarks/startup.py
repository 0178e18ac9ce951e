"""What `farm` costs before it does any work: `farm --help`, and the smallest warm run.

Each is given in processor time, and as a ratio to a program that it cannot be faster than.
`--against PYTHON` also measures the `farm` of another environment, such as an earlier release's.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from tests import builders

HELP_LIMIT = 6  # times a bare start of Python
RUN_LIMIT = 2.5  # times the imports of the libraries that every run needs
LIBRARIES = "import click, jinja2, numpy, rich.table, sqlalchemy; from pydantic import TypeAdapter"
SMALLEST_RUN = "run model.tflite --device host --delegate cpu --launches 1 --iterations 1"


def processor_s(command: list[str], folder: Path) -> float:
    """The user and system time of the command and of its children."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    env = {**os.environ, "FARM_CACHE": str(folder / "cache"), "FARM_DB": "farm.db"}
    subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--against", metavar="PYTHON")
    given = parser.parse_args()
    commands = {
        "python": [sys.executable, "-c", "pass"],
        "help": [sys.executable, "-m", "farm", "--help"],
        "libraries": [sys.executable, "-c", LIBRARIES],
        "run": [sys.executable, "-m", "farm", *SMALLEST_RUN.split()],
    }
    if given.against:
        commands["other"] = [given.against, "-m", "farm", *SMALLEST_RUN.split()]
    with tempfile.TemporaryDirectory() as scratch:
        for name in commands:
            builders.save(Path(scratch, name, "model.tflite"), builders.chain("ADD"))
        rounds = [
            {name: processor_s(command, Path(scratch, name)) for name, command in commands.items()}
            for _ in range(1 + given.rounds)
        ][1:]  # The first round fills the caches.

    def compare(title: str, name: str, floor: str) -> float:
        ratio = median(one[name] / one[floor] for one in rounds)
        ours, theirs = (median(one[key] for one in rounds) for key in (name, floor))
        print(f"{title}: {ours:.3f} s against {theirs:.3f} s, ratio {ratio:.2f}")
        return ratio

    help_ratio = compare(f"--help against Python (limit {HELP_LIMIT})", "help", "python")
    run_ratio = compare(f"A run against its libraries (limit {RUN_LIMIT})", "run", "libraries")
    if given.against:
        compare("A run against the other farm's", "run", "other")
    return help_ratio > HELP_LIMIT or run_ratio > RUN_LIMIT


if __name__ == "__main__":
    sys.exit(main())
