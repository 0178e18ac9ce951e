"""What the host and a phone have in common."""

import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

from farm.devices.health import cooled, not_ideal, obstacle, on_cores, state_of
from farm.records.devices import Command, Completed, DeviceInfo, Health, Steady
from farm.records.errors import Unsteady
from farm.records.files import File

OnWait = Callable[[str], None]  # is told the reason for a wait

FRESH_S = 2.0  # for so long, the reading after one launch serves as the one before the next
_FIRST_POLL_S, _LONGEST_POLL_S = 0.25, 5.0


class Cancelled(Exception):
    """`Device.cancel` ended the operation.

    It is no FarmError, so that nothing stores it as the outcome of work that can be resumed.
    """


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
        self._unchanged: tuple[float, Health] | None = None  # since when, and what it was then
        self._stable: Health | None = None  # a state short of the ideal that has proved to last
        self._before_heating: Health | None = None  # until it has cooled after a long launch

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

    def wait_until_steady(
        self,
        steady: Steady,
        on_wait: OnWait = silently,
        cpus: tuple[int, ...] = (),
        patient: bool = True,
    ) -> None:
        """Return once the device is charged, and `cpus` are in their ideal state or a stable one.

        Raises Unsteady after `steady.wait_s`, or at once unless `patient`.
        """
        wait_s = steady.wait_s if patient else 0
        deadline, reading, poll_s = time.monotonic() + wait_s, self._fresh_health(), _FIRST_POLL_S
        if patient:
            self._unchanged = None
        while reason := self._why_unsteady(reading, steady, cpus):
            left_s = deadline - time.monotonic()
            if left_s <= 0 and self._before_heating:
                self._before_heating = None  # it need not be as cool as it was, only steady
                continue
            if left_s <= 0:
                waited = f", after waiting {wait_s:g} s" if wait_s else ""
                raise Unsteady(
                    f"{self.info.serial}: {reason}{waited}. "
                    "Let it cool and charge, or change the limits in the suite's [steady] table."
                )
            on_wait(reason)
            self.pause(min(poll_s, left_s))
            reading, poll_s = self.health(), min(2 * poll_s, _LONGEST_POLL_S)

    def _why_unsteady(self, reading: Health, steady: Steady, cpus: tuple[int, ...]) -> str:
        """Why a timed launch should not start yet, or "". It tracks how long a state lasts."""
        now_s, state = time.monotonic(), state_of(reading, steady, cpus)
        used = on_cores(reading, cpus)

        def like(other: Health) -> bool:
            return state.like(state_of(other, steady, cpus), steady)

        since_s, first = self._unchanged or (now_s, reading)
        if not like(first) or cooled(first, reading):
            since_s, first = now_s, reading
        self._unchanged = (since_s, first)
        if reason := obstacle(used, steady):
            return reason
        # At most half of the wait, so that a short `wait_s` leaves time to find a stable state.
        settled = now_s - since_s >= min(steady.settle_s, steady.wait_s / 2)
        earlier = None if settled else self._before_heating
        if earlier and (cooled(reading, earlier) or not (state.ideal or like(earlier))):
            return "cooling after a long launch"
        self._before_heating = None
        if state.ideal:
            if self._stable and not state_of(self._stable, steady, cpus).ideal:
                self._stable = None  # the device can do better after all
            return ""
        if settled:
            self._stable = reading
        if self._stable and like(self._stable):
            return ""
        return f"{not_ideal(used, steady)}, and not yet stable"

    def _cool_down_to(self, reading: Health) -> None:
        """Make the next wait last until the device is as cool as this, or cools no further."""
        self._before_heating, self._last_reading = reading, None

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
