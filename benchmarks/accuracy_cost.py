"""What a verdict costs: the time to calibrate a MobileNetV2, and the memory to compare 100 MB."""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import numpy as np

from farm.measuring import judging
from farm.models import calibration, workloads
from farm.records.files import File
from farm.records.models import InputSet, Model
from farm.records.tensors import Tensor
from tests import builders

SIDE = 5000  # so the output has 100 MB of float32


def calibration_s(path):
    model = Model(path.stem, File.at(path))
    workload = workloads.workload(model, workloads.calls(model)[0], InputSet())
    start = time.perf_counter()
    assert not isinstance(calibration.calibrate(workload, fp16=False), str)
    return time.perf_counter() - start


def peak_memory(fault):
    """The growth of this process's peak, in outputs. The device's own output counts as one."""
    graph = builders.Graph()
    operands = [graph.input("column", (SIDE, 1)), graph.input("row", (1, SIDE))]
    graph.output("table", graph.op("MUL", operands, (SIDE, SIDE), options="Mul"))
    workload = workloads.workload(builders.model(builders.build(graph)), "", InputSet(samples=1))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    output = Tensor("table", np.multiply(*(tensor.data for tensor in workload.call.samples[0])))
    if fault:
        output.data[SIDE // 2 :] = 0
    accuracy = judging.judge_outputs(workload, judging.Terms("cpu"), [(output,)]).accuracy
    assert accuracy.verdict == ("mismatch" if fault else "match")
    growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return growth * (1 if sys.platform == "darwin" else 1024) / output.data.nbytes


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


@click.command(help=__doc__)
@click.argument("mobilenet", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(mobilenet):
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FARM_CACHE"] = cache
        first_s, again_s = (in_new_process(calibration_s, mobilenet) for _ in range(2))
        print(f"Calibrating {mobilenet.stem}: {first_s:.2f} s (target 5 s), then {again_s:.3f} s")
        peaks = [in_new_process(peak_memory, fault) for fault in (False, False, True)]
    for label, peak in zip(("with its calibration", "a match", "a mismatch"), peaks, strict=True):
        print(f"Comparing 100 MB, {label}: {peak:.2f} times its size (target 4)")
    sys.exit(first_s > 5 or max(peaks) > 4)


if __name__ == "__main__":
    main()
