"""One device's share of a nightly run."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from farm.measuring import budget_launches
from farm.measuring.held_device import HeldDevice
from farm.measuring.trial import Trial
from farm.policy.assessing import Baseline, assess
from farm.policy.budgets import EarlierBudgets
from farm.policy.rules import Rules
from farm.records.results import NotRun, Result
from farm.store import Store, latest, results, runs
from farm.workflows import case_rules
from farm.workflows.run import follow_up

# A phone may run so many cases ahead of the desktop's verdicts, whose outputs wait in memory.
_MOST_UNJUDGED = 8


def measure(held: HeldDevice, store: Store, planned: Result) -> Trial:
    """Make a planned case's launches. The caller passes the trial to `finish`.

    Raises DeviceGone, with the case still planned, if the farm gave the device up.
    """
    case = results.case(store, planned.id)
    assert case, "only imported results have no case, and they are never planned"
    trial = Trial(held, store, planned, case)
    trial.start()
    while len(trial.timed) < trial.launches_wanted and trial.time():
        pass
    budget_launches.add(trial, _rules(trial))
    trial.score()
    if held.gone:
        raise held.gone
    return trial


def finish(trial: Trial) -> Result:
    """Judge a measured case's outputs, hold it to its budgets, and store it. Needs no device.

    The comparison with history comes later, when all of the device's cases are measured.
    """
    result, rules, earlier = trial.conclude(), _rules(trial), EarlierBudgets()
    if rules.budgets and runs.get(trial.store, result.run).kind == "nightly":
        earlier = EarlierBudgets(*latest.budgets_before(trial.store, result.id))
    result = replace(result, assessment=assess(result, rules, Baseline(budgets=earlier)))
    results.save(trial.store, result)
    trial.held.progress.done(trial.held.info, result)
    return result


def _rules(trial: Trial) -> Rules:
    return case_rules.on_device(trial.store, trial.held.suite, trial.held.info)(trial.case.key)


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
        unjudged: deque[Future[Result]] = deque()
        confirming_s = 0.0

        def take(planned: Result) -> None:
            unjudged.append(
                self.reference_workers.submit(finish, measure(held, self.store, planned))
            )

        def confirm(result_id: int) -> None:
            follow_up.confirm_case(self.store, self.run_id, held, result_id, confirming_s)

        try:
            for planned in queue:
                if self._too_late():
                    break
                self._in_turn(held, partial(take, planned))
                # What an earlier night had no time to confirm must not wait for the end again.
                if self.deadline and latest.was_unconfirmed(self.store, planned.id):
                    unjudged[-1].result()
                    start = time.monotonic()
                    self._in_turn(held, partial(confirm, planned.id))
                    confirming_s += time.monotonic() - start
                while unjudged and (unjudged[0].done() or len(unjudged) > _MOST_UNJUDGED):
                    unjudged.popleft().result()
        finally:
            for verdict in unjudged:
                verdict.result()
        if self._too_late():
            results.leave_out(self.store, self.run_id, held.info.id, NotRun("deadline"))
        else:
            rest = partial(follow_up.on_device, self.store, self.run_id, held, confirming_s)
            self._in_turn(held, rest)

    def _too_late(self) -> bool:
        return self.deadline is not None and datetime.now(UTC) >= self.deadline

    def _in_turn(self, held: HeldDevice, job: Callable[[], None]) -> None:
        """The host takes turns with the desktop's work, which would disturb its timings."""
        if held.info.is_host:
            self.reference_workers.submit(job).result()
        else:
            job()
