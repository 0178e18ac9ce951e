"""The models and suites of `farm demo`: two versions, of which the second is worse."""

import itertools
import os
import tempfile
from pathlib import Path

from farm.records.errors import UsageError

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
