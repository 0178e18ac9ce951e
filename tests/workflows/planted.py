"""A stand-in for benchmark_model that prints the timings planted at the end of a model's file."""

import json
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner

from farm.cli import main
from tests import builders

SCRIPT = """#!/bin/sh
for word; do case $word in --graph=*) graph=${word#*=};; esac; done
set -- $(tail -c 32 "$graph")
echo "$1" >> CALLS
[ "$3" = crash ] && kill -SEGV $$
[ "$3" = late ] && [ "$(grep -c "^$1$" CALLS)" -gt 7 ] && kill -SEGV $$
jitter='END { srand(NR); printf "%d", us * (1 + noise * (rand() - 0.5) / 50) }'
us=$(awk -v us="$1" -v noise="$2" "$jitter" CALLS)
echo "INFO: Inference timings in us: Init: 2000, Warmup (avg): $us, Inference (avg): $us"
echo "INFO: Memory footprint delta from the start of the tool (MB): init=5 overall=$4"
"""


def model(path, us=10_000, noise_percent=2, fault="none", memory_mb=20):
    """`fault` is `crash`, or `late` for a crash after some launches."""
    planted = f"{us} {noise_percent} {fault} {memory_mb}".ljust(32).encode()
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return builders.save(Path(path), builders.chain("TANH") + planted)


@dataclass
class Ended:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def results(self):
        return {result["model"]: result for result in self.json["results"]}


def invoke(*arguments):
    """The command in this process, which saves a second of imports each time."""
    ended = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert "Traceback" not in ended.stderr, ended.stderr
    return Ended(ended.exit_code, ended.stdout, ended.stderr)


class Planted:
    """Runs commands on the host with the stand-in."""

    def __init__(self, folder):
        self.log, self.script = folder / "calls", folder / "benchmark_model"
        self.script.write_text(SCRIPT.replace("CALLS", f"'{self.log}'"))
        self.script.chmod(0o755)
        self.runner = f"benchmark_model={self.script}"

    def __call__(self, *arguments):
        usual = ("--device", "host", "--delegate", "cpu", "--runner", self.runner, "--json")
        return invoke(*arguments, *usual)

    @property
    def calls(self):
        """The planted time of each process so far."""
        return list(map(int, self.log.read_text().split())) if self.log.exists() else []
