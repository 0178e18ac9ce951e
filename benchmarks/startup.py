"""`farm --help` against a bare start of Python."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median

TARGET = 6
ROUNDS = 30


def duration_ms(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return 1000 * (time.perf_counter() - start)


def main() -> int:
    commands = (
        [sys.executable, "-c", "pass"],
        [str(Path(sys.executable).with_name("farm")), "--help"],
    )
    rounds = [[duration_ms(command) for command in commands] for _ in range(ROUNDS)]
    bare_ms, farm_ms = map(median, zip(*rounds, strict=True))
    ratio = farm_ms / bare_ms
    print(
        f"python {bare_ms:.0f} ms, farm --help {farm_ms:.0f} ms: ratio {ratio:.1f}, target {TARGET}"
    )
    return ratio > TARGET


if __name__ == "__main__":
    sys.exit(main())
