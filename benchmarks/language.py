"""Language models: verdicts on real back ends, our rates, and a file of several gigabytes.

Each part runs the real `farm run` on a .litertlm file, and fails if it misses its target.
"""

import argparse
import json
import math
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import mean, median
from typing import Any

from farm.accuracy.texts import log_odds
from farm.records.metrics import DECODE_RATE, FIRST_TOKEN, PREFILL_RATE
from tests import libraries
from tests.lab import Lab
from tests.language import parts

ONE_TURN = ("--launches=1", "--iterations=1", "--set=measure.warmup_s=0.001")
BACK_ENDS = {
    "cpu": 'kind = "cpu"',
    "gpu": 'kind = "gpu"',
    "gpu-fp16": 'kind = "gpu"\nfp16 = true',
}
# LiteRT-LM's own benchmark times the first turn of a new engine. With "warm", the engine has a turn
# before that one, as ours has. It prints the metrics, and then the time of the whole turn.
THEIRS = """
import ctypes, json, sys, litert_lm
from litert_lm import _ffi
lib = _ffi._get_lib()
create = lib.litert_lm_engine_create

def create_warm(settings):
    engine = create(settings)
    session = lib.litert_lm_engine_create_session(engine, None)
    inputs = (ctypes.c_void_p * 1)(lib.litert_lm_input_data_create(0, b"Hello", 5))
    lib.litert_lm_session_generate_content(session, inputs, 1)
    lib.litert_lm_session_delete(session)
    return engine

if sys.argv[2] == "warm":
    lib.litert_lm_engine_create = create_warm
backend = litert_lm.Backend.CPU(thread_count=1)
found = litert_lm.Benchmark(sys.argv[1], backend, 128, 32, cache_dir=":nocache").run()
prefill, decode = found.last_prefill_tokens_per_second, found.last_decode_tokens_per_second
first_token_ms = 1000 * found.time_to_first_token_in_second
print(json.dumps([first_token_ms, prefill, decode, 1000 * (128 / prefill + 32 / decode)]))
"""


def run(folder: Path, *arguments: object, prefix: Sequence[str] = ()) -> tuple[list[Any], float]:
    """The results of `farm run`, and the peak memory in MB of its own process."""
    command = [*prefix, sys.executable, "-m", "farm", "run", *map(str, arguments), "--json"]
    with (folder / "run.json").open("w") as stream:
        process = subprocess.Popen(command, cwd=folder, stdout=stream)
        _, _, usage = os.wait4(process.pid, 0)
    return json.loads((folder / "run.json").read_text())["results"], usage.ru_maxrss * 1024 / 1e6


def verdicts(options: argparse.Namespace, folder: Path) -> bool:
    """Healthy back ends must not mismatch, and a CPU that loads damaged weights must not match."""
    model, variants = options.model, {name: BACK_ENDS[name] for name in options.back_ends}
    damaged = {}
    for number in range(options.faults):
        which, path = random.Random(number).randrange(10**6), folder / f"{number}.litertlm"
        damaged[f"swapped-{number}"] = parts.with_rows_swapped(model, path, which)
    for bits in (5, 4) if options.faults else ():
        damaged[f"bits-{bits}"] = parts.coarser(model, folder / f"bits-{bits}.litertlm", bits)
    variants |= {name: f'kind = "cpu"\nenv.OTHER_MODEL = "{at}"' for name, at in damaged.items()}
    (folder / "farm.toml").write_text(
        f'runtime = "{parts.stand_in()}"\ndelegates = {json.dumps(list(variants))}\n'
        + "".join(f"[variants.{name}]\n{keys}\n" for name, keys in variants.items())
        + f'[[models]]\npath = "{model}"\nprompt_tokens = [16]\ndecode_tokens = 2\n'
    )
    os.environ.update(libraries.software_vulkan())
    given = [f"--prompt={prompt}" for prompt in options.prompt]
    patient = "--set=measure.timeout_s=7200"
    results, _ = run(folder, "farm.toml", "--device=host", patient, *ONE_TURN, *given)
    print("| Back end | Verdict | Tokens | Largest error | Overall error | Texts that part |")
    for result in results:
        texts = result["texts"]
        tokens = [one for text in texts for one in text["tokens"] if one["device"] is not None]
        errors = [abs(log_odds(one["device"]) - log_odds(one["desktop"])) for one in tokens] or [0]
        parted = sum(text["parts_at"] is not None for text in texts)
        print(
            f"| {result['delegate']} | {result['status']}, {result['accuracy']} | {len(tokens)} | "
            f"{max(errors):.2f} | {math.sqrt(mean(e * e for e in errors)):.2f} | {parted} of "
            f"{len(texts)} | {result['ruled_out'] or result['message']}"
        )
    faulty = {*damaged, *options.faulty}
    return all(
        (one["status"], one["accuracy"] == "match") == ("ok", one["delegate"] not in faulty)
        for one in results
    )


