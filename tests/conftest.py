import gc
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest_plugins = ["tests.lab.fixtures"]


def pytest_collection_finish():
    """What has been imported lives to the end, so the garbage collector need not scan it again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """No test touches the developer's cache, database or phones, or a CI job's summary.

    Each worker has a cache of its own, since it would otherwise wait for the others' host lock.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FARM_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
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


@pytest.fixture
def background(tmp_path):
    """Starts the real command in `tmp_path`. Its `finish()` waits for it and gives a Finished."""
    started = []

    def start(*arguments, env=None, prefix=()):
        command = [*prefix, sys.executable, "-m", "farm", *map(str, arguments)]
        logs = [tmp_path / f"background-{len(started)}.{name}" for name in ("out", "err")]
        with logs[0].open("w") as out, logs[1].open("w") as err:
            environment = {**os.environ, **(env or {})}
            process = subprocess.Popen(
                command, cwd=tmp_path, env=environment, stdout=out, stderr=err
            )

        def finish(timeout_s=240):
            code = process.wait(timeout_s)
            texts = [log.read_text() for log in logs]
            return Finished(subprocess.CompletedProcess(command, code, *texts))

        process.finish, process.log = finish, logs[1]
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()
        print(process.args[-8:], process.log.read_text())


@pytest.fixture(scope="session")
def postgresql():
    from tests.postgresql import Server

    with Server() as server:
        yield server


def _with_tables(location):
    from farm.store import Store

    Store.open(location).close()
    return location


@pytest.fixture(scope="session")
def _migrated_sqlite(tmp_path_factory):
    return _with_tables(str(tmp_path_factory.mktemp("migrated") / "farm.db"))


@pytest.fixture(scope="session")
def _migrated_postgresql(postgresql):
    return _with_tables(postgresql.new_database())


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind. A test with a `store` gets a copy that has the tables."""
    wants_tables = "store" in request.fixturenames
    migrated = request.getfixturevalue(f"_migrated_{request.param}") if wants_tables else None
    if request.param == "postgresql":
        return request.getfixturevalue("postgresql").new_database(migrated)
    if migrated:
        shutil.copyfile(migrated, tmp_path / "farm.db")
    return f"sqlite:///{tmp_path}/farm.db"


@pytest.fixture
def store(database_url):
    from farm.store import Store

    with Store.open(database_url) as opened:
        yield opened


@pytest.fixture
def planted(tmp_path, monkeypatch):
    """Runs commands in `tmp_path`, with a runner whose timings the test plants."""
    from tests.workflows.planted import Planted

    monkeypatch.chdir(tmp_path)
    return Planted(tmp_path)
