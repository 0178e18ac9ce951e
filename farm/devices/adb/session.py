"""A locked phone, for as long as one connection to it lasts."""

import os
import shlex
import time
from collections.abc import Callable

from farm.devices.adb.launcher import Launcher
from farm.devices.adb.pinning import Choices, Pinning, read_processor
from farm.devices.adb.sensors import Sensors
from farm.devices.adb.server import IdleConnection
from farm.devices.adb.shell import Shell
from farm.devices.adb.staging import Staging
from farm.devices.device import OnWait
from farm.devices.host import machine
from farm.records.devices import DeviceInfo, Steady
from farm.records.errors import DeviceBusy, DeviceError, DeviceFull

_LOCK_POLL_S = 0.25
_SILENT_HOLDER_S = 480  # within the default wait, so that one run is enough to free the phone


def lock(shell: Shell, wait_s: float, on_wait: OnWait, pause: Callable[[float], None]) -> None:
    """Take the phone's lock, which lasts as long as `shell`. Raises DeviceBusy after `wait_s`."""
    name, deadline, told = shell.transport.name, time.monotonic() + wait_s, ""
    holder = shlex.quote(f"process {os.getpid()} on {machine.name()}")
    while (reply := shell.ask(f"lock {holder} {_SILENT_HOLDER_S}")[0]) != "locked":
        if not reply.startswith("busy"):
            kind = DeviceFull if "No space" in reply else DeviceError
            raise kind(f"{name}: cannot lock {shell.home}: {reply}. Check the phone's storage.")
        reason = f"in use by another farm ({reply[5:] or 'unknown'})"
        if time.monotonic() >= deadline:
            raise DeviceBusy(f"{name} is {reason}. Wait for it to finish, or use another phone.")
        if reason != told:
            on_wait(told := reason)
        pause(_LOCK_POLL_S)


class Session:
    """Prepares a phone whose lock `shell` has. However the shell ends, the phone undoes this."""

    def __init__(
        self,
        shell: Shell,
        info: DeviceInfo,
        steady: Steady,
        on_push: Callable[[int], None],
        chosen: Choices,
    ) -> None:
        self._shell, self.steady = shell, steady
        shell.ask(f"ID={info.id}; clean_up", work_s=10)
        fixed_mode = steady.fixed_performance and not shell.ask("fix_performance", work_s=10)[0]
        self.notes: tuple[str, ...] = ()
        if steady.fixed_performance and not fixed_mode:
            self.notes = ("The device has no fixed performance mode (Android 11 and later).",)
        processor = read_processor(shell)
        self.staging = Staging(shell, on_push)
        self.sensors = Sensors(shell, processor, info.build, steady, fixed_mode)
        self.pinning = Pinning(shell, processor, chosen)
        self.launcher = Launcher(shell, info, self.staging, self.sensors, self.pinning)
        self.server = IdleConnection(shell.transport.server)

    def finish(self) -> None:
        """Wait for the phone to be as we found it, and free."""
        self.sensors.save()
        self._shell.ask("release", work_s=10)
