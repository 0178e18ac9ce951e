"""Measuring a suspected case again on its device, with the last good night's files beside it."""

import time
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import UTC, datetime

from farm.measuring.ab_test import compare
from farm.measuring.held_device import HeldDevice
from farm.measuring.trial import Trial
from farm.policy.history import causes
from farm.policy.history.suspicions import Suspicion, shows
from farm.records.cases import Case, CaseKey
from farm.records.errors import FarmError, StoreError
from farm.records.gate import Speed
from farm.records.incidents import Cause, ChangeKind, Confirmation, OperatorMove
from farm.records.results import Result
from farm.records.runs import Run
from farm.store import Store, files, results, runs, series

_MOVES_SHOWN = 5
_LEAST_MOVE = 0.01  # of the time of all operators


def cases_of(store: Store, suspicion: Suspicion) -> tuple[Case, Case]:
    """The last good one and tonight's; tonight's twice if there never was a good one."""
    tonight = suspicion.history.tonight
    old, new = (results.case(store, one.result_id) for one in (suspicion.good or tonight, tonight))
    assert old and new, "imported results raise no suspicion"
    return old, new


def changed(old: Case, new: Case) -> dict[Cause, str]:
    """The parts that differ, each with its name."""
    found: dict[Cause, str] = {}
    if old.model.path.sha256 != new.model.path.sha256:
        found["model"] = new.key.model
    if old.runtime_sha256 != new.runtime_sha256 and new.runtime:
        found["runtime"] = new.runtime.name
    elif _programs(old) != _programs(new):
        found["runtime"] = ", ".join(sorted(name for name, _ in _programs(new) - _programs(old)))
    # A new model often needs new inputs, and then the two cannot be tried apart.
    other_calls = "model" not in found and _calls(old) != _calls(new)
    if other_calls or _options(old) != _options(new):
        found["suite"] = "inputs" if other_calls else f"options of {new.key.delegate}"
    return found


def _programs(case: Case) -> set[tuple[str, str]]:
    """Besides the runtime's libraries. Another runner has its runtime built in."""
    used = (case.runner.path, case.delegate.plugin, *case.delegate.libraries)
    return {(file.name, file.sha256) for file in used if file}


def _calls(case: Case) -> object:
    return case.inputs, case.model.steps, case.model.checkpoints


def _options(case: Case) -> object:
    delegate = replace(case.delegate, plugin=None, libraries=(), models={})
    return delegate, case.runner.flags, case.runtime.api if case.runtime else None


def mixed(old: Case, new: Case, parts: Collection[Cause]) -> Case:
    """The old case with these parts of the new one."""
    model = new if "model" in parts else old
    program = new if "runtime" in parts else old
    settings = new if "suite" in parts else old
    calls = model if "model" in changed(old, new) else settings
    runtime = program.runtime
    if runtime and settings.runtime:
        runtime = replace(runtime, api=settings.runtime.api)
    plugin, libraries = program.delegate.plugin, program.delegate.libraries
    return replace(
        calls,
        key=new.key,
        delegate=replace(settings.delegate, plugin=plugin, libraries=libraries),
        runner=replace(settings.runner, path=program.runner.path),
        runtime=runtime,
    )


class Confirmer:
    """A context manager for one device's confirmations, which share a time budget.

    Their launches are stored in runs of the kind `confirm`, which feed no series.
    """

    def __init__(self, store: Store, run_id: int, held: HeldDevice, spent_s: float) -> None:
        self.store, self.held = store, held
        self.deadline = time.monotonic() + held.suite.history.confirm_budget_s - spent_s
        self._nightly = runs.get(store, run_id)
        self._run_ids: list[int] = []
        self._uses: Counter[CaseKey] = Counter()

    def __enter__(self) -> "Confirmer":
        return self

    def __exit__(self, *exception: object) -> None:
        for run_id in self._run_ids:
            runs.finish(self.store, run_id)

    @property
    def over(self) -> bool:
        return bool(self.held.gone) or time.monotonic() >= self.deadline

    def confirm(self, suspicion: Suspicion) -> Confirmation:
        old, new = cases_of(self.store, suspicion)
        rerun = _DeviceRerun(self, suspicion, old, new)
        try:
            files.restore(self.store, (old, new))
            return causes.confirm(suspicion, rerun)
        except StoreError:
            raise
        except FarmError as error:
            return causes.unmeasured(suspicion, rerun.changed, str(error))
        finally:
            rerun.finish()

    def trials(self, *cases: Case) -> list[Trial]:
        """Of a base and, if given, a head. A run has room for one pair of each key."""
        index = self._uses[cases[0].key]
        self._uses[cases[0].key] += 1
        if index == len(self._run_ids):
            note = f"Suspicions of run {self._nightly.id}, on {self.held.info.serial}."
            run = Run("confirm", self._nightly.suite, datetime.now(UTC), notes=(note,))
            self._run_ids.append(runs.start(self.store, run, suite=self.held.suite)[0].id)
        plan: runs.Plan = [(case, "head" if at else "base") for at, case in enumerate(cases)]
        planned = runs.plan(self.store, self._run_ids[index], plan)
        return [Trial(self.held, self.store, *pair) for pair in zip(planned, cases, strict=True)]


