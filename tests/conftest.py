import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """No test touches the developer's cache, database or phones, or a CI job's summary."""
    base = tmp_path_factory.getbasetemp()
    shared_by_workers = base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FARM_CACHE", str(shared_by_workers / "cache"))
        for name in ("FARM_DB", "ANDROID_SERIAL", "GITHUB_STEP_SUMMARY"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def test_data():
    """The folder of public models, captures and series, which are not ours to ship."""
    folder = os.environ.get("FARM_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("FARM_TEST_DATA does not name the folder of public test data")
    return Path(folder).resolve()


class Finished:
    """A finished `farm` command."""

    def __init__(self, process):
        self.code, self.stdout, self.stderr = process.returncode, process.stdout, process.stderr
        assert "Traceback" not in self.stderr, self.stderr

    @property
    def json(self):
        return json.loads(self.stdout)

    def __repr__(self):
        return f"exit {self.code}\n{self.stdout}\n{self.stderr}"


@pytest.fixture
def farm(tmp_path):
    """Runs the real command in `tmp_path`. `prefix` is a command to run it under."""

    def run(*arguments, env=None, prefix=()):
        return Finished(
            subprocess.run(
                [*prefix, sys.executable, "-m", "farm", *map(str, arguments)],
                cwd=tmp_path,
                env={**os.environ, "COLUMNS": "200", **(env or {})},
                capture_output=True,
                text=True,
            )
        )

    return run


@pytest.fixture(scope="session")
def postgresql():
    from tests.postgresql import Server

    with Server() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/farm.db"
    return request.getfixturevalue("postgresql").new_database()


@pytest.fixture
def store(database_url):
    from farm.store import Store

    with Store.open(database_url) as opened:
        yield opened
