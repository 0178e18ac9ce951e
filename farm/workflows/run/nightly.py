"""`farm run`: plan a suite, measure it on all its devices at once, and compare with history."""

import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from farm.measuring import device_pool, planning
from farm.measuring.device_selection import choose_again, choose_devices
from farm.measuring.held_device import HeldDevice
from farm.measuring.progress import Progress
from farm.notify import owners
from farm.records.cases import Case
from farm.records.devices import DeviceInfo
from farm.records.errors import FarmError, UsageError
from farm.records.fingerprints import fingerprint
from farm.records.runs import Run, RunKind
from farm.records.scopes import Scope
from farm.records.suites import Suite
from farm.store import Store, devices, latest, results, runs, scopes
from farm.workflows import case_rules
from farm.workflows.run import follow_up, measure_cases, replays, schedule


@dataclass(frozen=True)
class Request:
    """What is asked of a run, besides its suite."""

    commit: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    strict: bool = False
    resume: bool = False
    deadline: datetime | None = None  # no case starts after it
    history: bool = True  # if false, the run joins no series and touches no incident
    scopes: Mapping[str, Scope] = field(default_factory=dict)  # by model name
    reports: Path | None = None  # the folder for its report, to which messages link

    @property
    def kind(self) -> RunKind:
        return "nightly" if self.history else "experiment"

    def run(self, kind: RunKind, suite: Suite, notes: Iterable[str] = ()) -> Run:
        """The run that starts now, not yet stored."""
        run = Run(kind, suite.name, datetime.now(UTC), notes=tuple(notes))
        return replace(run, commit=self.commit, labels=self.labels, strict=self.strict)


def run_suite(
    suite: Suite, db: str | None, request: Request = Request(), progress: Progress | None = None
) -> int:
    """Run a suite, and return the run's id. Bad input is refused before anything is stored."""
    progress = progress or Progress()
    try:
        with Store.existing(db) as known:
            chosen = choose_devices(suite, known)
        cases = planning.plan(suite, chosen.infos)
    except FarmError as error:
        if request.history:
            owners.announce_failure(suite, request.commit, str(error))
        raise
    with Store.open(db) as store:
        devices.seen(store, [device.info for device in chosen.devices.values()])
        resumed = _resumable(store, suite, cases, request) if request.resume else None
        if request.resume and not resumed:
            progress.note("No interrupted run has this suite and these files: starting anew.")
        run = resumed or start(store, suite, cases, request, chosen.notes)
        workers = 1 if any(info.is_host for info in chosen.infos) else os.cpu_count()
        with runs.owning(store, run.id):
            if resumed:
                runs.reopen(store, run.id)
                progress.note(f"Resuming run {run.id} of {run.started_at:%Y-%m-%d %H:%M} UTC.")
            with ThreadPoolExecutor(workers, "reference") as pool:
                work = measure_cases.CaseMeasurer(store, run.id, pool, request.deadline).work
                device_pool.on_each_device(store, run.id, suite, chosen.devices, progress, work)
            follow_up.conclude(store, run.id, suite, request.reports)
    return run.id


def _resumable(store: Store, suite: Suite, cases: list[Case], request: Request) -> Run | None:
    """A suite names its runtimes only by path, so what is there must not have changed."""
    run = runs.interrupted(store, request.kind, suite, request.commit)
    if run is None or run.strict != request.strict:
        return None
    today = {replace(case.key, scope=""): fingerprint(case) for case in cases}
    before = {replace(c.key, scope=""): fingerprint(c) for c in results.cases_of_run(store, run.id)}
    return run if all(today.get(key, same) == same for key, same in before.items()) else None


def start(
    store: Store, suite: Suite, cases: list[Case], request: Request, notes: Iterable[str]
) -> Run:
    """Store a nightly run with its cases, in the order in which they are to be measured."""
    if not cases:
        raise UsageError("No model selects any of these devices. `farm devices` shows their tags.")
    others = scopes.owners(store, request.scopes, claim=request.history)
    cases = _in_own_series(cases, request, others)
    if request.deadline:
        cases = schedule.stalest_first(cases, latest.of_cases(store))
    notes = [*notes, *case_rules.unused(store, suite, (case.key for case in cases))]
    if request.history:
        notes += _on_own_series(request, others)
    run = request.run(request.kind, suite, notes)
    return runs.start(store, run, [(case, "head") for case in cases], suite)[0]


def _in_own_series(cases: list[Case], request: Request, others: Mapping[str, Scope]) -> list[Case]:
    """The cases, with a scope in the key of each whose model's name is another's in history."""
    labels = {model: request.scopes[model].label for model in others}
    return [replace(c, key=replace(c.key, scope=labels.get(c.key.model, ""))) for c in cases]


def _on_own_series(request: Request, others: Mapping[str, Scope]) -> list[str]:
    notes = []
    for owner in dict.fromkeys(others.values()):
        first, *rest = (model for model in others if others[model] == owner)
        more = f" and {len(rest)} more" if rest else ""
        own = request.scopes[first]
        note = f"{first}{more}: this has a history of its own, apart from that of {owner.label}."
        if (
            (own.suite, own.inputs) == (owner.suite, owner.inputs)
            and own.place
            and own.place.endswith(".toml")
        ):
            note += f' If the suite has only moved, add name = "{own.suite}" to it.'
        notes.append(note)
    return notes


def dry_run(
    suite: Suite, db: str | None, request: Request
) -> tuple[list[DeviceInfo], list[schedule.CaseDuration]]:
    """The devices, and the cases in the order in which they would run. Stores nothing."""
    with Store.existing(db) as store:
        infos = choose_devices(suite, store).infos
        last = latest.of_cases(store) if store else {}
        others = scopes.owners(store, request.scopes) if store else {}
    cases = _in_own_series(planning.plan(suite, infos), request, others)
    if request.deadline:
        cases = schedule.stalest_first(cases, last)
    return infos, schedule.estimates(cases, last, suite.measure)


def replay(db: str | None, result_id: int, names: Sequence[str], progress: Progress) -> int:
    """Measure a stored result's case again, with the very same files. It joins no series.

    `names` are the devices to use in place of the result's own. Returns the new run's id.
    """
    with Store.open(db, create=False) as store:
        original = results.get(store, result_id)
        suite, chosen, cases = choose_again(store, original, names)
        devices.add(store, chosen.infos)
        run = Request().run("replay", suite, [f"A replay of result {result_id}."])
        run, _ = runs.start(store, run, [(one, "head") for one in cases], suite)

        def work(held: HeldDevice) -> None:
            for planned in results.unmeasured(store, run.id, held.info.id):
                measure_cases.finish(measure_cases.measure(held, store, planned))

        device_pool.on_each_device(store, run.id, suite, chosen.devices, progress, work)
        runs.finish(store, run.id, replays.attach_baseline(store, original, run.id))
        return run.id
