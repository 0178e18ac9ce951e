"""A page for each case, read from the store a batch at a time."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from farm.records.accuracy import OutputVerdict
from farm.records.cases import CaseKey
from farm.records.incidents import Change, Incident
from farm.records.results import Result
from farm.records.runs import Outcome
from farm.records.tensors import TensorSpec
from farm.reports import charts, labels, units
from farm.reports.comparison import ComparedRuns
from farm.reports.ranking import counts
from farm.store import Store, incidents, overview, profiles
from farm.store.database import DEFAULT_PATH
from farm.store.histories import Histories, History
from farm.store.overview import Spreads

if TYPE_CHECKING:
    from farm.reports.pictures import Pictures

NIGHTS = 90
_OUTPUTS = 20
# Looking for steps doubles the cost of a page. The rest show the changes of their incidents.
SEARCHED_FOR_STEPS = 1000
_STOPPED = ("crashed", "timeout", "unsupported")
# With these, a night on which everything breaks still makes a file that can be mailed.
_LOG_CHARACTERS_IN_ALL = 3_000_000
_LOG_CHARACTERS = range(500, 20_000)


@dataclass(frozen=True)
class ShownBaseline:
    """The one result that everything on a case's page is compared with."""

    name: str
    result_id: int
    metrics: dict[str, float]


@dataclass(frozen=True)
class CasePage:
    result: Result
    states: list[str]
    baseline: ShownBaseline | None
    incidents: Sequence[Incident]
    charts: dict[str, Any]
    pictures: "Pictures | None"
    log: str

    @cached_property
    def outputs(self) -> list[tuple[OutputVerdict, TensorSpec | None]]:
        """The worst outputs, each with its type and shape."""
        specs = {spec.name: spec for spec in self.result.outputs}
        verdicts = self.result.accuracy.outputs if self.result.accuracy else ()
        worst = sorted(
            verdicts, key=lambda one: (one.verdict != "mismatch", one.verdict == "match")
        )
        return [(verdict, specs.get(verdict.name)) for verdict in worst[:_OUTPUTS]]

    @property
    def facts(self) -> dict[str, str]:
        """What is known of how the case ran, by label."""
        result, ran, used = self.result, self.result.delegation, self.result.provenance
        measured = result.measured_at and not result.skipped
        facts = {
            "Measured": units.moment(result.measured_at) if measured else "no",
            "Model": _listed(result.key.model, used.model_sha256[:12]),
            "Inputs": _listed(result.key.inputs, used.inputs_sha256[:12]),
            "Runtime": _listed(
                used.runtime_name, used.runtime_version, used.api, used.runtime_sha256[:12]
            ),
            "Runner": _listed(result.key.runner, used.runner_sha256[:12]),
            "Ran on": _listed(ran.delegate, ran.backend, ran.driver) if ran else "",
            "Left on the CPU": _tally(ran.cpu_operators) if ran else "",
            "Stopped at": _listed(result.stage, result.signal) if result.status in _STOPPED else "",
            "System": used.build,
            "State of the device": used.device_state,
            "Conditions": result.key.conditions,
            "History of": result.key.scope,
            "Reference": result.accuracy.reference if result.accuracy else "",
        }
        return {label: value for label, value in facts.items() if value}


