"""Runs a function in a child process, where a crash or a hang costs only that call.

Importing an interpreter takes far longer than most inferences. So each module has a server
process, which imports it once and forks for every call. Run as a script, this file is that server.
The standard library's fork server cannot do this, because it is one process for all modules, and
two interpreters cannot share a process.
"""

import multiprocessing
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from farm.records.files import cache_dir

_IMPORT_TIMEOUT_S = 300
_LOG_LINES = 3

_servers: dict[str, tuple[socket.socket, subprocess.Popen[bytes]]] = {}
_lock = threading.Lock()


class ChildFailed(Exception):
    """The function raised, crashed or ran out of time. The text says which."""

    def __init__(self, reason: str, timed_out: bool = False) -> None:
        super().__init__(reason)
        self.timed_out = timed_out


def call(module: str, function: str, argument: Any, timeout_s: float) -> Any:
    """`module.function(argument)`, run in an empty working folder. Safe from many threads."""
    ours, theirs = multiprocessing.Pipe()
    with tempfile.TemporaryDirectory(prefix="farm-child-") as name, ours:
        folder = Path(name)
        with (folder / "argument").open("wb") as stream:
            pickle.dump(argument, stream, pickle.HIGHEST_PROTOCOL)
        try:
            with theirs:
                ours.send((function, folder, cache_dir(""), timeout_s))
                socket.send_fds(_server(module), [b"."], [theirs.fileno()])
            code = ours.recv() if ours.poll(timeout_s + _IMPORT_TIMEOUT_S) else None
        except (EOFError, ConnectionError):
            raise ChildFailed("its process could not start, or was killed") from None
        if code is None:
            raise ChildFailed(f"it did not finish in {timeout_s:g} s", timed_out=True)
        if code:
            raise ChildFailed(_failure(code, folder))
        with (folder / "result").open("rb") as stream:
            return pickle.load(stream)


def _server(module: str) -> socket.socket:
    with _lock:
        if module not in _servers or _servers[module][1].poll() is not None:
            ours, theirs = socket.socketpair()
            # A fork keeps only one thread. A session of its own is spared the terminal's Ctrl-C.
            environment = {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, module],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env=os.environ | environment,
                    start_new_session=True,
                )
            _servers[module] = ours, process
        return _servers[module][0]


def _failure(code: int, folder: Path) -> str:
    if (folder / "error").exists():
        return (folder / "error").read_text()
    lines = (folder / "log").read_text(errors="replace").splitlines()
    said = " ".join([line for line in lines if not line.startswith("INFO")][-_LOG_LINES:])
    ending = f"crashed with {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
    return f"it {ending}: {said}" if said else f"it {ending}"


def _serve(module: str) -> None:
    """Takes callers' connections from standard input until it closes, as when the parent dies."""
    with suppress(Exception):  # each fork tries again, and reports why it cannot
        import_module(module)
    requests, forks = socket.socket(fileno=0), multiprocessing.get_context("fork")
    while descriptors := socket.recv_fds(requests, 1, 1)[1]:
        with Connection(descriptors[0]) as caller:
            forks.Process(target=_supervise, args=(module, caller)).start()


def _supervise(module: str, caller: Connection) -> None:
    """Tells the caller the exit code of one call, or None if it ran out of time."""
    function, folder, cache, timeout_s = caller.recv()
    os.environ["FARM_CACHE"] = str(cache)
    forks = multiprocessing.get_context("fork")
    worker = forks.Process(target=_work, args=(module, function, folder))
    worker.start()
    ready = wait([worker.sentinel, caller], timeout_s)
    if worker.sentinel not in ready:
        worker.kill()
    worker.join()
    if caller in ready:  # it has gone, and could not clean up
        shutil.rmtree(folder, ignore_errors=True)
    else:
        caller.send(worker.exitcode if ready else None)


def _work(module: str, function: str, folder: Path) -> None:
    try:
        log = os.open(folder / "log", os.O_WRONLY | os.O_CREAT)
        os.dup2(log, 1)
        os.dup2(log, 2)
        (folder / "work").mkdir()
        os.chdir(folder / "work")
        with (folder / "argument").open("rb") as stream:
            argument = pickle.load(stream)
        result = getattr(import_module(module), function)(argument)
        with (folder / "result").open("wb") as stream:
            pickle.dump(result, stream, pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        (folder / "error").write_text(" ".join(str(error).split()) or type(error).__name__)
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    _serve(sys.argv[1])
