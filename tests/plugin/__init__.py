"""An external delegate that takes real operators and can be told to go wrong.

It works through both APIs, and refuses graphs with dynamic tensors as a GPU does. Its options:

fault     At the chosen operator: wrong, zeros, nan, error, abort, exit or hang.
          For the whole model: refuse or abort-at-load.
tensor    Chooses the operator by the name of its output, which survives cutting the model; without
          it, every operator. The LiteRT API renames a signature's outputs after the signature, so
          any key that starts with `tensor` gives one more name.
gain, offset  `wrong` turns x into x * gain + offset (-0.5 and 0.5).
skip      Builtin codes, with commas, of the operators to leave on the CPU; or `all`.
delay_us  Sleeps for so long in each partition, and each time `delay_factor` times as long.
"""

import hashlib
import subprocess
import sys
from pathlib import Path

from farm.records.delegates import Delegate
from farm.records.files import File
from tests.support import ROOT, provisioned

SOURCE = Path(__file__).with_name("plugin.c")
NAME = "libfaulty.so"
ARM64 = "aarch64-linux-gnu"  # for the lab's phones


def library(target="native"):
    sources = SOURCE.read_bytes() + (ROOT / "runners" / "tflite.h").read_bytes()

    def make(folder):
        flags = ("-O1", "-s", "-shared", "-fPIC", "-rtlib=none", "-fno-sanitize=all")
        command = (sys.executable, "-m", "ziglang", "cc", "-target", target, *flags)
        subprocess.run([*command, SOURCE, "-o", folder / NAME], check=True)

    return provisioned(f"plugin-{target}-{hashlib.sha256(sources).hexdigest()[:12]}", make) / NAME


def delegate(name="faulty", **options):
    options = {key: str(value) for key, value in options.items()}
    return Delegate(name, "external", plugin=File.at(library()), options=options)