class CasePages:
    """Reads the pages. `heads` has the cases, worst first, and `runs` those that histories name.

    At most `most_pictures` mismatches are drawn, as unlike each other as can be.
    """

    def __init__(self, store: Store, outcome: Outcome, most_pictures: int) -> None:
        self._store = store
        self.heads = heads = sorted(outcome.heads, key=labels.severity)
        self._histories = Histories(store, outcome.run, (head.key for head in heads), NIGHTS)
        self.runs = self._histories.window
        self._started_at = outcome.run.started_at
        self._two_runs = isinstance(outcome, ComparedRuns)
        self._searched = {head.id for head in _searched(heads)}
        self._bases = {result.key: result for result in outcome.results if result.side == "base"}
        self._pictured = _varied(heads, most_pictures)
        self._changes: defaultdict[CaseKey, list[tuple[Incident, Change]]] = defaultdict(list)
        self._current = {incident.id for incident in outcome.incidents}
        for incident in incidents.of_runs(store, [outcome.run.id, *self.runs]):
            for change in incident.changes:
                self._changes[change.key].append((incident, change))
        share = _LOG_CHARACTERS_IN_ALL // max(1, len(heads))
        self._log_characters = min(max(share, _LOG_CHARACTERS.start), _LOG_CHARACTERS.stop)
        used = [one for head in heads if (one := head.assessment.baseline_id)]
        self._baseline_runs = overview.runs_of(store, used)

    def close(self) -> None:
        self._histories.close()

    def read(self, heads: Sequence[Result], spreads: Spreads) -> tuple[list[CasePage], list[bytes]]:
        """The pages of these cases, and the figures of their histories."""
        pasts = [self._histories.of(head.key) for head in heads]
        baselines, histories = zip(*map(self._past, heads, pasts), strict=True)
        earlier = [baseline.result_id for baseline in baselines if baseline]
        timed = profiles.of(self._store, [*(head.id for head in heads), *earlier])
        pages = []
        for head, baseline, history in zip(heads, baselines, histories, strict=True):
            before = timed.get(baseline.result_id) if baseline else None
            sides = {"head": head, "base": self._bases.get(head.key)}
            data = {
                "history": history,
                "profile": charts.profile(timed.get(head.id), before),
                "launches": {
                    side: charts.launches(spreads.get(one.id, ()))
                    for side, one in sides.items()
                    if one
                },
                "budgets": [one.budget for one in head.assessment.budgets],
            }
            pages.append(self._page(head, baseline, data))
        return pages, charts.figures(pasts)

    def _past(self, head: Result, past: History) -> tuple[ShownBaseline | None, dict[str, Any]]:
        """The case's baseline, and its history's chart."""
        tracked, good_until = [], len(past.runs)
        for incident, change in self._changes.get(head.key, ()):
            if change.date > (head.measured_at or self._started_at):
                continue
            if (index := charts.place(change, past, self.runs)) >= 0:
                tracked.append((index, change))
            if incident.id in self._current and (head.findings or incident.state == "open"):
                good_until = min(good_until, index)
        history = charts.history(past, tracked, find_steps=head.id in self._searched)
        return self._baseline(head, past, good_until), history

    def _baseline(self, head: Result, past: History, good_until: int) -> ShownBaseline | None:
        """The baseline that the run used, or else the last good result before its incidents."""
        if base := self._bases.get(head.key):
            name = f"run {base.run}" if self._two_runs else "base"
            return ShownBaseline(name, base.id, base.values if counts(base) else {})
        if self._two_runs:
            return None
        if (used := head.assessment.baseline_id) in self._baseline_runs:
            return ShownBaseline(f"run {self._baseline_runs[used]}", used, head.assessment.baseline)
        for at in reversed(range(good_until)):
            if at not in past.trouble and past.runs[at] != head.run:
                values = {name: one.item(at) for name, one in past.metrics.items() if one[at] >= 0}
                return ShownBaseline(f"run {past.runs[at]}", past.results.item(at), values)
        return None

    def _page(self, head: Result, baseline: ShownBaseline | None, data: dict[str, Any]) -> CasePage:
        drawn = None
        if head.accuracy and head.id in self._pictured:
            from farm.reports import pictures  # It loads Pillow, which most reports do not need.

            drawn = pictures.draw(self._store, head.id, head.accuracy)
        changes = self._changes.get(head.key, ())
        current = {one.id: one for one, _ in changes if one.id in self._current}
        log = _tail(head.log, _LOG_CHARACTERS.stop if drawn else self._log_characters)
        return CasePage(head, labels.states(head), baseline, [*current.values()], data, drawn, log)


def database_option(store: Store) -> str:
    """What a command needs to find this database from the current folder. Never a password."""
    if store.path == DEFAULT_PATH.absolute():
        return ""
    return f" --db {shlex.quote(store.name.replace(':***@', '@'))}"


def _searched(heads: Sequence[Result]) -> Sequence[Result]:
    """The cases to search for steps. In a large run, only those that have something wrong."""
    if len(heads) <= SEARCHED_FOR_STEPS:
        return heads
    return [head for head in heads[:SEARCHED_FOR_STEPS] if labels.states(head) != ["match"]]


def _varied(heads: Sequence[Result], most: int) -> set[int]:
    """The first device of every wrong model and delegate, then the second of each, and so on."""
    seen: Counter[tuple[str, str]] = Counter()
    turns = {}
    for head in heads:
        if head.has("mismatch") and not head.key.turn:
            seen[head.key.title, head.key.delegate] += 1
            turns[head.id] = seen[head.key.title, head.key.delegate]
    return set(sorted(turns, key=turns.__getitem__)[:most])


def _tail(log: str, characters: int) -> str:
    if len(log) <= characters:
        return log
    return f"[The first {len(log) - characters:,} characters are left out.]\n{log[-characters:]}"


def _listed(*words: str) -> str:
    return " · ".join(filter(None, words))


@lru_cache(maxsize=256)
def _tally(names: tuple[str, ...]) -> str:
    counts = Counter(names).most_common()
    return ", ".join(name if count == 1 else f"{name} × {count}" for name, count in counts)
