"""What all tests share: things provisioned once, and the way to go without them."""

import os
import shutil
import time
from pathlib import Path

import platformdirs
import pytest
from filelock import FileLock

ROOT = Path(__file__).resolve().parents[1]


def provisioned(name, make):
    """The folder `name`, filled once by `make(folder)` and kept between test runs.

    Put a version in the name, so that a change of what `make` does starts afresh.
    """
    cache = os.environ.get("FARM_TEST_CACHE") or platformdirs.user_cache_dir("tflite-farm-tests")
    folder = Path(cache) / name
    done = folder.with_name(f"{name}.done")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f"{name}.lock")):
        if not done.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            done.touch()
    return folder


def unavailable(reason):
    """Skip a test that this machine cannot run. `reason` says what to install.

    `.ci/run` installs everything and sets FARM_TEST_COMPLETE, so there it is a failure.
    """
    if os.environ.get("FARM_TEST_COMPLETE"):
        pytest.fail(reason)
    pytest.skip(reason)


def require(program, package=None):
    """The program's path. Without it the test is skipped, naming the Debian package that has it."""
    return shutil.which(program) or unavailable(
        f"{program} is missing: install {package or program}"
    )


def eventually(condition, timeout_s=120):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value
