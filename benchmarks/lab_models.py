"""Every model in a folder on an arm64 lab phone, judged against the desktop. Takes a long time.

The models are healthy, so a mismatch, a crash or a case that was not run is a false alarm.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import click

from tests import libraries
from tests.lab import Lab

RUNTIMES = {"classic": libraries.classic_arm64, "litert": libraries.litert_arm64}
# Timings under qemu mean nothing, so there are as few as can be.
BRIEF = (
    *("--launches", "1", "--iterations", "1"),
    *("--set", "measure.warmup_s=0.001", "--set", "measure.profile=false"),
    *("--set", "measure.timeout_s=3000"),
)


@click.command(help=__doc__)
@click.argument("models", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--api", type=click.Choice(list(RUNTIMES)), default="classic", show_default=True)
@click.option("--cpu", type=click.Choice(["cortex-a76", "cortex-a53"]), default="cortex-a76")
def main(models, api, cpu):
    command = [sys.executable, "-m", "farm", "run", *(path.absolute() for path in models)]
    with Lab() as lab, tempfile.TemporaryDirectory() as folder:
        lab.add("arm64-v8a", cpu=cpu)
        done = subprocess.run(
            [*lab.prefix, *command, "--runtime", RUNTIMES[api](), *BRIEF, "--json"],
            cwd=folder,
            stdout=subprocess.PIPE,
        )
    if not done.stdout:
        sys.exit(done.returncode)
    results = json.loads(done.stdout)["results"]
    counts = Counter(f"{result['status']}/{result['accuracy']}" for result in results)
    for result in results:
        if result["accuracy"] != "match":
            keys = ("model", "signature", "delegate", "status", "accuracy", "message")
            print(*(result[key] for key in keys), sep=" | ")
    alarms = sum(
        result["accuracy"] == "mismatch" or result["status"] in ("crashed", "timeout", "not-run")
        for result in results
    )
    print(
        f"{len({result['model'] for result in results})} models, {api} API, {cpu}: {dict(counts)}"
    )
    print(f"False alarms: {alarms} of {len(results)} cases (target 0).")
    sys.exit(bool(alarms))


if __name__ == "__main__":
    main()
