"""One device's share of a nightly run."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from farm.devices import Cancelled, Device
from farm.records.cases import Case
from farm.records.devices import Service
from farm.records.errors import FarmError, StoreError
from farm.records.results import Result
from farm.records.suites import Suite
from farm.store import Store, devices, results
from farm.workflows.bench import Bench, DeviceGone
from farm.workflows.progress import Progress
from farm.workflows.trial import Trial

# A phone may run so many cases ahead of the desktop's verdicts, whose outputs wait in memory.
_MOST_UNJUDGED = 8


def measure(bench: Bench, store: Store, planned: Result) -> Trial:
    """Make a planned case's launches. The caller finishes the trial, which needs no device."""
    trial = Trial(bench, store, planned, _case(store, planned))
    trial.start()
    while len(trial.timed) < bench.suite.measure.launches and trial.time():
        pass
    return trial


def leave_out(store: Store, planned: Iterable[Result], reason: str) -> list[Result]:
    """Say why these cases were not run. They stay unmeasured, so `--resume` takes them up."""
    left = [replace(result, message=reason) for result in planned]
    results.save(store, *left)
    return left


def quarantine(store: Store, bench: Bench, gone: DeviceGone) -> None:
    """A device that is merely away can be used the moment it is back."""
    if gone.failing:
        until = datetime.now(UTC) + timedelta(seconds=bench.suite.faults.quarantine_s)
        devices.set_state(store, bench.info.id, "quarantined", str(gone), until)


def barred(store: Store, device_id: str) -> str:
    """Why the device must not be used now, or nothing. Ends a quarantine that has run out."""
    service = devices.services(store).get(device_id, Service())
    if service.state == "out":
        return f"The device was taken out of service: {service.reason or 'no reason given'}."
    if service.state == "quarantined":
        if service.until and service.until > datetime.now(UTC):
            return f"Quarantined until {service.until:%H:%M} UTC. {service.reason}"
        devices.set_state(store, device_id, "in")
    return ""


def _case(store: Store, planned: Result) -> Case:
    case = results.case(store, planned.id)
    assert case, "only imported results have no case, and they are never planned"
    return case


@dataclass
class Shift:
    """Measures `queue` on `device`, while `desk` computes references and verdicts."""

    store: Store
    suite: Suite
    device: Device
    queue: deque[Result]
    desk: Executor
    progress: Progress
    deadline: datetime | None
    follow_up: Callable[[Bench], None]  # with the device still held, once all is measured
    obstacle: str = ""  # why `work` left cases in the queue

    def work(self) -> bool:
        """Whether it is worth calling again later, because the device may be back by then."""
        self.obstacle = barred(self.store, self.device.info.id)
        if self.obstacle:
            return True
        bench = Bench(self.device, self.suite, self.progress)
        try:
            with bench:
                self._measure_all(bench)
                self._at_desk_if_host(lambda: self.follow_up(bench))
        except (StoreError, Cancelled):
            raise
        except FarmError as error:
            self.obstacle = str(error)
            self.progress.note(self.obstacle)
            if isinstance(error, DeviceGone):
                quarantine(self.store, bench, error)
            return bool(self.queue)
        devices.seen(self.store, [self.device.info])
        return False

    def give_up(self) -> None:
        for result in leave_out(self.store, self.queue, self.obstacle):
            self.progress.done(self.device.info, result)

    def _measure_all(self, bench: Bench) -> None:
        unjudged: deque[Future[None]] = deque()

        def measure_next() -> None:
            trial = measure(bench, self.store, self.queue[0])
            if isinstance(trial.fault, DeviceGone):
                raise trial.fault
            self.queue.popleft()
            unjudged.append(self.desk.submit(self._finish, trial))

        try:
            while self.queue:
                if self.deadline and datetime.now(UTC) >= self.deadline:
                    self.obstacle = "The deadline passed before its turn; next time it goes first."
                    return
                self._at_desk_if_host(measure_next)
                while unjudged and (unjudged[0].done() or len(unjudged) > _MOST_UNJUDGED):
                    unjudged.popleft().result()
        finally:
            for verdict in unjudged:
                verdict.result()

    def _finish(self, trial: Trial) -> None:
        self.progress.done(self.device.info, trial.finish())

    def _at_desk_if_host(self, job: Callable[[], None]) -> None:
        """The host takes turns with the desktop's work, which would disturb its timings."""
        if self.device.info.is_host:
            self.desk.submit(job).result()
        else:
            job()
