"""Measuring a suspected case again on its device, with the last good night's files beside it."""

import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime

from farm.measuring import metrics
from farm.measuring.ab_test import ABTest
from farm.measuring.held_device import HeldDevice
from farm.measuring.trial import Trial
from farm.policy import comparing
from farm.policy.assessing import lost_delegation
from farm.policy.history import causes
from farm.policy.history.suspicions import Suspicion
from farm.records import fingerprints
from farm.records.cases import Case, CaseKey
from farm.records.comparisons import Comparison
from farm.records.errors import FarmError, StoreError
from farm.records.findings import Assessment
from farm.records.incidents import Cause, ChangeKind, Confirmation, OperatorMove
from farm.records.metrics import LATENCY, METRICS, Threshold
from farm.records.results import Result
from farm.records.runs import Run
from farm.records.usage import spell_span
from farm.reports import wording
from farm.statistics import paired
from farm.store import Store, files, points, results, runs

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
    parts = fingerprints.differences(old, new)
    found: dict[Cause, str] = {}
    if "model" in parts:
        found["model"] = new.key.model
    if "runtime" in parts:
        other_library = new.runtime and old.runtime_sha256 != new.runtime_sha256
        names = {name for name, _ in _programs(new) - _programs(old)}
        found["runtime"] = (
            new.runtime.name if new.runtime and other_library else ", ".join(sorted(names))
        )
    # A new model often needs new inputs, and then the two cannot be tried apart.
    if "inputs" in parts and "model" not in parts:
        found["suite"] = "inputs"
    elif "options" in parts:
        found["suite"] = f"options of {new.key.delegate}"
    return found


def loses_delegation(
    store: Store, suspicion: Suspicion, compared: Mapping[str, Comparison]
) -> bool:
    """Whether the policy calls tonight's smaller share a loss, given the results of an A/B test."""
    assert suspicion.good
    history = suspicion.history
    tonight, good = (results.get(store, p.result_id) for p in (history.tonight, suspicion.good))
    return lost_delegation(tonight, good, history.rules, compared.get(LATENCY)) is not None


