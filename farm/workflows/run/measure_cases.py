"""One device's share of a nightly run."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from farm.measuring import device_pool
from farm.measuring.held_device import HeldDevice
from farm.measuring.trial import Trial
from farm.records.results import TOO_LATE, Result
from farm.store import Store, results
from farm.workflows.run import follow_up

# A phone may run so many cases ahead of the desktop's verdicts, whose outputs wait in memory.
_MOST_UNJUDGED = 8


def measure(held: HeldDevice, store: Store, planned: Result) -> Trial:
    """Make a planned case's launches. The caller finishes the trial, which needs no device.

    Raises DeviceGone, with the case still planned, if the farm gave the device up.
    """
    case = results.case(store, planned.id)
    assert case, "only imported results have no case, and they are never planned"
    trial = Trial(held, store, planned, case)
    trial.start()
    while len(trial.timed) < held.suite.measure.launches and trial.time():
        pass
    if held.gone:
        raise held.gone
    return trial


@dataclass(frozen=True)
class CaseMeasurer:
    """Measures on the devices' threads, while `reference_workers` judge the outputs."""

    store: Store
    run_id: int
    reference_workers: Executor
    deadline: datetime | None

    def work(self, held: HeldDevice) -> None:
        queue = results.unmeasured(self.store, self.run_id, held.info.id)
        held.progress.planned(held.info, len(queue))
        unjudged: deque[Future[None]] = deque()

        def take(planned: Result) -> None:
            trial = measure(held, self.store, planned)
            unjudged.append(
                self.reference_workers.submit(lambda: held.progress.done(held.info, trial.finish()))
            )

        try:
            for planned in queue:
                if self._too_late():
                    break
                self._in_turn(held, partial(take, planned))
                while unjudged and (unjudged[0].done() or len(unjudged) > _MOST_UNJUDGED):
                    unjudged.popleft().result()
        finally:
            for verdict in unjudged:
                verdict.result()
        if self._too_late():
            device_pool.leave_out(self.store, self.run_id, held.info.id, TOO_LATE)
        else:
            self._in_turn(held, partial(follow_up.on_device, self.store, self.run_id, held))

    def _too_late(self) -> bool:
        return self.deadline is not None and datetime.now(UTC) >= self.deadline

    def _in_turn(self, held: HeldDevice, job: Callable[[], None]) -> None:
        """The host takes turns with the desktop's work, which would disturb its timings."""
        if held.info.is_host:
            self.reference_workers.submit(job).result()
        else:
            job()
