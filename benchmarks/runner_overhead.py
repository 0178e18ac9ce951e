"""The runner's median against a bare C loop around the same library. Target: within 2%.

Launches of the two alternate on one core, and the figure is the median of the pairs' ratios.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median, quantiles

from farm.models.onnx.extra import NO_TELEMETRY
from farm.records.launches import Sizing
from tests import builders, libraries
from tests.onnx import builders as onnx_builders
from tests.onnx import libraries as onnx_libraries
from tests.runners.launching import launch, workload_of

TARGET_PERCENT = 2
LAUNCH_NS = 50e6
SOURCE = Path(__file__).with_name("bare_loop.c")
MODELS = {"small": {"depth": 2}, "large": {"width": 16, "depth": 4, "size": 96}}
# Each API with the kernels that it uses when given no options.
APIS = {
    "classic": (libraries.classic_host, "cpu"),
    "litert": (libraries.litert_host, "xnnpack"),
    "onnx": (onnx_libraries.host, "cpu"),
}


def build_loop(folder: Path, api: str, library: Path) -> Path:
    program = folder / api
    source = SOURCE.with_stem("bare_loop_onnx") if api == "onnx" else SOURCE
    (folder / "libonnxruntime.so.1").unlink(missing_ok=True)
    (folder / "libonnxruntime.so.1").symlink_to(library)  # its name for the loader
    flags = ("-O2", f"-D{api.upper()}", f"-Wl,-rpath,{library.parent}:{folder}")
    subprocess.run(["cc", *flags, source, library, "-lm", "-o", program], check=True)
    return program


def model_for(api: str, width: int = 8, size: int = 32, depth: int = 2) -> bytes:
    if api == "onnx":
        return onnx_builders.conv_net((1, 3, size, size), depth, width).SerializeToString()
    return builders.conv_net(width=width, size=size, depth=depth)


def bare_median_ns(program: Path, model: Path, inputs: Path, iterations: int) -> float:
    """The first half of its inferences is its warm-up."""
    command = [str(argument) for argument in (program, model, inputs, 2 * iterations)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return median(map(int, re.findall(r"time (\d+)", printed)[iterations:]))


def compare(folder: Path, api: str, size: str, pairs: int) -> bool:
    find_library, delegate = APIS[api]
    runtime, workload = (
        libraries.runtime(find_library()),
        workload_of(model_for(api, **MODELS[size])),
    )
    inputs = folder / "inputs"
    inputs.write_bytes(workload.call.samples[0][0].to_bytes())
    loop = (build_loop(folder, api, find_library()), workload.model.path, inputs)
    latency_ns = bare_median_ns(*loop, 10)
    iterations = max(10, round(LAUNCH_NS / latency_ns))
    sizing = Sizing(iterations=iterations, warmup_s=0.2)

    def ours() -> float:
        return median(launch(workload, runtime, delegate, "timed", sizing).samples_ns)

    percents = [100 * (ours() / bare_median_ns(*loop, iterations) - 1) for _ in range(pairs)]
    low, middle, high = quantiles(percents)
    print(
        f"{api:8}{latency_ns / 1e6:7.2f} ms  runner {middle:+.1f}% "
        f"(quartiles {low:+.1f}% to {high:+.1f}%; target: within {TARGET_PERCENT}%)",
        flush=True,
    )
    return abs(middle) <= TARGET_PERCENT


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=61)
    parser.add_argument("--api", action="append", choices=list(APIS))
    arguments = parser.parse_args()
    pairs, apis = arguments.pairs, arguments.api or APIS
    os.environ.update(NO_TELEMETRY)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as name:
        met = [compare(Path(name), api, size, pairs) for api in apis for size in MODELS]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