def _programs(case: Case) -> set[tuple[str, str]]:
    """The programs that a case uses besides its runtime's libraries, by name and hash."""
    used = (case.runner.path, case.delegate.plugin, *case.delegate.libraries)
    return {(file.name, file.sha256) for file in used if file}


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
    # Scores can be compared only on the same samples, so every mix gets tonight's.
    dataset = new.model.dataset and new.model.dataset.for_model_of(calls.model.dataset)
    return replace(
        calls,
        key=new.key,
        model=replace(calls.model, dataset=dataset),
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
        self._last: tuple[object, _DeviceRerun] | None = None

    def __enter__(self) -> "Confirmer":
        return self

    def __exit__(self, *exception: object) -> None:
        for run_id in self._run_ids:
            runs.finish(self.store, run_id)

    @property
    def over(self) -> bool:
        return bool(self.held.gone) or time.monotonic() >= self.deadline

    def confirm(self, suspicion: Suspicion) -> Confirmation:
        """Suspicions of one case share their launches if they come one after the other."""
        subject = suspicion.history.key, suspicion.good, suspicion.precaution
        if self._last is None or self._last[0] != subject:
            self._last = subject, _DeviceRerun(self, suspicion, *cases_of(self.store, suspicion))
        rerun = self._last[1]
        if reason := self._too_long(suspicion, rerun):
            return causes.unmeasured(suspicion, rerun.changed, reason)
        try:
            try:
                files.restore(self.store, rerun.old)
            except files.Gone:
                reason = "The last good files are no longer in the database."
                return causes.without_old_files(suspicion, rerun, reason)
            return causes.confirm(suspicion, rerun)
        except StoreError:
            raise
        except FarmError as error:
            return causes.unmeasured(suspicion, rerun.changed, str(error))
        finally:
            rerun.store_results()

    def _too_long(self, suspicion: Suspicion, rerun: "_DeviceRerun") -> str:
        """Why a sustained case is not run again, if the time left could not settle anything."""
        sustain_s = suspicion.history.key.usage.sustain_s
        if not sustain_s or rerun.has_launched:
            return ""
        if suspicion.past is None:
            launches = 1
        elif rerun.changed:
            launches = 2 * paired.pairs_to_prove(causes.COMPARISONS)
        else:
            launches = causes.RECHECK_LAUNCHES
        if launches * sustain_s <= self.deadline - time.monotonic():
            return ""
        return (
            f"Confirming it takes {launches} or more launches of {spell_span(sustain_s)}. To allow "
            f"that, raise history.confirm_budget_s to about {2 * launches * sustain_s:.0f}."
        )

    def trials(self, *cases: Case) -> list[Trial]:
        """A trial for a base and, if it is given, one for a head.

        A run has room for one pair of each key, so a further pair goes into a further run.
        """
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
    """`causes.Rerun` on a real device."""

    def __init__(self, confirmer: Confirmer, suspicion: Suspicion, old: Case, new: Case) -> None:
        self.changed, self.old = changed(old, new), old
        self._confirmer, self._suspicion, self._new = confirmer, suspicion, new
        self._tests: dict[frozenset[Cause], tuple[ABTest, Trial, Trial]] = {}
        self._timed: dict[frozenset[Cause], Trial] = {}  # the latest trial of each mix of files
        self._stored: dict[Trial, Result] = {}

    @property
    def has_launched(self) -> bool:
        return bool(self._timed)

    def compare(self, parts: Collection[Cause], metric: str) -> dict[str, Comparison]:
        if frozenset(parts) not in self._tests and self._confirmer.over:
            return {metric: Comparison("inconclusive", obstacle="time", message=causes.NO_TIME)}
        test, base, head = self._test(frozenset(parts))
        test.sample(self._confirmer.deadline, [metric])
        for trial in (base, head) if METRICS[metric].scored else ():
            trial.score()
        found = {metric: Comparison("inconclusive")} | test.comparisons()
        before, after = self._store(base), self._store(head, found)
        for side, result in (("new", after), ("last good", before)):
            if result.status != self._suspicion.history.tonight.status:
                reason = f"With the {side} files the status is {result.status}."
                broken = result is before and result.status != "not-run"
                unknown = Comparison(
                    "inconclusive",
                    obstacle="no base" if broken else "stopped",
                    message=f"{reason} {wording.message(result)}".strip(),
                )
                return {metric: unknown}
        return found

    def compare_nights(self, metric: str) -> Comparison | None:
        from farm.measuring import scoring

        store, history, good = self._confirmer.store, self._suspicion.history, self._suspicion.good
        assert good
        before, after = (scoring.stored(store, one.result_id) for one in (good, history.tonight))
        if not (before and after and before.data == after.data):
            return None
        if metric not in before.by_metric.keys() & after.by_metric.keys():
            return None
        sides = before.by_metric[metric], after.by_metric[metric]
        threshold = history.rules.thresholds.get(metric)
        return comparing.of_samples(METRICS[metric], threshold, *sides, causes.COMPARISONS)

    def operators(self) -> tuple[OperatorMove, ...]:
        _, base, head = self._tests[frozenset(self.changed)]
        return moves(self._stored[base], self._stored[head])

    def values(self, parts: Collection[Cause], metric: str) -> Iterator[float]:
        if frozenset(parts) not in self._timed:
            self._timed[frozenset(parts)] = self._trials(parts)[0]
        trial, taken = self._timed[frozenset(parts)], 0
        tonight = self._suspicion.history.tonight
        while True:
            # A percentile may need several launches for each value.
            for end in range(taken + 1, taken + self._most_launches + 1):
                if end > len(trial.timed) and (self._confirmer.over or not trial.time()):
                    return
                # These values are held against history, so they must be from tonight's state.
                if end > len(trial.timed) or not tonight.is_in_state(trial.device_state):
                    return
                found = metrics.summarise(trial.timed[taken:end], trial.exact_metrics)
                if metric in found:
                    yield found[metric].value
                    taken = end
                    break
            else:
                return

    def fails(self, parts: Collection[Cause], kind: ChangeKind) -> bool | None:
        if self._confirmer.over:
            return None
        (trial,) = self._trials(parts)
        trial.start(profile=False)
        trial.time()
        result = trial.finish()
        if result.status == "not-run":
            return None
        return self._suspicion.history.shows(kind, points.of_result(result), self._suspicion.good)

    def loses_delegation(self, compared: Mapping[str, Comparison]) -> bool:
        return loses_delegation(self._confirmer.store, self._suspicion, compared)

    def store_results(self) -> None:
        """Store the result of each trial that has had launches since it was last stored."""
        for trial in self._timed.values():
            stored = self._stored.get(trial)
            if stored is None or stored.launches != len(trial.timed):
                self._store(trial, stored.assessment.comparisons if stored else {})

    @property
    def _most_launches(self) -> int:
        return self._confirmer.held.suite.gate.max_launches

    def _test(self, parts: frozenset[Cause]) -> tuple[ABTest, Trial, Trial]:
        if parts not in self._tests:
            base, head = self._trials([], parts)
            for trial in (base, head):
                trial.start(profile=len(parts) == len(self.changed))
            thresholds = dict(self._suspicion.history.rules.thresholds)
            thresholds.setdefault(
                LATENCY, Threshold(self._confirmer.held.suite.gate.threshold_percent)
            )
            if self._suspicion.precaution:
                coarse = max(thresholds[LATENCY].percent, causes.PRECAUTION_PERCENT)
                thresholds[LATENCY] = replace(thresholds[LATENCY], percent=coarse)
            least = head.launches_wanted
            limits = thresholds, causes.COMPARISONS, least, self._most_launches
            test = ABTest(base, head, *limits, self._confirmer.held.suite.steady)
            self._tests[parts] = test, base, head
            self._timed |= {frozenset(): base, parts: head}
        return self._tests[parts]

    def _store(self, trial: Trial, compared: Mapping[str, Comparison] = {}) -> Result:
        result = replace(trial.conclude(), assessment=Assessment(comparisons=dict(compared)))
        results.save(self._confirmer.store, result)
        self._stored[trial] = result
        return result

    def _trials(self, *sides: Collection[Cause]) -> list[Trial]:
        return self._confirmer.trials(*(mixed(self.old, self._new, parts) for parts in sides))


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
