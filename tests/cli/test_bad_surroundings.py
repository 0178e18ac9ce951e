"""Closed pipes, unwritable files, lost signals, damaged databases and names that are not text."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from farm.records.errors import UsageError
from farm.records.results import NotRun
from farm.records.runs import Run
from farm.store import Store, database, migrations, results, runs
from tests.reports import scenes
from tests.support import eventually, require
from tests.workflows.planted import invoke, model


def test_a_closed_pipe_changes_no_verdict_and_names_control_no_terminal(planted, farm):
    name = model("a\x1b[2J\x07\x9b.tflite")
    command = [
        sys.executable,
        "-m",
        "farm",
        "run",
        name,
        "--device=host",
        "--runner",
        planted.runner,
    ]
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run([*command, "--launches=1"], stdout=writer, stderr=writer).returncode == 0
    os.close(writer)
    shown = farm("changes").stdout + farm("changes", "--model", "x\x1b").stderr
    assert shown.count("a␛[2J␇�") >= 2 and not set(shown) & set("\x1b\x07\x9b")


@pytest.mark.parametrize(("fault", "code"), [("crash", 1), ("none", 3)])
def test_a_file_that_cannot_be_written_is_named_and_hides_nothing(
    planted, monkeypatch, fault, code
):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "missing/summary.md")
    done = planted(
        "run", model("m.tflite", fault=fault), "--junit", "/dev/full", "--markdown", "c.md"
    )
    assert done.code == done.json["exit_code"] == code
    assert "/dev/full could not" in done.stderr and "missing/summary.md could not" in done.stderr
    assert done.json["report"] and "| Verdict |" in Path("c.md").read_text()


@pytest.mark.parametrize("more", [["missing.tflite"], ["junk.tflite"], ["a.tflite", "--nonsense"]])
def test_a_refused_check_leaves_no_earlier_verdict(planted, more):
    Path("junk.tflite").write_text("junk")
    for name in ("c.md", "j.xml"):
        Path(name).write_text("passed")
    assert (
        planted("check", model("a.tflite"), *more, "--markdown=c.md", "--junit", "j.xml").code == 2
    )
    assert "no verdict" in Path("c.md").read_text() and 'errors="1"' in Path("j.xml").read_text()


@pytest.mark.parametrize(
    "deafness",
    [
        # The signal goes to another thread, while the main one sleeps on a lock.
        "t = threading.Thread(target=time.sleep, args=(9,), daemon=True); t.start()\n"
        "threading.Timer(0.1, signal.pthread_kill, (t.ident, signal.SIGTERM)).start()",
        # The exception is raised in a finaliser, where Python drops it.
        "class Dropped:\n def __del__(self): signal.raise_signal(signal.SIGINT)\nDropped()",
    ],
)
def test_an_interrupt_that_python_would_lose_still_stops_the_program(deafness):
    program = (
        "import signal, sys, threading, time\nfrom farm.cli import interrupts\n"
        f"interrupts.install()\n{deafness}\n"
        "try: threading.Event().wait()\n"
        "except KeyboardInterrupt: time.sleep(0.7); sys.exit(7)"
    )
    assert subprocess.run([sys.executable, "-c", program], timeout=30).returncode == 7


@pytest.mark.slow
def test_a_worker_stops_while_postgresql_is_down(background, postgresql):
    worker = background("worker", "--device", "host", "--db", postgresql.new_database())
    eventually(lambda: "Serving host" in worker.log.read_text())
    postgresql.stop()
    try:
        eventually(lambda: "Trying again" in worker.log.read_text())
        worker.send_signal(signal.SIGTERM)
        assert worker.wait(40) == 0
    finally:
        postgresql.start()


def test_any_zeroed_page_gives_a_clear_error(planted):
    planted("run", model("m.tflite"), "--launches", 1)
    whole, errors = Path(".farm/farm.db").read_bytes(), set()
    for start in range(0, len(whole), 4096):
        Path("damaged.db").write_bytes(whole[:start] + bytes(4096) + whole[start + 4096 :])
        done = invoke("export", "--samples", "--db", "damaged.db")
        errors.add((done.code, "is damaged" in done.stderr))
    assert (3, True) in errors and errors <= {(0, False), (2, False), (3, True)}


@pytest.mark.parametrize(
    "more", [["--commit", "caf\udce9"], ["--label", "a=\udce9"], ["--result", 10**30]]
)
def test_an_argument_that_cannot_be_stored_is_refused(planted, more):
    Store.open().close()
    paths = [] if "--result" in more else [model("m.tflite"), "--device", "host"]
    assert invoke("run", *paths, *more).code == 2


def test_a_nul_is_refused_in_a_name_and_stored_in_a_reason(store):
    with pytest.raises(UsageError, match="NUL"):
        scenes.record(store, [scenes.result("a\0b")])
    (lost,) = scenes.record(store, [scenes.result(latency_ms=None)], commit="\0")
    results.give_up(store, lost.id, NotRun("fault", "It said \0\udce9."))
    assert results.get(store, lost.id).not_run.detail == "It said \\x00\\xe9."


@pytest.mark.parametrize("schema", ["0003", "head"])
def test_a_read_only_database_is_read_and_left_alone(tmp_path, monkeypatch, schema):
    path = tmp_path / "a b?#" / "farm.db"
    path.parent.mkdir()
    with Store(str(path)) as store:
        with store.writing() as connection:
            migrations.migrate(connection, schema)
        runs.start(store, Run("nightly", "kept", scenes.FIRST_NIGHT))
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    monkeypatch.setattr(database, "_is_writable", lambda path: False)
    with Store.open(str(path)) as store:
        assert runs.get(store, 1).suite == "kept"
        with pytest.raises(UsageError, match="read-only"):
            runs.finish(store, 1)
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before


@pytest.mark.slow
def test_export_reads_a_read_only_mount(planted, farm, tmp_path):
    require("bwrap", "bubblewrap")
    planted("run", model("m.tflite"), "--launches", 1)
    mounted = (
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--ro-bind",
        tmp_path,
        tmp_path,
        "--chdir",
        tmp_path,
    )
    assert [row["model"] for row in farm("export", "--json", prefix=mounted).json["results"]] == [
        "m"
    ]