def rates(options: argparse.Namespace, folder: Path) -> bool:
    """Ours over those of LiteRT-LM's own benchmark, launched in turn with one thread each."""
    names, pairs = (FIRST_TOKEN, PREFILL_RATE, DECODE_RATE, "first_ms"), []

    def theirs(state: str) -> list[float]:
        command = [sys.executable, "-c", THEIRS, options.model, state]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    ours = (options.model, "--device=host", "--delegate=cpu", "--launches=1", "--no-history")
    for _ in range(options.pairs):
        (result,), _ = run(folder, *ours, "--iterations=1", "--prompt=The months are January,")
        wanted = [*theirs("warm")[:3], theirs("cold")[3]]
        pairs.append(([result["metrics"][name]["value"] for name in names], wanted))
        print(*(f"{a:.1f} against {b:.1f};" for a, b in zip(*pairs[-1], strict=True)), flush=True)
    ratios = []
    for at, name in enumerate(names):
        ratios.append(median(found[at] / wanted[at] for found, wanted in pairs))
        sides = (median(pair[side][at] for pair in pairs) for side in (0, 1))
        print(
            "{}: {:.1f} against {:.1f}, a median ratio of {:.3f}".format(name, *sides, ratios[-1])
        )
    return all(abs(ratio - 1) <= 0.05 for ratio in ratios)


def large(options: argparse.Namespace, folder: Path) -> bool:
    """The model, lengthened with random bytes, goes to a lab phone in two runs."""
    model, block = (
        Path(shutil.copyfile(options.model, folder / "large.litertlm")),
        os.urandom(10**6),
    )
    with model.open("ab") as stream:
        stream.writelines(block for _ in range(round(1000 * options.gb)))
    os.environ["FARM_CACHE"], peaks = str(folder / "cache"), []
    arguments = (model, "--delegate=cpu", f"--runtime={parts.library()}", "--db=farm.db", *ONE_TURN)
    with Lab() as lab:
        lab.add("x86_64")
        for name in ("first", "second"):
            start = time.perf_counter()
            (result,), peak_mb = run(folder, *arguments, prefix=lab.prefix)
            assert (result["status"], result["accuracy"]) == ("ok", "match"), result["message"]
            stored_gb = sum(path.stat().st_size for path in folder.glob("farm.db*")) / 1e9
            print(
                f"The {name} run: {time.perf_counter() - start:.0f} s, a peak of {peak_mb:.0f} MB, "
                f"and a database of {stored_gb:.2f} GB."
            )
            peaks.append(peak_mb)
    return max(peaks) < 400


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    added = {}
    for part in (verdicts, rates, large):
        added[part] = commands.add_parser(part.__name__, help=part.__doc__)
        added[part].add_argument("model", type=lambda text: Path(text).resolve())
        added[part].set_defaults(part=part)
    added[verdicts].add_argument(
        "--back-ends", nargs="*", choices=BACK_ENDS, default=list(BACK_ENDS)
    )
    added[verdicts].add_argument("--faulty", nargs="*", default=[], help="those with a known fault")
    added[verdicts].add_argument("--faults", type=int, default=6)
    added[verdicts].add_argument("--prompt", action="append", default=[])
    added[rates].add_argument("--pairs", type=int, default=31)
    added[large].add_argument("--gb", type=float, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return 0 if options.part(options, Path(folder)) else 1


if __name__ == "__main__":
    sys.exit(main())
