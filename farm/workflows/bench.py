"""A device that is ours for now: it makes launches, and rides out the farm's own faults."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from typing import Self, TypeVar

from farm.devices import Device
from farm.devices.health import throttled
from farm.records.cases import Case
from farm.records.devices import Command, Completed, DeviceInfo
from farm.records.errors import DeviceError, DeviceLost, FarmError, Unsteady
from farm.records.launches import Launch, LaunchKind, Measurement
from farm.records.models import Workload
from farm.records.suites import Suite
from farm.runners import adapter
from farm.workflows.progress import Progress

T = TypeVar("T")


class DeviceGone(FarmError):
    """The bench gave its device up. `failing`: it can be reached, but does not work."""

    def __init__(self, message: str, failing: bool) -> None:
        super().__init__(message)
        self.failing = failing


class Bench:
    """A context manager that locks the device, and restores its settings afterwards."""

    def __init__(self, device: Device, suite: Suite, progress: Progress | None = None) -> None:
        self.device = device
        self.suite = suite
        self.progress = progress or Progress()
        self.gone: DeviceGone | None = None
        self._held = ExitStack()
        self._waited_in_vain = False

    @property
    def info(self) -> DeviceInfo:
        return self.device.info

    def __enter__(self) -> Self:
        steady = self.suite.steady
        self._persist(lambda: self._held.enter_context(self.device.hold(steady, self._waiting)))
        return self

    def __exit__(self, *exception: object) -> None:
        self._held.close()

    def launch(self, case: Case, workload: Workload, kind: LaunchKind) -> Launch:
        """One process of the case's runner. A timed one waits for a steady device first.

        What the model does wrong is in the launch. What the farm does wrong is tried again, and
        in the end raises a FarmError: DeviceGone, DeviceFull or Unsteady.
        """
        program = adapter(case.runner.kind)
        command = program.command(case, workload, kind, self.suite.measure, self.info)
        if isinstance(command, Measurement):
            return Launch(kind, datetime.now(UTC), 0.0, command)
        takedowns = 0

        def attempt() -> Launch:
            nonlocal takedowns
            ready = self._ready(command, case, kind)
            started_at, start = datetime.now(UTC), time.monotonic()
            try:
                completed = self.device.execute(ready)
            except DeviceLost:
                takedowns += 1
                if takedowns < 2:
                    raise
                return Launch(kind, started_at, time.monotonic() - start, _TOOK_IT_DOWN)
            duration_s = time.monotonic() - start
            measurement = program.read(case, workload, kind, completed)
            return self._vetted(Launch(kind, started_at, duration_s, measurement), ready, completed)

        return self._persist(attempt)

    def _ready(self, command: Command, case: Case, kind: LaunchKind) -> Command:
        self.device.stage([*command.files.values(), *command.copies.values()])
        if kind == "timed":
            self._wait_until_steady()
        return replace(command, cpus=self.device.cpus(self.suite.steady, case.delegate.threads))

    def _wait_until_steady(self) -> None:
        # A phone that never cools costs one wait, not one for each of its cases.
        steady = replace(self.suite.steady, wait_s=0) if self._waited_in_vain else self.suite.steady
        try:
            self.device.wait_until_steady(steady, self._waiting)
        except Unsteady:
            self._waited_in_vain = True
            raise
        self._waited_in_vain = False

    def _waiting(self, reason: str) -> None:
        self.progress.doing(self.info, f"waiting: {reason}")

    def _vetted(self, launch: Launch, command: Command, completed: Completed) -> Launch:
        """Adds the device's side of the story, which can disqualify a timed launch."""
        found = launch.measurement
        if completed.pinned and found.cpus:
            completed = replace(completed, pinned=set(found.cpus) == set(command.cpus))
        return replace(
            launch,
            measurement=replace(found, notes=found.notes + completed.notes),
            before=completed.before,
            after=completed.after,
            pinned=completed.pinned,
            discarded=throttled(completed, self.suite.steady) if launch.valid else "",
        )

    def _persist(self, operation: Callable[[], T]) -> T:
        """Retry with back-off, then once more after a reboot, then give the device up."""
        faults = self.suite.faults
        for failures in range(1, faults.retries + 3):
            if self.gone:
                raise self.gone
            try:
                return operation()
            except DeviceError as error:
                reason = str(error)
            self.progress.note(f"{reason} Trying again.")
            if failures <= faults.retries:
                self.device.pause(faults.backoff_s * 2 ** (failures - 1))
            elif failures == faults.retries + 1:
                self._reboot()
            self._recover()
        self.gone = DeviceGone(f"{reason} It kept failing, even after a reboot.", failing=True)
        raise self.gone

    def _reboot(self) -> None:
        self.progress.note(f"{self.info.serial} keeps failing: rebooting it.")
        try:
            self.device.reboot()
        except DeviceError as error:
            self.progress.note(str(error))

    def _recover(self) -> None:
        self.progress.doing(self.info, "waiting for it to come back")
        if not self.device.recover(self.suite.faults.reconnect_s):
            self.gone = DeviceGone(
                f"{self.info.serial} stopped answering and was not back within "
                f"{self.suite.faults.reconnect_s:g} s. Check its cable and battery.",
                failing=False,
            )
            raise self.gone


_TOOK_IT_DOWN = Measurement("crashed", "The device went down twice while it ran this case.")
