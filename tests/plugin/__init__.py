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
later_us, after_s  From `after_s` seconds after its first inference on, it sleeps for `later_us`
          instead, as a phone that throttles would.
"""

import hashlib
import subprocess
import sys
from pathlib import Path

from farm.records.delegates import Delegate
from farm.records.files import File
from tests.support import ROOT, provisioned

FOLDER = Path(__file__).parent
ARM64 = "aarch64-linux-gnu"  # for the lab's phones


def _build(source, name, target):
    sources = [*sorted(FOLDER.glob("*.c")), ROOT / "runners" / "tflite.h"]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()

    def make(folder):
        flags = ("-O1", "-s", "-shared", "-fPIC", "-rtlib=none", "-fno-sanitize=all")
        command = (sys.executable, "-m", "ziglang", "cc", "-target", target, *flags)
        subprocess.run([*command, FOLDER / source, "-o", folder / name], check=True)

    return provisioned(f"{source}-{target}-{digest[:12]}", make) / name


def library(target="native"):
    return _build("plugin.c", "libfaulty.so", target)


def android_stand_in():
    """A library with the functions of Android's GPU and Flex libraries. See android.c."""
    return File.at(_build("android.c", "libstand_in.so", "native"))


def npu():
    """An NPU that compiles on the device, and leaves the builtin code in $NPU_SKIP to the CPU."""
    content = _build("npu.c", "libnpu.so", "native").read_bytes()
    names = ("libLiteRtCompilerPlugin_Tests.so", "libLiteRtDispatch_Tests.so")
    return Delegate("npu", "npu", libraries=tuple(File.of(name, content) for name in names))


def delegate(name="faulty", **options):
    options = {key: str(value) for key, value in options.items()}
    return Delegate(name, "external", plugin=File.at(library()), options=options)
