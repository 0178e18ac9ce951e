"""The example workflows, against their services' own rules."""

import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, provisioned, unavailable

EXAMPLES = ROOT / "examples" / "ci"


def _install_actionlint(folder):
    packages = ["actionlint=1.7", "shellcheck"]
    subprocess.run(
        ["micromamba", "create", "-qy", "-p", folder / "env", "-c", "conda-forge", *packages],
        check=True,
    )


def _actionlint():
    if found := shutil.which("actionlint"):
        return [found]
    if not shutil.which("micromamba"):
        unavailable("neither actionlint nor micromamba, to install it, is on PATH")
    programs = provisioned("actionlint-1.7", _install_actionlint) / "env" / "bin"
    return [programs / "actionlint", "-shellcheck", programs / "shellcheck"]


@pytest.mark.slow
def test_actionlint_accepts_the_github_workflow():
    command = [*_actionlint(), EXAMPLES / "github-check.yml"]
    linted = subprocess.run(command, capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout + linted.stderr


@pytest.mark.slow
def test_the_gitlab_job_fits_gitlabs_schema():
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.gitlab-ci"]
    linted = subprocess.run([*command, EXAMPLES / "gitlab-ci.yml"], capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout + linted.stderr


@pytest.mark.parametrize("name", ["github-check.yml", "gitlab-ci.yml"])
def test_farm_check_has_the_options_that_the_examples_give_it(farm, name):
    line = next(line for line in (EXAMPLES / name).read_text().splitlines() if "--junit" in line)
    options = {word for word in line.split() if word.startswith("--")}
    assert options
    assert options <= set(farm("check", "--help").stdout.split())
