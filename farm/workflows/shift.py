"""One device's share of a nightly run."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from farm.records.results import TOO_LATE, Result
from farm.store import Store, results
from farm.workflows import crew, follow_up
from farm.workflows.bench import Bench
from farm.workflows.trial import Trial

# A phone may run so many cases ahead of the desktop's verdicts, whose outputs wait in memory.
_MOST_UNJUDGED = 8


def measure(bench: Bench, store: Store, planned: Result) -> Trial:
    """Make a planned case's launches. The caller finishes the trial, which needs no device.

    Raises DeviceGone, with the case still planned, if the bench gave its device up.
    """
    case = results.case(store, planned.id)
    assert case, "only imported results have no case, and they are never planned"
    trial = Trial(bench, store, planned, case)
    trial.start()
    while len(trial.timed) < bench.suite.measure.launches and trial.time():
        pass
    if bench.gone:
        raise bench.gone
    return trial


@dataclass(frozen=True)
class Shift:
    """Measures on the devices' threads, while `desk` computes references and verdicts."""

    store: Store
    run_id: int
    desk: Executor
    deadline: datetime | None

    def work(self, bench: Bench) -> None:
        queue = results.unmeasured(self.store, self.run_id, bench.info.id)
        bench.progress.planned(bench.info, len(queue))
        unjudged: deque[Future[None]] = deque()

        def take(planned: Result) -> None:
            trial = measure(bench, self.store, planned)
            unjudged.append(
                self.desk.submit(lambda: bench.progress.done(bench.info, trial.finish()))
            )

        try:
            for planned in queue:
                if self._too_late():
                    break
                self._in_turn(bench, partial(take, planned))
                while unjudged and (unjudged[0].done() or len(unjudged) > _MOST_UNJUDGED):
                    unjudged.popleft().result()
        finally:
            for verdict in unjudged:
                verdict.result()
        if self._too_late():
            crew.leave_out(self.store, self.run_id, bench.info.id, TOO_LATE)
        else:
            self._in_turn(bench, partial(follow_up.on_device, self.store, self.run_id, bench))

    def _too_late(self) -> bool:
        return self.deadline is not None and datetime.now(UTC) >= self.deadline

    def _in_turn(self, bench: Bench, job: Callable[[], None]) -> None:
        """The host takes turns with the desktop's work, which would disturb its timings."""
        if bench.info.is_host:
            self.desk.submit(job).result()
        else:
            job()
