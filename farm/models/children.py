"""Runs a function in a child process, where a crash or a hang costs only that call.

Starting Python and importing an interpreter takes far longer than most inferences, so a warm
process imports the module once and forks for each call. Run as a script, this file is that process.
"""

import atexit
import json
import math
import os
import pickle
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

_IMPORT_TIMEOUT_S = 300
_LOG_LINES = 3


class ChildFailed(Exception):
    """The function raised, crashed or ran out of time. The text says which."""


class _Warm:
    def __init__(self, module: str) -> None:
        # One thread, since a fork keeps no others. Its own session spares it the terminal's Ctrl-C.
        environment = {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | environment,
            start_new_session=True,
        )

    def ask(self, function: str, folder: Path, timeout_s: float) -> int:
        """The fork's exit code, which is negative for a signal."""
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):
            request = json.dumps([function, str(folder), timeout_s])
            os.write(self.process.stdin.fileno(), f"{request}\n".encode())
            poll = select.poll()
            poll.register(self.process.stdout, select.POLLIN)
            in_time = poll.poll(1000 * (timeout_s + _IMPORT_TIMEOUT_S))
            if in_time and (answer := self.process.stdout.readline()):
                return int(answer)
        raise ChildFailed("its process could not start, or was killed")

    def close(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()


_idle: dict[str, list[_Warm]] = defaultdict(list)
_lock = threading.Lock()
os.register_at_fork(after_in_child=_idle.clear)  # two processes must not share one's pipes


def call(module: str, function: str, argument: Any, timeout_s: float) -> Any:
    """`module.function(argument)`, run in an empty working folder. Safe from many threads."""
    with tempfile.TemporaryDirectory(prefix="farm-child-") as name:
        folder = Path(name)
        with (folder / "argument").open("wb") as stream:
            pickle.dump(argument, stream, pickle.HIGHEST_PROTOCOL)
        warm = _take(module)
        try:
            code = warm.ask(function, folder, timeout_s)
        except BaseException:
            warm.close()
            raise
        with _lock:
            _idle[module].append(warm)
        if code:
            raise ChildFailed(_failure(code, folder, timeout_s))
        with (folder / "result").open("rb") as stream:
            return pickle.load(stream)


def _take(module: str) -> _Warm:
    with _lock:
        while _idle[module]:
            if (warm := _idle[module].pop()).process.poll() is None:
                return warm
    return _Warm(module)


@atexit.register
def _close_idle() -> None:
    with _lock:
        for warm in (warm for processes in _idle.values() for warm in processes):
            warm.close()
        _idle.clear()


def _failure(code: int, folder: Path, timeout_s: float) -> str:
    if code == -signal.SIGALRM:
        return f"it did not finish in {timeout_s:g} s"
    if (folder / "error").exists():
        return (folder / "error").read_text()
    lines = (folder / "log").read_text(errors="replace").splitlines()
    said = " ".join([line for line in lines if not line.startswith("INFO")][-_LOG_LINES:])
    ending = f"crashed with {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
    return f"it {ending}: {said}" if said else f"it {ending}"


def _serve(module: str) -> None:
    """Answers requests until standard input closes, as it does when the parent dies."""
    answers = os.dup(1)
    os.dup2(2, 1)  # whatever the module prints is not an answer
    with suppress(Exception):  # each fork tries again, and reports why it cannot
        import_module(module)
    for line in sys.stdin:
        function, folder, timeout_s = json.loads(line)
        ended, held_by_fork = os.pipe()
        if (pid := os.fork()) == 0:
            os.close(answers)
            _work(module, function, Path(folder), timeout_s)
        os.close(held_by_fork)
        if ended not in select.select([ended, sys.stdin], [], [])[0]:
            shutil.rmtree(folder, ignore_errors=True)
            os.killpg(0, signal.SIGKILL)
        os.close(ended)
        os.write(answers, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _work(module: str, function: str, folder: Path, timeout_s: float) -> NoReturn:
    code = 1
    try:
        # Unhandled, the signal ends the process even while native code holds Python's lock.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(math.ceil(timeout_s))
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
        code = 0
    except Exception as error:
        (folder / "error").write_text(" ".join(str(error).split()) or type(error).__name__)
    finally:
        os._exit(code)


if __name__ == "__main__":
    _serve(sys.argv[1])
