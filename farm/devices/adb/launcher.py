"""One launch on a phone: one round trip starts it and brings back everything that it left."""

import re
import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from farm.devices.adb import tools
from farm.devices.adb.pinning import Pinning
from farm.devices.adb.sampler import Sampler
from farm.devices.adb.sensors import Sensors
from farm.devices.adb.server import patience_s
from farm.devices.adb.shell import Shell
from farm.devices.adb.staging import Damaged, Staging, parse_stamps
from farm.devices.monitor import GRACE_S, PERIOD_S, Monitor
from farm.devices.processes import LOG_LIMIT_BYTES, exec_line
from farm.records.devices import Command, Completed, DeviceInfo, Health, Steady
from farm.records.errors import DeviceError
from farm.records.files import Content

_PULSE_S = 5.0  # how often a phone that is running a long launch is asked whether it lives
_KILLED = 137
_FOLDERS = 2  # one for each side of a check
_STALL_S, _MOST_STALLED_S = 1.0, 60.0
_CRASH_TAGS = re.compile(r"\b(DEBUG|libc|tflite|litert|lowmemorykiller|lmkd)\s*[:(]", re.IGNORECASE)
_LOGCAT_LINES = 80


class OutOfRoom(DeviceError):
    """The disk was full, so what the launch wrote may be cut short."""


@dataclass(frozen=True)
class _Ended:
    exit_code: int
    pid: str
    timed_out: bool
    duration_s: float


class Launcher:
    """Reuses its folders of links, so a command costs only the links by which it is new."""

    def __init__(
        self, shell: Shell, info: DeviceInfo, staging: Staging, sensors: Sensors, pinning: Pinning
    ) -> None:
        self._shell, self._info = shell, info
        self._staging, self._sensors, self._pinning = staging, sensors, pinning
        self._slots: dict[int, Command] = {}  # the least recently used first
        self.running = False  # left true if the connection breaks under a process

    def run_monitored(
        self, command: Command, before: Health, steady: Steady, pause: Callable[[float], None]
    ) -> Completed:
        """Do as `run` does while a second shell reads the phone. `pause` sleeps."""
        with Shell(self._shell.transport) as side:
            processor, sources = self._sensors.processor, self._sensors.scripts
            sampler = Sampler(side, self._info, processor, sources, command.cpus)
            monitor = Monitor(steady, sampler.read, sampler.stop_launch)
            first = monitor.record()
            # The idle draw is of use only on a phone that can give an energy figure.
            idle_s = steady.idle_s if first.charging is False and first.current is not None else 0

            def read_idle() -> None:
                deadline = time.monotonic() + idle_s
                while time.monotonic() < deadline:
                    pause(PERIOD_S)
                    monitor.record()

            read_idle()
            sampler.guard()
            started_ns = sampler.now_ns()
            completed = self.run(command, before, monitor)
            ended_ns = sampler.now_ns()
            sampler.end_guard()
            read_idle()
            return replace(completed, trace=monitor.trace(started_ns, ended_ns, sampler.slept()))

    def run(self, command: Command, before: Health, monitor: Monitor | None = None) -> Completed:
        """Launch a staged command. Raises Damaged or OutOfRoom if the launch cannot count."""
        slot = self._slot_for(command)
        self._shell.send(
            f"{self._pinning.script(command.cpus)} launch $FARM/work/{slot} run_{slot}",
            f"report_{slot}",
            then=f"tidy $FARM/work/{slot}",
        )
        self.running = True
        ended = self._wait(command, slot, monitor)
        sections = self._shell.receive()
        self.running = False

        if _text(sections[-1]).strip() != "complete":
            raise OutOfRoom(f"{self._shell.transport.name}: the disk filled up during a launch.")
        stamps, listed, *contents, log, status, _ = sections
        names = _text(listed).split("/")[:-1]
        self._check_files(command, _text(stamps), failed=ended.exit_code != 0)
        crashed = ended.exit_code > 128 and not ended.timed_out
        return Completed(
            ended.exit_code,
            ended.timed_out,
            _text(log[-LOG_LIMIT_BYTES:]),
            dict(zip(names, contents, strict=False)),
            before,
            self._sensors.interpret([_text(part).strip() for part in contents[len(names) :]]),
            self._pinning.held(command.cpus, _text(status)),
            self._logcat(ended, command.logcat_tag, crashed),
        )

    def _slot_for(self, command: Command) -> int:
        slot = next((slot for slot, known in self._slots.items() if known == command), None)
        if slot is None:
            slot = len(self._slots) if len(self._slots) < _FOLDERS else next(iter(self._slots))
            self._shell.send(
                then=_preparation(self._shell.home, slot, command, self._slots.get(slot))
            )
        self._slots.pop(slot, None)
        self._slots[slot] = command
        return slot

    def _wait(self, command: Command, slot: int, monitor: Monitor | None) -> _Ended:
        started = time.monotonic()
        deadline, pulse_s = started + command.timeout_s, min(_PULSE_S, patience_s() / 3)
        pulse_s = PERIOD_S if monitor else pulse_s
        latest, aborted = deadline + _MOST_STALLED_S, False
        while not (reply := self._shell.poll(min(pulse_s, deadline - time.monotonic()))):
            asked = time.monotonic()
            if monitor:
                monitor.watch()
            else:
                with Shell(self._shell.transport) as side:
                    side.ask("beat")
            # Time in which the phone itself did not answer is not the process's.
            if (stalled_s := time.monotonic() - asked) > _STALL_S:
                deadline = min(deadline + stalled_s + pulse_s, latest)
            if monitor and monitor.stopped:
                deadline = latest = min(latest, time.monotonic() + GRACE_S)
            if aborted := time.monotonic() >= deadline:
                with Shell(self._shell.transport) as side:
                    tools.use(side, self._info)
                    side.ask(f"end_launches $FARM/work/{slot}/.log")
                reply = self._shell.receive()
                break
        code, pid = _text(reply[0]).split()[-2:]
        return _Ended(int(code), pid, aborted and int(code) == _KILLED, time.monotonic() - started)

    def _check_files(self, command: Command, listing: str, failed: bool) -> None:
        """A failure is blamed on the model only after the files have been hashed again."""
        damaged = []
        if listing != "same":
            stamps, trusted = parse_stamps(listing), self._staging.stamps
            files = command.files.items()
            damaged = [f for name, f in files if stamps.get(name, "") != trusted[f.sha256]]
        if failed or command.copies:
            suspects = [*command.copies.values(), *(command.files.values() if failed else ())]
            damaged += self._staging.unsound(suspects)
        if damaged:
            raise Damaged(
                f"{self._shell.transport.name}: the staged {damaged[0].name} keeps changing. "
                "Check the phone's storage, and that the runner does not write to it."
            )

    def _logcat(self, ended: _Ended, tag: str, crashed: bool) -> str:
        if not (tag or crashed):
            return ""
        since = f"$(($(date +%s) - {round(ended.duration_s) + 2})).0"
        only = "" if crashed else f" -s {tag}"
        (text,) = self._shell.ask(f'briefly "logcat -d -v threadtime -T {since}{only}"', work_s=5)
        lines = text.splitlines()
        own = re.compile(rf"\s{ended.pid}[\s)]")
        tagged = [line for line in lines if tag and re.search(rf" {tag}\s*: ", line)]
        if tagged and ended.exit_code and not any(map(own.search, tagged)):
            # The command was a script, which ends at the first of its programs that fails.
            own = re.compile(rf"\s{re.escape(tagged[-1].split()[2])}\s")
        logged = [line for line in tagged if own.search(line)]
        about_crash = [
            line
            for line in lines
            if crashed and line not in logged and (own.search(line) or _CRASH_TAGS.search(line))
        ]
        return "\n".join([*logged, *about_crash[-_LOGCAT_LINES:]])


