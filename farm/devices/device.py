"""What the host and a phone have in common."""

import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

from farm.devices.health import unsteady
from farm.records.devices import Command, Completed, DeviceInfo, Health, Steady
from farm.records.errors import FarmError, Unsteady
from farm.records.files import File

OnWait = Callable[[str], None]  # is told the reason for a wait

FRESH_S = 2.0  # for so long, the reading after one launch serves as the one before the next
_FIRST_POLL_S, _LONGEST_POLL_S = 0.25, 5.0


class Cancelled(FarmError):
    """`Device.cancel` ended the operation."""


def default_names() -> list[str]:
    """The phone that adb's own variable chooses, if it is set."""
    return [serial] if (serial := os.environ.get("ANDROID_SERIAL")) else []


def silently(reason: str) -> None:
    """The `OnWait` of a caller with nobody to tell."""


class Device(ABC):
    """One thread at a time may use a device; only `cancel` is for the others."""

    def __init__(self, info: DeviceInfo) -> None:
        self.info = info
        self.pushed_bytes = 0
        self.boot = ""  # changes when a phone, or its adbd, restarts
        self._cancelled = threading.Event()
        self._last_reading: tuple[float, Health] | None = None

    @abstractmethod
    def hold(self, steady: Steady, on_wait: OnWait = silently) -> AbstractContextManager[None]:
        """Have the device alone, free of leftover processes and in the mode that `steady` asks.

        Waits for another controller to finish; on a phone for `steady.wait_s`, then raises
        DeviceBusy. Needed around `stage`, `cpus` and `execute`.
        """

    @abstractmethod
    def stage(self, files: Iterable[File]) -> None:
        """Have sound copies of `files` ready on the device."""

    @abstractmethod
    def execute(self, command: Command) -> Completed:
        """Run `command` on sound copies of its files. Raises DeviceError or DeviceFull."""

    @abstractmethod
    def cpus(self, steady: Steady, threads: int) -> tuple[int, ...]:
        """The cores to pin to; none if it cannot pin. Raises UsageError for cores that it lacks."""

    @abstractmethod
    def recover(self, timeout_s: float) -> bool:
        """After a DeviceError, find the same device again. False if it has not come back."""

    @abstractmethod
    def reboot(self) -> None:
        """Ask for a restart if the device still listens; `recover` waits for it."""

    @abstractmethod
    def _read_health(self) -> Health: ...

    def health(self) -> Health:
        """A new reading."""
        return self._remember(self._read_health())

    def wait_until_steady(self, steady: Steady, on_wait: OnWait = silently) -> None:
        """Return once the device is cool and charged. Raises Unsteady after `steady.wait_s`."""
        deadline = time.monotonic() + steady.wait_s
        reading, poll_s = self._fresh_health(), _FIRST_POLL_S
        while reason := unsteady(reading, steady):
            left_s = deadline - time.monotonic()
            if left_s <= 0:
                waited = f", after waiting {steady.wait_s:g} s" if steady.wait_s else ""
                raise Unsteady(
                    f"{self.info.serial}: {reason}{waited}. "
                    "Let it cool and charge, or change the limits in the suite's [steady] table."
                )
            on_wait(reason)
            self.pause(min(poll_s, left_s))
            reading, poll_s = self.health(), min(2 * poll_s, _LONGEST_POLL_S)

    def cancel(self) -> None:
        """Make the current operation, and every later one, raise Cancelled promptly."""
        self._cancelled.set()

    def pause(self, duration_s: float = 0) -> None:
        """Sleep, but raise Cancelled as soon as the device is."""
        if self._cancelled.wait(duration_s):
            raise Cancelled(f"{self.info.serial}: interrupted.")

    def _remember(self, reading: Health) -> Health:
        self._last_reading = (time.monotonic(), reading)
        return reading

    def _fresh_health(self) -> Health:
        if self._last_reading and time.monotonic() - self._last_reading[0] < FRESH_S:
            return self._last_reading[1]
        return self.health()