class _DeviceRerun:
    """`changes_causes.Rerun` on a real device."""

    def __init__(self, confirmer: Confirmer, suspicion: Suspicion, old: Case, new: Case) -> None:
        self.changed = changed(old, new)
        self._confirmer, self._suspicion, self._old, self._new = confirmer, suspicion, old, new
        self._base: Trial | None = None
        self._compared: list[Result] = []

    def compare(self, parts: Collection[Cause]) -> Speed:
        if self._confirmer.over:
            return Speed("inconclusive", message=causes.NO_TIME)
        trials = self._trials([], parts)
        self._base = trials[0]
        for trial in trials:
            trial.start(profile=len(parts) == len(self.changed))
        gate, deadline = self._confirmer.held.suite.gate, self._confirmer.deadline
        if self._suspicion.precaution:
            coarse = max(gate.threshold_percent, causes.PRECAUTION_PERCENT)
            gate = replace(gate, threshold_percent=coarse)
        speed = compare(trials[0], trials[1], gate, causes.COMPARISONS, deadline)
        # The gate's own words name options that `farm run` does not have.
        speed = replace(speed, message="")
        self._compared = [trials[0].conclude(), replace(trials[1].conclude(), speed=speed)]
        results.save(self._confirmer.store, *self._compared)
        for side, result in zip(("last good", "new"), self._compared, strict=True):
            if result.status != "ok":
                reason = f"With the {side} files the status is {result.status}. {result.message}"
                return Speed("inconclusive", message=reason.strip())
        return speed

    def operators(self) -> tuple[OperatorMove, ...]:
        return moves(*self._compared)

    def old_launches_ms(self) -> Iterator[float]:
        self._base = self._base or self._trials([])[0]
        yield from [launch.latency_ms for launch in self._base.timed]
        while not self._confirmer.over and (launch := self._base.time()):
            yield launch.latency_ms

    def fails(self, parts: Collection[Cause], kind: ChangeKind) -> bool | None:
        if self._confirmer.over:
            return None
        (trial,) = self._trials(parts)
        trial.start(profile=False)
        trial.time()
        result = trial.finish()
        if result.status == "not-run":
            return None
        return shows(kind, series.point_of(result), self._suspicion.good)

    def finish(self) -> None:
        """Store the result of the old files, if they had launches besides those of an A/B."""
        stored = self._compared[0].launches if self._compared else None
        if self._base and len(self._base.timed) != stored:
            self._base.finish()

    def _trials(self, *sides: Collection[Cause]) -> list[Trial]:
        return self._confirmer.trials(*(mixed(self._old, self._new, parts) for parts in sides))


def moves(before: Result, after: Result) -> tuple[OperatorMove, ...]:
    """The operators whose time moved most. By type, since a new model has other indices."""
    old, new = _ms_by_type(before), _ms_by_type(after)
    if not (old and new):
        return ()
    found = [OperatorMove(name, old.get(name, 0), new.get(name, 0)) for name in {**old, **new}]
    found = [
        move
        for move in found
        if abs(move.after_ms - move.before_ms) >= _LEAST_MOVE * sum(new.values())
    ]
    return tuple(
        sorted(found, key=lambda move: -abs(move.after_ms - move.before_ms))[:_MOVES_SHOWN]
    )


def _ms_by_type(result: Result) -> dict[str, float]:
    times: dict[str, float] = {}
    for operator in result.profile:
        times[operator.type] = times.get(operator.type, 0) + operator.time_ns / 1e6
    return times
