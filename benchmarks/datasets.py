"""What scoring a data set costs on the host, for a TFLite classifier of pictures.

Each figure is of one whole `farm run` with an empty cache: reading every file for damage, judging
the outputs, one timed launch, scoring and the report. The labels are the classes that the bare loop
finds, so a top-1 of 100% shows that both did the same work.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import click

_SCENES = 251  # It is prime, so that no two batches of its copies are the same.
_MODEL = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float  # with that of its child processes
    peak_mb: float  # of the largest process
    output: str


def measured(command: Sequence[object], folder: Path) -> Cost:
    env, start = {**os.environ, "FARM_CACHE": str(folder / "cache")}, time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, env=env, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{command} ended with status {status}"
    cpu_s = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - start, cpu_s, usage.ru_maxrss / 1024, output)


def draw(folder: Path, count: int, size: tuple[int, int]) -> None:
    """JPEG files that repeat a few hundred scenes, with as much grain as a photo has."""
    import numpy as np
    from PIL import Image

    from farm.models.inputs import scenes

    random, paths = np.random.RandomState(0), [folder / f"{n:06}.jpg" for n in range(count)]
    grain = random.normal(0, 6, (*size[::-1], 3))
    for path in paths[:_SCENES]:
        scene = Image.fromarray((255 * scenes.picture(random, 96, 128)).astype(np.uint8))
        pixels = (scene.resize(size) + grain).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(path, quality=90)
    for number, path in enumerate(paths[_SCENES:]):
        path.write_bytes(paths[number % _SCENES].read_bytes())


def bare_and_farm(model: Path, count: int, size: tuple[int, int], bare: int) -> tuple[Cost, Cost]:
    """The bare loop takes only the first `bare` pictures, which must include every scene."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (images := folder / "images").mkdir()
        with ProcessPoolExecutor(1) as pool:  # A child's peak memory starts from its parent's.
            pool.submit(draw, images, count, size).result()
        loop = measured([sys.executable, "-m", __spec__.name, "bare", model, images, bare], folder)
        classes = json.loads(loop.output)
        rows = (f"{number:06}.jpg,{classes[number % _SCENES]}\n" for number in range(count))
        (folder / "val.csv").write_text("file,label\n" + "".join(rows))
        command = [sys.executable, "-m", "farm", "run", model, "--dataset", folder / "val.csv"]
        command += ["--device=host", "--delegate=xnnpack", "--threads=1", "--launches=1", "--json"]
        command += ["--set=dataset.label_offset=0", "--set=dataset.mean=128"]
        command += ["--set=dataset.std=128", "--db", folder / "farm.db", "--out", folder / "report"]
        farm = measured(command, folder)
        (result,) = json.loads(farm.output)["results"]
        top1 = result["metrics"]["top1_percent"]["value"]
        print(f"{result['scoring']['samples']:,} samples scored, with a top-1 of {top1:.1f}%")
        return loop, farm


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command(hidden=True)
@click.argument("model")
@click.argument("folder", type=Path)
@click.argument("count", type=int)
def bare(model: str, folder: Path, count: int) -> None:
    import numpy as np
    from ai_edge_litert.interpreter import Interpreter
    from PIL import Image

    interpreter = Interpreter(model, num_threads=1)
    interpreter.allocate_tensors()
    (port,), (output,) = interpreter.get_input_details(), interpreter.get_output_details()
    table, (scale, zero) = (np.arange(256) - 128) / 128, port["quantization"]
    if scale:
        limits = np.iinfo(port["dtype"])
        table = (np.rint(table / scale) + zero).clip(limits.min, limits.max)
    table, classes = table.astype(port["dtype"]), []
    for path in sorted(folder.iterdir())[:count]:
        with Image.open(path) as picture:
            pixels = picture.resize(tuple(port["shape"][2:0:-1]), Image.Resampling.BILINEAR)
        interpreter.set_tensor(port["index"], table.take(np.asarray(pixels))[None])
        interpreter.invoke()
        classes.append(int(interpreter.get_tensor(output["index"]).argmax()))
    print(json.dumps(classes))


@main.command()
@click.argument("model", type=_MODEL)
@click.option("--count", default=5000, help="The number of pictures.")
def speed(model: Path, count: int) -> None:
    """The time for pictures of 500×375, against a bare loop of Pillow and the interpreter."""
    loop, farm = bare_and_farm(model, count, (500, 375), count)
    for name, cost in (("bare loop", loop), ("farm run", farm)):
        print(f"{name}: {cost.wall_s:.1f} s, with {cost.cpu_s:.1f} s of CPU time")
    ratio = farm.wall_s / loop.wall_s
    print(f"{ratio:.2f} times as long (target: 1.3), {farm.cpu_s / loop.cpu_s:.2f} in CPU time")
    sys.exit(ratio > 1.3)


@main.command()
@click.argument("model", type=_MODEL)
@click.option("--count", default=5000, help="The smaller number of pictures.")
def memory(model: Path, count: int) -> None:
    """The peak memory for pictures of 128×96, and for ten times as many."""
    few, many = (bare_and_farm(model, n, (128, 96), _SCENES)[1] for n in (count, 10 * count))
    ratio = many.peak_mb / few.peak_mb
    print(f"{few.peak_mb:.0f} MB and {many.peak_mb:.0f} MB: {ratio:.2f} times (target: 1.2)")
    sys.exit(ratio > 1.2)


if __name__ == "__main__":
    main()
