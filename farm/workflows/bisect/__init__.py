"""Finding the first bad build: each probe is a check of one build against the first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from farm.measuring import planning
from farm.measuring.device_selection import choose_devices
from farm.measuring.progress import Progress
from farm.records.cases import CaseKey
from farm.records.errors import FarmError, UsageError
from farm.records.models import Model
from farm.records.results import RAN, Result
from farm.records.runs import Outcome
from farm.reports import units, verdicts, wording
from farm.store import Store, runs
from farm.workflows.bisect.builds import Build
from farm.workflows.bisect.commits import BuildFailed
from farm.workflows.bisect.search import Verdict, search
from farm.workflows.check import local, pairing, sides
from farm.workflows.check.pairing import Plan
from farm.workflows.run.nightly import Request


@dataclass(frozen=True)
class BuildCheck:
    build: Build
    verdict: Verdict
    message: str = ""
    run: int | None = None
    change_percent: float | None = None  # of the case that slowed most


@dataclass(frozen=True)
class Bisection:
    probes: tuple[BuildCheck, ...]  # in the order of the builds
    last_good: Build
    suspects: tuple[Build, ...]  # those after `last_good`, up to the bad one or the end
    bad: BuildCheck | None

    @property
    def first_bad(self) -> Build | None:
        return self.bad.build if self.bad and len(self.suspects) == 1 else None

    @property
    def run(self) -> int | None:
        """The one that shows the answer best: that of the bad build, or of the latest measured."""
        measured = [probe.run for probe in self.probes if probe.run]
        return self.bad.run if self.bad else measured[-1] if measured else None

    @property
    def verdict(self) -> tuple[int, str]:
        """The exit code, and the answer in words."""
        names = ", ".join(build.title for build in self.suspects)
        if self.bad and self.first_bad:
            return 1, f"The first bad build is {names}. {self.bad.message}"
        if self.bad:
            return 1, f"The first bad build is one of {names}: the earlier ones were skipped."
        if self.suspects:
            return 3, f"No verdict: {self.last_good.title} is good, and all after it were skipped."
        return 0, f"No bad build: {self.last_good.title} is as good as the first."


def bisect(builds: Sequence[Build], db: str | None, progress: Progress) -> Bisection:
    """The first build must be good. Each probe is stored as a run of the kind `bisect`."""
    prober = _Prober(builds[0], db, progress)
    probes: dict[int, BuildCheck] = {}

    def probe(index: int) -> Verdict:
        found = probes[index] = prober.probe(builds[index])
        progress.note(f"{found.build.title}: {found.verdict}. {found.message}".strip())
        return found.verdict

    bounds = search(len(builds), probe)
    end = len(builds) if bounds.bad is None else bounds.bad + 1
    return Bisection(
        tuple(probes[index] for index in sorted(probes)),
        builds[bounds.good],
        tuple(builds[bounds.good + 1 : end]),
        None if bounds.bad is None else probes[bounds.bad],
    )


class _Prober:
    def __init__(self, first: Build, db: str | None, progress: Progress) -> None:
        self._db, self._progress = db, progress
        try:
            self._good = first.make().suite
        except BuildFailed as error:
            raise UsageError(f"{first.title}: {error} Start from a build that works.") from None
        with Store.existing(db) as known:
            self._chosen = choose_devices(self._good, known)
        self._cases = {case.key for case in planning.plan(self._good, self._chosen.infos)}
        # Once a build is bad, only the cases that made it so are measured.
        self._failing: set[CaseKey] = set()
        self._by_substance: dict[str, BuildCheck] = {}

    def probe(self, build: Build) -> BuildCheck:
        try:
            planned = self._plan(build)
        except (BuildFailed, UsageError) as error:
            return BuildCheck(build, "skipped", str(error))
        if all(one.skipped for one in planned.pairings):
            return BuildCheck(build, "good", "Its files are those of the first build.")
        # Most commits leave the files as they were, and noise must not tell such builds apart.
        heads = [(pairing.substance(one.head), one.head.model) for one in planned.pairings]
        substance = repr(
            [(same, _limits(model)) for same, model in heads] + [planned.suite.budgets]
        )
        if substance not in self._by_substance:
            self._by_substance[substance] = self._judge(build, self._check(planned, build))
        return replace(self._by_substance[substance], build=build)

    def _plan(self, build: Build) -> Plan:
        self._progress.note(f"Trying {build.title}.")
        made = build.make()
        suite = sides.named_alike(made.suite, self._good) if made.lone_model else made.suite
        planned = pairing.plan(self._good, suite, self._chosen.infos)
        pairings = [
            one
            for one in planned.pairings
            if not self._failing or self._failing & {one.head.key, one.head.key.family}
        ]
        wanted = self._cases & (self._failing or self._cases)
        if wanted and not any(one.base or one.skipped for one in pairings):
            raise BuildFailed("It has none of the cases to compare.")
        return replace(planned, pairings=tuple(pairings))

    def _check(self, planned: Plan, build: Build) -> Outcome:
        request = Request(labels={"build": build.title})
        with Store.open(self._db) as store:
            run = local.carry_out(store, planned, self._chosen, "bisect", request, self._progress)
            return runs.outcome(store, run, profiles=False)

    def _judge(self, build: Build, outcome: Outcome) -> BuildCheck:
        tried = [result for result in outcome.heads if not result.skipped]
        changes = (result.speed.change_percent for result in tried if result.speed)
        change = max((percent for percent in changes if percent is not None), default=None)
        probe = BuildCheck(build, "good", run=outcome.run.id, change_percent=change)
        if failing := [result for result in tried if result.fails]:
            # A case that the first build lacks may have another name in the builds between.
            keys = {one.key if one.key in self._cases else one.key.family for one in failing}
            self._failing = self._failing or keys
            return replace(probe, verdict="bad", message=_account(failing))
        _require_a_baseline(outcome)
        if unclear := [result for result in tried if _unclear(result)]:
            return replace(probe, verdict="skipped", message=_account(unclear))
        return probe


def _require_a_baseline(outcome: Outcome) -> None:
    """Neither a lost device nor a bad first build would go away by skipping builds."""
    for result in outcome.results:
        if result.measured_at is None:
            raise FarmError(f"The search has stopped: {wording.message(result)}")
    bases = [result for result in outcome.results if result.side == "base"]
    if bases and not any(base.status in RAN and not base.findings for base in bases):
        raise FarmError(f"The first build must be good, and is not. {_account(bases)}")


def _limits(model: Model) -> object:
    return model.max_latency_ms, model.max_load_ms, model.max_memory_mb, model.thresholds


def _unclear(result: Result) -> bool:
    return not result.assessment.advisory and (result.undecided or result.status == "not-run")


def _account(results: Sequence[Result]) -> str:
    first, *others = results
    more = f" And {units.count(len(others), 'more case')}." if others else ""
    case = f"{first.key.title} on {first.key.delegate}"
    return f"{case}: {verdicts.word(first)}. {wording.summary(first)}".strip() + more
