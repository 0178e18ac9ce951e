"""A locked device that makes launches, and retries after faults of the cable, adb or the device."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from itertools import takewhile
from typing import Self, TypeVar
from weakref import WeakKeyDictionary

from farm.devices import Device
from farm.measuring.device_states import StateJudge
from farm.measuring.progress import Progress
from farm.records.cases import Case
from farm.records.devices import Command, DeviceInfo
from farm.records.errors import (
    DeviceBusy,
    DeviceError,
    DeviceFroze,
    DeviceFull,
    DeviceLost,
    FarmError,
    Unsteady,
)
from farm.records.launches import TIMED_KINDS, Launch, LaunchKind, Measurement
from farm.records.models import Workload
from farm.records.results import NotRun, NotRunKind
from farm.records.suites import Suite
from farm.runners import adapter, ignored

T = TypeVar("T")
_Commands = dict[LaunchKind, tuple[Case, Command | Measurement]]

_TOOK_IT_DOWN = Measurement("crashed", "The device froze or rebooted twice while it ran this case.")
_CUT_OFF = Measurement("not-run")
_LOST = "the device was lost meanwhile"
# A person, or a phone that shuts down, ends a process so. The model is blamed only the second time.
_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGHUP", "SIGINT")


class DeviceGone(FarmError):
    """The farm stopped using a device. It is `failing` if it answers but does not work."""

    def __init__(self, message: str, failing: bool) -> None:
        super().__init__(message)
        self.failing = failing


def not_run_for(error: FarmError) -> NotRun:
    """The reason to give a case that this error kept from running."""
    kinds: dict[type, NotRunKind] = {
        Unsteady: "unsteady",
        DeviceFull: "full",
        DeviceBusy: "busy",
        DeviceGone: "lost",
    }
    return NotRun(kinds.get(type(error), "fault"), str(error))


class HeldDevice:
    """A context manager that locks the device, and restores its settings afterwards."""

    def __init__(self, device: Device, suite: Suite, progress: Progress | None = None) -> None:
        self.device = device
        self.suite = suite
        self.progress = progress or Progress()
        self.gone: DeviceGone | None = None
        self._hold = ExitStack()
        self._commands: WeakKeyDictionary[Workload, _Commands] = WeakKeyDictionary()
        self._states = StateJudge(suite.steady, device.info)
        self.waited_in_vain = False  # whether the last wait for a steady device ran out

    @property
    def info(self) -> DeviceInfo:
        return self.device.info

    def __enter__(self) -> Self:
        steady = self.suite.steady
        self._persist(lambda: self._hold.enter_context(self.device.hold(steady, self._waiting)))
        return self

    def __exit__(self, *exception: object) -> None:
        self._hold.close()

    def launch(
        self,
        case: Case,
        workload: Workload,
        kind: LaunchKind,
        earlier: Sequence[Launch] = (),
        keep: Callable[[Launch], None] = lambda launch: None,
    ) -> Launch:
        """One process of the case's runner. A timed one waits for a steady device first.

        What the model does wrong is in the launch. What the farm does wrong is tried again, and
        in the end raises a FarmError: DeviceGone, DeviceFull or Unsteady. A try that was cut off
        goes to `keep`; passed back among the case's `earlier` launches, it counts against it.
        """
        command = self._command(case, workload, kind)
        if isinstance(command, Measurement):
            return Launch(kind, datetime.now(UTC), 0.0, command)
        alike = (launch for launch in reversed(earlier) if launch.kind == kind)
        lost_in = {launch.lost_in for launch in takewhile(lambda launch: launch.lost_in, alike)}

        def attempt() -> Launch:
            ready = self._ready(command, case, kind)
            launch, start = Launch(kind, datetime.now(UTC), 0.0, _TOOK_IT_DOWN), time.monotonic()
            # A device that is still in the same boot did not go down: only its cable did.
            if len(lost_in - {self.device.boot}) >= 2:
                return launch
            try:
                completed = self.device.execute(ready)
            except DeviceLost as error:
                froze = isinstance(error, DeviceFroze)
                boot = f"frozen at {launch.started_at}" if froze else self.device.boot
                lost_in.add(boot)
                keep(replace(launch, measurement=_CUT_OFF, discarded=_LOST, lost_in=boot))
                raise
            launch = replace(launch, duration_s=time.monotonic() - start)
            found = adapter(case.runner.kind).read(case, workload, kind, completed)
            found = replace(found, notes=found.notes + ignored.notes(case, self.suite, found))
            return self._states.judge(replace(launch, measurement=found), case, ready, completed)

        launch = self._persist(attempt)
        if launch.measurement.signal in _FROM_OUTSIDE and launch.measurement.status == "crashed":
            keep(replace(launch, discarded=f"something sent it {launch.measurement.signal}"))
            return self._persist(attempt)
        return launch

    def _command(self, case: Case, workload: Workload, kind: LaunchKind) -> Command | Measurement:
        """The launch's command. It is made once for a case, since that hashes the inputs."""
        made = self._commands.setdefault(workload, {})
        if kind not in made or made[kind][0] is not case:
            program = adapter(case.runner.kind)
            made[kind] = case, program.command(case, workload, kind, self.suite.measure, self.info)
        return made[kind][1]

    def _ready(self, command: Command, case: Case, kind: LaunchKind) -> Command:
        self.device.stage([*command.files.values(), *command.copies.values()])
        cpus = self.device.cpus(self.suite.steady, case.delegate.threads)
        if kind in TIMED_KINDS:
            self._wait_until_steady(cpus)
        return replace(command, cpus=cpus)

    def _wait_until_steady(self, cpus: tuple[int, ...]) -> None:
        # A phone that never cools costs one wait, not one for each of its cases.
        patient = not self.waited_in_vain
        try:
            self.device.wait_until_steady(self.suite.steady, self._waiting, cpus, patient)
        except Unsteady:
            self.waited_in_vain = True
            raise
        self.waited_in_vain = False

    def _waiting(self, reason: str) -> None:
        self.progress.doing(self.info, f"waiting: {reason}")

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
