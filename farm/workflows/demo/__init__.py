"""`farm demo`: two nightly runs on the host, between which two models change for the worse.

Nothing is simulated. The runs are made by the same commands that a user would type.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from farm.records.errors import FarmError, UsageError

# The demonstration must not reach a team's database, or write to the summary of a CI job.
_WITHHELD_VARIABLES = ("FARM_DB", "GITHUB_STEP_SUMMARY")
_SUITE = """\
name = "demo"
devices = ["host"]
explain = true

[[models]]
path = "{version}/classifier.tflite"
delegates = ["xnnpack"]

[[models]]
path = "{version}/segmenter.tflite"
delegates = ["xnnpack", "xnnpack-fp16"]

# Short launches keep the demonstration quick. The defaults are more precise.
[measure]
launch_s = 0.02
warmup_s = 0.02

[gate]
threshold_percent = 50
"""


def prepare(folder: Path | None) -> Path:
    """Writes both versions' models and suites into an empty folder, and returns that."""
    from farm.workflows.demo.networks import Net, classifier, segmenter

    folder = _claim(folder) if folder else _new_folder()
    for version, width, gain in (("v1", 8, 1.0), ("v2", 24, 100.0)):
        (folder / version).mkdir()
        (folder / version / "classifier.tflite").write_bytes(classifier(Net(), 64, width, depth=3))
        (folder / version / "segmenter.tflite").write_bytes(segmenter(gain))
        (folder / f"{version}.toml").write_text(_SUITE.format(version=version), encoding="utf-8")
    return folder.absolute()


def run_night(folder: Path, version: str) -> dict[str, Any]:
    """The JSON document of `farm run` for one version's suite."""
    env = {name: text for name, text in os.environ.items() if name not in _WITHHELD_VARIABLES}
    command = [sys.executable, "-P", "-m", "farm", "run", f"{version}.toml", "--json"]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    document: dict[str, Any] = json.loads(done.stdout or "{}")
    if not document.get("report"):
        raise FarmError(f"`farm run {version}.toml` failed in {folder}:\n{done.stderr.strip()}")
    return document


def _claim(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"{folder}: {error.strerror}. Name another folder.") from None
    if any(folder.iterdir()):
        raise UsageError(f"{folder} is not empty. Name a new folder, or none.")
    return folder


def _new_folder() -> Path:
    """The first of `farm-demo`, `farm-demo-2` and so on that does not exist yet."""
    if not os.access(Path(), os.W_OK):
        return Path(tempfile.mkdtemp(prefix="farm-demo-"))
    names = itertools.chain(["farm-demo"], (f"farm-demo-{n}" for n in itertools.count(2)))
    return _claim(Path(next(name for name in names if not os.path.lexists(name))))
