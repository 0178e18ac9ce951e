"""Live progress on standard error: a bar for each device, or in a log a line for each result."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from rich import progress as bars
from rich.table import Column

from farm.cli import startup
from farm.cli.consoles import PlainConsole
from farm.cli.transfers import meter
from farm.measuring.progress import Progress
from farm.records import transfers
from farm.records.devices import DeviceInfo
from farm.records.results import Result
from farm.reports import units, verdicts

_LOGGED_EVERY_S = 30


class _Terminal(Progress):
    def __init__(self, display: bars.Progress) -> None:
        self.display = display
        self.tasks: dict[str, bars.TaskID] = {}
        self.waits: dict[str, bool] = {}
        self.scorings: dict[str, tuple[bars.TaskID, float]] = {}  # with when each was last logged

    def planned(self, device: DeviceInfo, cases: int) -> None:
        self.display.update(self._task(device), total=cases, completed=0)

    def doing(self, device: DeviceInfo, text: str) -> None:
        self.display.update(self._task(device), doing=text)
        waiting = text.startswith("waiting")
        if waiting and not self.waits.get(device.id) and self.display.disable:
            self.note(f"{device.serial}: {text}")
        self.waits[device.id] = waiting

    def scoring(self, device: DeviceInfo, subject: str, done: int, total: int) -> None:
        now_s = time.monotonic()
        if device.id not in self.scorings:
            self.scorings[device.id] = self.display.add_task("  samples", doing=""), now_s
        task, logged_s = self.scorings.pop(device.id)
        if done >= total:
            self.display.remove_task(task)
            return
        self.display.update(task, total=total, completed=done, doing=f"scoring {subject}")
        if self.display.disable and now_s - logged_s >= _LOGGED_EVERY_S:
            self.note(f"{device.serial}: scoring {subject}: {done:,} of {total:,} samples")
            logged_s = now_s
        self.scorings[device.id] = task, logged_s

    def done(self, device: DeviceInfo, result: Result) -> None:
        self.display.advance(self._task(device))
        if self.display.disable or result.fails:
            latency = f", {units.duration(result.latency_ms)}" if result.latency_ms else ""
            case = f"{result.key.title} on {result.key.delegate}"
            self.note(f"{device.serial}: {case}: {verdicts.word(result)}{latency}")

    def note(self, text: str) -> None:
        self.display.console.print(text, soft_wrap=True)

    def _task(self, device: DeviceInfo) -> bars.TaskID:
        if device.id not in self.tasks:
            self.tasks[device.id] = self.display.add_task(device.serial, total=None, doing="")
        return self.tasks[device.id]


@contextmanager
def live(bars_wanted: bool = True) -> Iterator[Progress]:
    startup.end_of_imports()
    console = PlainConsole(stderr=True)
    display = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(20),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.fields[doing]}", markup=False, table_column=Column(no_wrap=True)),
        console=console,
        transient=True,
        disable=not (bars_wanted and console.is_terminal),
        redirect_stdout=False,
        # Drawing takes CPU time that the host's timings would feel.
        refresh_per_second=2,
    )
    if display.disable:
        yield _Terminal(display)
    else:
        before = transfers.show_with(partial(meter, display=display))
        try:
            with display:
                yield _Terminal(display)
        finally:
            transfers.show_with(before)
