"""An environment with PyTorch and ExecuTorch, apart from the one that the other tests run in."""

import hashlib
import subprocess
import sys
import sysconfig
from pathlib import Path

from tests.support import provisioned, unavailable

TORCH = "2.13.0"
EXECUTORCH = "1.4.1"  # the release built against that torch
# On Linux the plain version is the CUDA build, of several gigabytes.
_TORCH = f"torch=={TORCH}+cpu" if sys.platform == "linux" else f"torch=={TORCH}"
# ExecuTorch also asks for Core ML, scikit-learn and more, which exporting to XNNPACK never imports.
_BARE = [f"executorch=={EXECUTORCH}", "torchao==0.18.*"]
_IMPORTED = ["flatbuffers", "pyyaml", "ruamel.yaml", "tabulate"]


def python():
    """An interpreter that has both extras, in front of everything that this one has."""
    version = sysconfig.get_python_version()
    folder = provisioned(f"torch-{TORCH}-executorch-{EXECUTORCH}-py{version}", _install)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (packages / "farm.pth").write_text(
        f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n"
    )
    return folder / "bin" / "python"


def models():
    """The folder that export.py fills."""
    script, interpreter = Path(__file__).with_name("export.py"), python()
    version = hashlib.sha256(script.read_bytes()).hexdigest()[:12]
    return provisioned(
        f"torch-{TORCH}-models-{version}",
        lambda folder: subprocess.run([interpreter, script, folder], check=True),
    )


def _install(folder):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    pip = [folder / "bin" / "python", "-m", "pip", "install", "--quiet", "--no-compile"]
    for arguments in ([_TORCH, *_IMPORTED], ["--no-deps", *_BARE]):
        done = subprocess.run([*pip, *arguments], capture_output=True, text=True)
        if done.returncode:
            unavailable(
                f"pip cannot install {' '.join(arguments)}. For CPU builds of torch, set "
                f"PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu.\n{done.stderr[-500:]}"
            )
