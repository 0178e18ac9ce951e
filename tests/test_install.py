"""`farm demo`, from an installation outside the checkout."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import ROOT, require, unavailable

PLATFORMS = ("android-arm64", "android-x86_64", "linux-x86_64", "linux-aarch64", "macos-arm64")


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_installation(source, tmp_path):
    if source == "git" and not (require("git") and (ROOT / ".git").exists()):
        unavailable("this is not a git checkout: clone the repository")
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

    folder = tmp_path / "any folder"
    folder.mkdir()
    env = {"PATH": os.defpath, "HOME": str(tmp_path), "FARM_CACHE": os.environ["FARM_CACHE"]}

    def farm(*arguments):
        return call(venv / "bin" / "farm", *arguments, cwd=folder, env=env)

    printed = farm("demo")
    assert "slower" in printed
    assert Path(printed.splitlines()[-1].removeprefix("Report: ")).is_file()
    assert "farm-check.yml" in farm("init", "farm-demo/v1", "--ci", "github")
    assert "timed launches" in farm("schema")


def test_the_readme_starts_with_two_commands():
    first_screen = (ROOT / "README.md").read_text().partition("![")[0]
    blocks = re.findall(r"^```sh\n(.*?)\n```", first_screen, re.M | re.S)
    assert [block.split(" && ")[-1] for block in blocks] == [
        ".venv/bin/farm demo",
        ".venv/bin/pytest -n auto",
    ]
    assert all(block.startswith("python3 -m venv") and "\n" not in block for block in blocks)


def test_the_examples_import_nothing_from_the_tests():
    for path in ROOT.glob("examples/**/*.py"):
        assert not re.search(r"^\s*(from|import) tests\b", path.read_text(), re.M), path.name
