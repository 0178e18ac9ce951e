"""The README's example, from an installation outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import ROOT, unavailable

PLATFORMS = ("android-arm64", "android-x86_64", "linux-x86_64", "linux-aarch64", "macos-arm64")


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_readme_example_runs_from_an_installation(source, tmp_path):
    if not (ROOT / ".git").exists():
        unavailable("this is not a git checkout")
    uv, venv = (sys.executable, "-m", "uv"), tmp_path / "venv"
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        call(*uv, "build", "--out-dir", tmp_path, ROOT)  # by way of the source distribution
        (package,) = tmp_path.glob("*.whl")
        names = zipfile.ZipFile(package).namelist()
        assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"farm"}
        assert {f"farm/runners/bin/{one}/farm-runner" for one in PLATFORMS} <= set(names)
    call(*uv, "venv", "--python", sys.executable, venv)
    call(*uv, "pip", "install", "--python", venv, package)

    shutil.copytree(
        ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("models")
    )
    (example,) = re.findall(
        r"^python examples/.*farm run.*$", (ROOT / "README.md").read_text(), re.M
    )
    env = {**os.environ, "PATH": f"{venv / 'bin'}{os.pathsep}{os.defpath}"}
    printed = call("sh", "-c", f"{example} --launches 1 --iterations 2", cwd=tmp_path, env=env)
    assert printed.count(" match ") >= 6
    assert Path(printed.splitlines()[-1].removeprefix("Report: ")).is_file()
