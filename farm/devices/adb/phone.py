"""An Android phone, or a Linux board, behind an adb server."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from posixpath import dirname

from farm.devices import cores
from farm.devices.adb import tools
from farm.devices.adb.identity import Identity
from farm.devices.adb.launcher import OutOfRoom
from farm.devices.adb.pinning import Choices, read_processor
from farm.devices.adb.sensors import Sensors, clock_script, raw_replies
from farm.devices.adb.server import Silent, Transport, patience_s
from farm.devices.adb.session import Session, lock
from farm.devices.adb.shell import Shell
from farm.devices.adb.staging import Damaged, free_and_total_bytes
from farm.devices.device import Device, OnWait, silently
from farm.records.devices import Command, Completed, Health, Steady
from farm.records.errors import DeviceError, DeviceFroze, DeviceFull, DeviceLost, UsageError
from farm.records.files import File

_REPAIRS = 2  # of damaged files or a full disk, for one command
_FIRST_POLL_S, _LONGEST_POLL_S = 0.2, 2.0
_STRANGER_S = 3.0  # for a transport under a new name to say whether it leads to this phone


class Phone(Device):
    def __init__(self, identity: Identity, serials: Iterable[str] = ()) -> None:
        super().__init__(identity.info)
        self._identity, self.boot = identity, identity.boot
        self._locked_before = False
        self._serials = {identity.transport.serial, *serials}  # under which it may come back
        self._holding: tuple[Steady, OnWait] | None = None
        self._shell: Shell | None = None
        self._session: Session | None = None
        self._chosen_cores: Choices = {}

    @contextmanager
    def hold(self, steady: Steady, on_wait: OnWait = silently) -> Iterator[None]:
        self._holding, self._last_reading = (steady, on_wait), None
        self._chosen_cores = {}
        try:
            with self._connected():
                pass
            yield
        finally:
            with suppress(DeviceError):
                if self._session:
                    self._session.finish()
            self._disconnect()
            self._holding, self._locked_before = None, False

    def stage(self, files: Iterable[File]) -> None:
        with self._connected() as session:
            session.staging.stage(files)

    def cpus(self, steady: Steady, threads: int) -> tuple[int, ...]:
        with self._connected() as session:
            return session.pinning.choose(steady, threads)

    def execute(self, command: Command) -> Completed:
        for _ in range(_REPAIRS):
            with suppress(Damaged, OutOfRoom):
                return self._launch(command)
        try:
            return self._launch(command)
        except OutOfRoom as error:
            raise DeviceFull(f"{error} Free some space on it and retry.") from error

    def _launch(self, command: Command) -> Completed:
        """Try a command once. A failure ends the session, so the next try checks all its files."""
        files = [*command.files.values(), *command.copies.values()]
        with self._connected() as session:
            session.staging.stage(files)
            try:
                before, launcher = self._fresh_health(), session.launcher
                if command.monitored:
                    completed = launcher.run_monitored(command, before, session.steady, self.pause)
                else:
                    completed = launcher.run(command, before)
            except OutOfRoom:
                session.staging.evict_all(keep=[file.sha256 for file in files])
                raise
            except DeviceError as error:
                if session.launcher.running and session.server.lives():
                    if isinstance(error, Silent):
                        raise DeviceFroze(f"{self.info.serial} froze during a launch.") from error
                    raise DeviceLost(
                        f"{self.info.serial} vanished or rebooted during a launch."
                    ) from error
                raise
        if command.monitored:
            self._cool_down_to(before)
        else:
            self._remember(completed.after)
        return replace(completed, notes=session.notes)

    def _read_health(self) -> Health:
        if not self._holding:
            with self._open() as shell:
                processor, impatient = read_processor(shell), Steady(wait_s=0)
                return Sensors(shell, processor, self.info.build, impatient, False).read()
        with self._connected() as session:
            return session.sensors.read()

    def raw_replies(self) -> dict[str, str]:
        """What the phone says of itself, unparsed. Only the properties that we use are listed."""
        with self._open() as shell:
            listed = "\n".join(f"[{k}]: [{v}]" for k, v in self._identity.properties.items())
            limits = clock_script(read_processor(shell), "scaling_max_freq")
            (clocks,) = shell.ask(f"show {' '.join(cores.FILES)}; {limits}; cat /proc/cpuinfo")
            return {"getprop": listed, "clocks": clocks} | raw_replies(shell)

    def holder(self) -> str:
        """Who is measuring on the phone, or ""."""
        with self._open() as shell:
            return shell.ask("holder")[0]

    def storage(self) -> tuple[str, int | None]:
        """The folder that holds our own, and how many bytes are free there."""
        with self._open() as shell:
            tools.install(shell, self.info)
            space = free_and_total_bytes(shell)
            return dirname(shell.home), space[0] if space else None

    def cancel(self) -> None:
        super().cancel()
        if shell := self._shell:
            shell.cut()

    def reboot(self) -> None:
        self._disconnect()
        transport = self._identity.transport
        with suppress(DeviceError, OSError):
            if transport not in transport.server.transports():  # its id may be another's by now
                return
            try:
                with transport.open("reboot:") as service:
                    service.recv(1)
            except DeviceError:  # some builds of adbd have no such service
                with self._open() as shell:
                    shell.ask("restart && sleep 10")

    def recover(self, timeout_s: float) -> bool:
        self._disconnect()
        deadline, poll_s = time.monotonic() + timeout_s, _FIRST_POLL_S
        while True:
            with suppress(DeviceError):
                self._relocate().close()
                if self._holding:
                    with self._connected():
                        pass
                return True
            if time.monotonic() >= deadline:
                return False
            self.pause(min(poll_s, deadline - time.monotonic()))
            poll_s = min(1.5 * poll_s, _LONGEST_POLL_S)

    @contextmanager
    def _connected(self) -> Iterator[Session]:
        """The session, begun again if the last one broke."""
        assert self._holding, "this needs `hold`"
        self.pause()
        try:
            if not self._session:
                steady, on_wait = self._holding
                shell = self._shell = self._open()
                tools.install(shell, self.info)
                # A shell of our own that was cut off may still be tidying up.
                wait_s = max(steady.wait_s, patience_s() if self._locked_before else 0)
                lock(shell, wait_s, on_wait, self.pause)
                self._locked_before = True
                self._session = Session(
                    shell, self.info, steady, self._count_push, self._chosen_cores
                )
            yield self._session
        except BaseException as error:
            # Only these leave the shell with no reply outstanding.
            if not (self._session and isinstance(error, DeviceFull | UsageError)):
                self._disconnect()
            self.pause()
            raise

    def _count_push(self, size: int) -> None:
        self.pushed_bytes += size
        self.pause()

    def _disconnect(self) -> None:
        if self._session:
            self._session.server.close()
        if self._shell:
            self._shell.close()
        self._shell = self._session = self._last_reading = None

    def _open(self) -> Shell:
        """A shell on this very phone. A new adb server gives old transport ids to other phones."""
        transport = self._identity.transport
        if transport in transport.server.transports() and (shell := self._recognise(transport)):
            return shell
        return self._relocate()

    def _relocate(self) -> Shell:
        """Find the phone again, under its known serials and then under all the others."""
        server = self._identity.transport.server
        states = {transport.serial: transport.state for transport in server.transports()}
        for serial in self._serials:
            if states.get(serial) != "device":
                server.reconnect(serial, listed=serial in states)
        ready = [t for t in server.transports() if t.state == "device"]
        for transport in sorted(ready, key=lambda transport: transport.by_network):
            with suppress(DeviceError):
                if transport.serial in self._serials and (shell := self._recognise(transport)):
                    return shell
        others = [transport for transport in ready if transport.serial not in self._serials]
        with ThreadPoolExecutor(8) as pool:
            ids = list(pool.map(_id_behind, others))
        for transport, its_id in zip(others, ids, strict=True):
            if its_id == self.info.id and (shell := self._recognise(transport)):
                return shell
        raise DeviceError(f"{self.info.serial} is gone or does not answer. Check its cable.")

    def _recognise(self, transport: Transport) -> Shell | None:
        """A shell on `transport`, if this phone is there and has finished booting."""
        shell, known = Shell(transport), self._identity
        try:
            found = Identity.read(shell)
            if not found.id and found.hardware == known.hardware:  # our folder was wiped
                found = found.claim(shell, known.id)
        except BaseException:
            shell.close()
            raise
        if found.id != known.id or (known.booted and not found.booted):
            shell.close()
            return None
        self._identity, self.info, self.boot = found, found.info, found.boot
        self._serials.add(transport.serial)
        return shell


def _id_behind(transport: Transport) -> str:
    try:
        return _ask_id(transport)
    except DeviceError:
        return ""


@lru_cache(maxsize=1024)
def _ask_id(transport: Transport) -> str:
    """The id of the phone there. It is cached, so that a search disturbs no measurement twice."""
    with Shell(transport, min(_STRANGER_S, patience_s())) as shell:
        return shell.ask("first_line $FARM/id")[0]
