"""The machine that the controller runs on, as a device."""

import fcntl
import glob
import os
import platform
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from farm.devices import cores
from farm.devices.device import Device, OnWait, silently
from farm.devices.host import machine
from farm.devices.monitor import GRACE_S, PERIOD_S, Monitor
from farm.devices.processes import LOG, LOG_LIMIT_BYTES, changed, exec_line
from farm.records.devices import Command, Completed, Health, Steady
from farm.records.errors import DeviceFull, UsageError
from farm.records.files import File, cache_dir, digest_of
from farm.records.traces import TraceReading

_PID = ".pid"  # in the working folder
_LOCK_POLL_S = 0.1
_FULL_BELOW_BYTES = 1 << 16
_LIBRARY_PATH = "DYLD_LIBRARY_PATH" if platform.system() == "Darwin" else "LD_LIBRARY_PATH"


class Host(Device):
    """Files are used where they lie, so nothing is ever pushed."""

    def __init__(self) -> None:
        super().__init__(machine.describe())
        self._verified: dict[Path, tuple[object, ...]] = {}
        self._process: subprocess.Popen[bytes] | None = None
        self._notes: tuple[str, ...] = ()
        self._steady = Steady()

    @staticmethod
    def is_called(name: str) -> bool:
        return name.lower() in ("host", machine.describe().id)

    @property
    def _home(self) -> Path:
        return cache_dir(f"hosts/{self.info.id}")

    @contextmanager
    def hold(self, steady: Steady, on_wait: OnWait = silently) -> Iterator[None]:
        with (self._home / "lock").open("a") as lock:
            if not _try_lock(lock):
                on_wait("another farm is measuring on this host")
                while not _try_lock(lock):
                    self.pause(_LOCK_POLL_S)
            self._end_leftovers()
            self._steady, self._notes = steady, ()
            if steady.fixed_performance:
                self._notes = ("A host has no fixed performance mode.",)
            yield

    def _end_leftovers(self) -> None:
        """End the launches of a controller that died. Each holds a lock on the file with its id."""
        for folder in self._home.glob("work-*"):
            with suppress(OSError, ValueError), (folder / _PID).open() as record:
                if not _try_lock(record):
                    os.killpg(int(record.read()), signal.SIGKILL)
            shutil.rmtree(folder, ignore_errors=True)

    def stage(self, files: Iterable[File]) -> None:
        for file in files:
            try:
                status = file.path.stat()
            except FileNotFoundError:
                raise changed(file) from None
            stamp = (file.sha256, status.st_ino, status.st_size, status.st_ctime_ns)
            if self._verified.get(file.path) != stamp:
                if digest_of(file.path)[0] != file.sha256:
                    raise changed(file)
                self._verified[file.path] = stamp

    def execute(self, command: Command) -> Completed:
        self.pause()
        files = [*command.files.values(), *command.copies.values()]
        self.stage(files)
        with tempfile.TemporaryDirectory(
            dir=self._home, prefix="work-", ignore_cleanup_errors=True
        ) as name:
            folder = Path(name)
            self._prepare(folder, command)
            before = self._fresh_health()
            started_ns = time.monotonic_ns()
            with self._monitoring(command) as monitor:
                exit_code, timed_out, pinned = self._run(folder, command)
            trace = monitor.trace(started_ns, time.monotonic_ns()) if monitor else None
            if monitor:
                self._cool_down_to(before)
            self.pause()
            if shutil.disk_usage(folder).free < _FULL_BELOW_BYTES:
                raise DeviceFull(f"host: the disk of {self._home} is full. Free some space.")
            self.stage(files)
            wanted = {path for pattern in command.collect for path in _matching(folder, pattern)}
            return Completed(
                exit_code,
                timed_out,
                _tail(folder / LOG),
                {path.name: path.read_bytes() for path in sorted(wanted)},
                before,
                self.health(),
                pinned,
                notes=self._notes,
                trace=trace,
            )

    @contextmanager
    def _monitoring(self, command: Command) -> Iterator[Monitor | None]:
        """Read the host from another thread meanwhile, if the command asks for that."""
        if not command.monitored:
            yield None
            return
        cpus, ended = command.cpus or tuple(machine.core_speeds()), threading.Event()

        def read() -> TraceReading:
            return TraceReading(
                time.monotonic_ns(),
                temperature_c=machine.temperature_c(),
                clock_mhz=machine.clock_mhz(cpus, "scaling_cur_freq"),
                clock_limit_mhz=machine.clock_mhz(cpus, "scaling_max_freq"),
            )

        def stop() -> None:
            with suppress(ProcessLookupError):
                if process := self._process:
                    os.killpg(process.pid, signal.SIGTERM)
            if not ended.wait(GRACE_S):
                self._kill()

        def watch() -> None:
            while not ended.wait(PERIOD_S):
                monitor.watch()

        monitor = Monitor(self._steady, read, stop)
        monitor.record()
        thread = threading.Thread(target=watch)
        thread.start()
        try:
            yield monitor
        finally:
            ended.set()
            thread.join()

    def _prepare(self, folder: Path, command: Command) -> None:
        (folder / "kept").symlink_to(cache_dir(f"hosts/{self.info.id}/kept"))
        for name, file in command.files.items():
            if f"./{name}" == command.argv[0] and not os.access(file.path, os.X_OK):
                shutil.copyfile(file.path, folder / name)
                (folder / name).chmod(0o755)
            else:
                (folder / name).symlink_to(file.path)
        for name, file in command.copies.items():
            shutil.copyfile(file.path, folder / name)

    def _run(self, folder: Path, command: Command) -> tuple[int, bool, bool | None]:
        """The exit code, whether time ran out, and whether the pinning held."""
        # Through a shell, so that a script or a foreign binary fares as it does on a phone.
        script = f"ulimit -c 0; {exec_line(command, str(folder), _LIBRARY_PATH)}"
        with ExitStack() as stack:
            record = stack.enter_context((folder / _PID).open("w"))
            _try_lock(record)
            started = time.monotonic()
            with machine.pinned_to(command.cpus), (folder / LOG).open("wb") as log:
                process = self._process = subprocess.Popen(
                    ["/bin/sh", "-c", script],
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[record.fileno()],
                    start_new_session=True,
                )
            stack.callback(process.wait)
            stack.callback(self._kill)
            print(process.pid, file=record, flush=True)
            alarm = threading.Timer(min(command.timeout_s, threading.TIMEOUT_MAX), self._kill)
            stack.callback(alarm.cancel)
            alarm.start()
            self.pause()
            ended_on = machine.wait_for_exit(process)
            late = time.monotonic() - started >= command.timeout_s
        code = process.returncode
        pinned = ended_on <= set(command.cpus) if command.cpus and ended_on else None
        return 128 - code if code < 0 else code, late and code == -signal.SIGKILL, pinned

    def _kill(self) -> None:
        """End the current launch and whatever it started."""
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

    def cancel(self) -> None:
        super().cancel()
        self._kill()

    def cpus(self, steady: Steady, threads: int) -> tuple[int, ...]:
        speeds = machine.core_speeds()
        if steady.pin == "none" or not speeds:
            return ()
        if steady.pin == "fastest":
            return next(cores.fastest_first(speeds, threads))
        if not set(steady.pin) <= speeds.keys():
            raise UsageError(
                f"host: cannot pin to cores {cores.spell(steady.pin)}; it offers "
                f"{cores.spell(speeds)}. Change `pin` in the suite's [steady] table."
            )
        return steady.pin

    def recover(self, timeout_s: float) -> bool:
        return True

    def reboot(self) -> None:
        """The farm never restarts the machine that it runs on."""

    def _read_health(self) -> Health:
        return Health(temperature_c=machine.temperature_c())


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _matching(folder: Path, pattern: str) -> list[Path]:
    """`*` is the only special character."""
    found = folder.glob("*".join(map(glob.escape, re.split(r"\*+", pattern))))
    return [path for path in found if path.is_file() and path.name not in (LOG, _PID)]


def _tail(log: Path) -> str:
    with log.open("rb") as stream:
        stream.seek(max(0, log.stat().st_size - LOG_LIMIT_BYTES))
        return stream.read().decode(errors="replace")
