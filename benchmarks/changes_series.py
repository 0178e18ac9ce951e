"""What the benchmarks of `farm changes` share: simulated series, the command, and Apache Otava."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from tests.support import provisioned

Floats = NDArray[np.float64]

FIRST_DAY = date(2025, 1, 1)
OTAVA = "apache-otava==0.8.0"
_RUN_OTAVA = """
import json, sys, time
from otava.analysis import compute_change_points

def cuts(values):
    found, _ = compute_change_points(values, window_len=50, max_pvalue=0.001)
    return [[int(one.index), bool(one.stats.mean_2 > one.stats.mean_1)] for one in found]

rows = json.load(sys.stdin)
cuts(rows[0])  # its first call loads libraries
start = time.process_time()
print(json.dumps([[cuts(values) for values in rows], time.process_time() - start]))
"""


def simulate(
    rng: np.random.Generator,
    count: int,
    nights: int,
    correlation: float = 0,
    noise: float = 0.02,
    slower_nights: int = 0,
    outliers: float = 0,
) -> Floats:
    """A series a row. The last `slower_nights` are 5% slower, and an outlier is 10 to 40%."""
    settling = 30
    shocks = rng.normal(0, noise * np.sqrt(1 - correlation**2), (count, settling + nights))
    values = 10 * np.exp(lfilter([1], [1, -correlation], shocks)[:, settling:])
    values[:, nights - slower_nights :] *= 1.05
    slow = rng.random(values.shape) < outliers
    return np.where(slow, values * rng.uniform(1.1, 1.4, values.shape), values)


def write_csv(path: Path, rows: Floats) -> Path:
    """Night by night, as a farm would have logged it. Row N is the model `mN`."""
    with path.open("w") as stream:
        stream.write("date,model,device,delegate,latency_ms\n")
        for night, values in enumerate(rows.T.tolist()):
            day = FIRST_DAY + timedelta(days=night)
            stream.writelines(
                f"{day},m{row},phone{row % 40},gpu,{ms:.4f}\n" for row, ms in enumerate(values)
            )
    return path


@dataclass(frozen=True)
class Finished:
    output: str
    cpu_s: float
    peak_mb: float


def farm(folder: Path, *arguments: str) -> Finished:
    command = [sys.executable, "-m", "farm", *arguments, "--db", str(folder / "farm.db")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"farm {arguments[0]} failed.")
    return Finished(output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def otava(rows: Floats) -> tuple[list[list[tuple[int, bool]]], float]:
    """Each row's cuts, as the index and whether it is a rise, and the processor time they took."""

    def make(folder: Path) -> None:
        uv = (sys.executable, "-m", "uv", "--quiet")
        subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
        subprocess.run([*uv, "pip", "install", "--python", folder, OTAVA], check=True)

    python = provisioned(OTAVA.replace("==", "-"), make) / "bin/python"
    output = subprocess.check_output(
        [python, "-c", _RUN_OTAVA], input=json.dumps(rows.tolist()), text=True
    )
    cuts, cpu_s = json.loads(output)
    return cuts, cpu_s
