"""A page for each model: its history on every device, its budgets, and the delegate to ship."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from functools import cache
from itertools import groupby
from operator import attrgetter
from typing import Any

from farm.records.cases import CaseKey
from farm.records.incidents import Change
from farm.records.metrics import METRICS
from farm.records.results import Result
from farm.records.runs import Outcome, Run
from farm.reports import charts, labels, summary
from farm.reports.budgets import Room
from farm.reports.cases import NIGHTS, SEARCHED_FOR_STEPS
from farm.reports.packing import Packer, write
from farm.reports.rendering import render
from farm.reports.site import shipping
from farm.reports.site.state import BudgetUse, ModelEntry, Site
from farm.store import Store, devices, incidents, overview, runs, series
from farm.store.histories import Histories, History

# A case that was last measured so long before the model's newest one is only charted.
_RETIRED_AFTER = timedelta(days=14)


def update(store: Store, site: Site, names: Collection[str] | None) -> None:
    """Write the pages of these models, or of all, as they stand after the newest night."""
    newest = runs.newest_first(store, ("nightly", "import"), limit=1)
    keys = [key for key in series.keys(store) if names is None or key.model in names]
    if not (newest and keys):
        return
    keys.sort(key=attrgetter("model"))
    with (
        closing(Histories(store, newest[0], keys, NIGHTS)) as histories,
        closing(Packer()) as packer,
    ):
        pages = _ModelPages(store, site, histories, packer, len(keys) <= SEARCHED_FOR_STEPS)
        for name, own in groupby(keys, attrgetter("model")):
            if pasts := {key: past for key in own if len((past := histories.of(key)).runs)}:
                pages.write(name, pasts)


class _ModelPages:
    def __init__(
        self, store: Store, site: Site, histories: Histories, packer: Packer, find_steps: bool
    ) -> None:
        self._store, self._site, self._packer, self._find_steps = store, site, packer, find_steps
        self._runs, self._heirs = histories.window, histories.heirs
        self._devices = labels.devices(devices.known(store))
        self._stamps = charts.run_stamps(self._runs.values(), site.has_report)
        self._suite = cache(lambda run_id: runs.suite(store, run_id))
        self._changes: defaultdict[CaseKey, list[Change]] = defaultdict(list)
        for incident in incidents.of_runs(store, list(self._runs)):
            for change in incident.changes:
                self._changes[change.key].append(change)

    def write(self, name: str, pasts: Mapping[CaseKey, History]) -> None:
        run, latest = self._latest(name, pasts)
        outcome = Outcome(run, tuple(latest), {})
        choices = shipping.choices(outcome, self._devices)
        suite = self._suite(run.id)
        owners = (one.owner for one in (suite.models if suite else ()) if one.name == name)
        self._site.state.models[name] = model = ModelEntry(
            name,
            next(owners, None) or "",
            run.started_at,
            summary.counts(outcome),
            tuple(dict.fromkeys(choice.delegate for choice in choices if choice.delegate)),
            self._budgets(latest),
        )
        lines = self._lines(pasts, latest)
        measured = {metric for past in pasts.values() for metric in past.measured}
        page = render(
            "site/model.html",
            root="../../",
            site=self._site,
            model=model,
            choices=choices,
            budgets=[(model, use) for use in model.budgets],
            latest=latest,
            shown=[one for one in METRICS if any(one in result.metrics for result in latest)],
            charted=[one for one in METRICS if one in measured],
            lines=lines.values(),
            pack=self._packer.json(list(lines.values())),
            figures=self._packer.noise(charts.figures([pasts[key] for key in lines])),
            history_runs=self._stamps,
            devices=self._devices,
            nights=NIGHTS,
        )
        write(self._site.folder / model.page, page)

    def _latest(self, name: str, pasts: Mapping[CaseKey, History]) -> tuple[Run, list[Result]]:
        """The model's newest run, and its results on each device in the last run that has any.

        Delegates are compared within one run, so those of one device all come from the same.
        """
        ends = ((key, self._runs[past.runs.item(-1)]) for key, past in pasts.items())
        in_order = sorted(ends, key=lambda end: end[1].started_at)
        newest = in_order[-1][1]
        last = {
            replace(key, delegate=""): run.id
            for key, run in in_order
            if newest.started_at - run.started_at <= _RETIRED_AFTER
        }
        stored = overview.results_of_model(self._store, name, list(set(last.values())))
        found = [replace(one, key=series.inherited(one.key, self._heirs)) for one in stored]
        found = [one for one in found if last.get(replace(one.key, delegate="")) == one.run]
        return newest, sorted(found, key=lambda one: self._place(one.key))

    def _place(self, key: CaseKey) -> tuple[str, str]:
        return self._devices[key.device].name, labels.detail(key)

    def _budgets(self, latest: Sequence[Result]) -> tuple[BudgetUse, ...]:
        held = defaultdict(list)
        for result in latest:
            for check in result.assessment.budgets:
                held[check.budget].append((Room(check, result.value(check.metric)), result))
        uses = []
        for cases in held.values():
            room, result = min(cases, key=lambda pair: pair[0].urgency)
            device, detail = self._place(result.key)
            case = f"{result.key.delegate} on {device} {detail}".strip()
            broken = sum(one.check.kept is False for one, _ in cases)
            uses.append(BudgetUse(room, case, result.run, result.id, len(cases), broken))
        return tuple(sorted(uses, key=lambda use: use.room.urgency))

    def _lines(
        self, pasts: Mapping[CaseKey, History], latest: Sequence[Result]
    ) -> dict[CaseKey, dict[str, Any]]:
        """What `ModelHistory` in reports/js/history.js draws."""
        budgets = {result.key: result.assessment.budgets for result in latest}
        delegates = list(dict.fromkeys(key.delegate for key in (*budgets, *pasts)))
        keys = sorted(pasts, key=lambda key: (self._place(key), delegates.index(key.delegate)))
        lines = {}
        for key in keys:
            past, device = pasts[key], self._devices[key.device]
            placed = ((charts.place(one, past, self._runs), one) for one in self._changes[key])
            tracked = [(index, change) for index, change in placed if index >= 0]
            simulated = "simulated" if device.info.simulated else ""
            lines[key] = {
                **charts.history(past, tracked, self._find_steps),
                "budgets": [check.budget for check in budgets.get(key, ())],
                "chart": "\n".join(self._place(key)),
                "title": key.title,
                "detail": labels.detail(key),
                "device": device.name,
                "traits": " · ".join(filter(None, (device.traits, simulated))),
                "delegate": key.delegate,
                "colour": delegates.index(key.delegate),
            }
        return lines