def _preparation(home: str, slot: int, command: Command, previous: Command | None) -> str:
    """A script that readies a folder, and defines the functions that run and report there."""
    folder, linked = f"{home}/work/{slot}", previous.files if previous else {}
    if previous:
        stale = [name for name, file in linked.items() if command.files.get(name) != file]
        paths = " ".join(f"{folder}/{shlex.quote(name)}" for name in stale)
        lines = [f"true >{folder}/.stamped", f"rm -f {paths}" if stale else ""]
    else:
        lines = [f"mkdir -p {folder}; mark >{folder}/.mark; ln -s {home}/kept {folder}/kept"]
    lines += [
        f"ln -s {home}/files/{file.sha256} {folder}/{shlex.quote(name)}"
        for name, file in command.files.items()
        if linked.get(name) != file
    ]
    copies = "".join(
        f"cp {home}/files/{file.sha256} ./{shlex.quote(name)} || exit; "
        for name, file in command.copies.items()
    )
    patterns = " ".join(
        f"{folder}/{'*'.join(map(shlex.quote, pattern.split('*')))}" for pattern in command.collect
    )
    lines += [
        f"run_{slot}() {{ {copies}{exec_line(command, folder)}; }}",
        f"report_{slot}() {{ report {folder} {LOG_LIMIT_BYTES} {patterns}; }}",
    ]
    return "\n".join(lines)


def _text(data: Content) -> str:
    return str(data, errors="replace")
