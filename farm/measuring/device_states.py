"""The device's state during a launch: whether the launch counts, and which others it is like."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from farm.devices import cores, health
from farm.measuring.energy import with_energy
from farm.records.cases import Case, CaseKey
from farm.records.devices import Command, Completed, DeviceInfo, Steady
from farm.records.launches import Launch, Measurement
from farm.runners.runtimes import old_android

# When so many of a case's launches in a row change the device's state, repeating them is no use.
_CHANGES_IN_A_ROW = 3
_STOPPED_AT_ONCE = (
    "The launch was stopped before it had a result, because the device was severely hot or its "
    "battery low. Let it cool and charge."
)


class StateJudge:
    """Adds the state of one device to each of its launches, and leaves out the disturbed ones."""

    def __init__(self, steady: Steady, device: DeviceInfo) -> None:
        self._steady, self._device = steady, device
        # The two sides of a pair have one key, so they are held to the same rule.
        self._changes: Counter[CaseKey] = Counter()

    def judge(self, launch: Launch, case: Case, command: Command, completed: Completed) -> Launch:
        found, pinned = with_energy(launch.measurement, completed.trace), completed.pinned
        if completed.trace and completed.trace.stopped and found.status != "ok":
            # The model is not to blame for how it took our own signal.
            found = Measurement("not-run", _STOPPED_AT_ONCE, log=found.log)
        if pinned and found.cpus:
            pinned = set(found.cpus) == set(command.cpus)
        launch = replace(
            launch,
            measurement=replace(found, notes=found.notes + completed.notes),
            before=health.on_cores(completed.before, command.cpus),
            after=health.on_cores(completed.after, command.cpus),
            pinned=pinned,
            trace=completed.trace,
        )
        if not (launch.valid or command.monitored):
            return launch
        start = health.state_of(launch.before, self._steady, command.cpus)
        end = health.state_of(launch.after, self._steady, command.cpus)
        launch = replace(launch, state=start, state_changed=not start.like(end, self._steady))
        if (
            found.timeline
            and found.timeline.interrupted
            and not (launch.trace and launch.trace.stopped)
        ):
            return replace(launch, discarded="something sent it SIGTERM")
        # Throttling is the subject of a monitored launch, and no reason to leave it out.
        if not command.monitored and (reason := self._why_left_out(launch, case.key)):
            return replace(launch, discarded=reason)
        notes = (*launch.measurement.notes, *self._notes(launch, command.cpus))
        notes += old_android.warnings(case.runtime, self._device)
        return replace(launch, measurement=replace(found, notes=notes))

    def _why_left_out(self, launch: Launch, key: CaseKey) -> str:
        steady = self._steady
        unfit = health.not_ideal if steady.require_ideal else health.too_hot
        if reason := unfit(launch.before, steady) or unfit(launch.after, steady):
            return reason
        if launch.pinned is False:
            return "it did not stay on the cores that it was pinned to"
        if self._changes[key] < _CHANGES_IN_A_ROW:
            self._changes[key] = self._changes[key] + 1 if launch.state_changed else 0
        if 0 < self._changes[key] < _CHANGES_IN_A_ROW:
            return "the device's heat or clock limits changed meanwhile"
        return ""

    def _notes(self, launch: Launch, cpus: tuple[int, ...]) -> list[str]:
        notes, pin = [], self._steady.pin
        if reason := health.not_ideal(launch.before, self._steady):
            notes.append(
                f"The device did not reach its ideal state, and was measured in a stable one "
                f"({reason}). Only times from that state are compared with these."
            )
        if launch.state_changed and not launch.trace:
            notes.append("The device changes its clock limits or heats up while it runs this case.")
        if launch.pinned is False:
            notes.append("The launch did not stay on the cores that it was pinned to.")
        if not cpus and pin != "none" and not self._device.is_host:
            notes.append("The launches were not pinned: the device does not grant those cores.")
        elif cpus and isinstance(pin, tuple) and set(cpus) != set(pin):
            notes.append(f"Of the cores in `pin`, the device grants only {cores.spell(cpus)}.")
        return notes


def alike(first: Launch, second: Launch, steady: Steady) -> bool:
    """Whether two launches began in like states. One from an earlier release is like any."""
    return not (first.state and second.state) or first.state.like(second.state, steady)


class StateGroups:
    """Launches, grouped by the state in which they began."""

    def __init__(self, steady: Steady, launches: Iterable[Launch] = ()) -> None:
        self._steady = steady
        self._groups: list[list[Launch]] = []
        for launch in launches:
            self.add(launch)

    def add(self, launch: Launch) -> None:
        if group := next((g for g in self._groups if alike(g[0], launch, self._steady)), None):
            group.append(launch)
        else:
            self._groups.append([launch])

    @property
    def largest(self) -> list[Launch]:
        """The most launches of one state. Between equally many, the later state wins."""
        return [*max(reversed(self._groups), key=len)] if self._groups else []


def label(launch: Launch, steady: Steady) -> str:
    """A name for the state in which a launch began, which states that are alike have in common.

    It leaves out what the suite tolerates. It is empty for a launch from an earlier release.
    """
    if (state := launch.state) is None:
        return ""
    words = [f"cores {cores.spell(state.cpus)}" if state.cpus else "not pinned"]
    if state.thermal_status > steady.max_thermal_status:
        words.append(f"thermal status {state.thermal_status}")
    lowest_share = 1 - steady.max_clock_drop_percent / 100
    limits_khz = [
        one.usual_khz if one.limit_khz >= lowest_share * one.usual_khz else one.limit_khz
        for one in launch.before.clusters
    ]
    if limits_khz and lowest_share > 0:
        words.append(f"clocks up to {' and '.join(f'{khz / 1000:.0f}' for khz in limits_khz)} MHz")
    return "; ".join(words)
