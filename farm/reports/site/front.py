"""The site's front page, which answers "how are we doing?", and its lists of runs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

from farm.records.incidents import Incident
from farm.records.runs import Outcome, Run
from farm.reports import labels, phones, summary, units
from farm.reports.labels import DeviceLabel
from farm.reports.packing import write
from farm.reports.phones import Concern
from farm.reports.rendering import render
from farm.reports.site.state import BudgetUse, DeviceEntry, ModelEntry, RunEntry, Site
from farm.reports.summary import Verdict
from farm.store import Store, devices, incidents, overview, runs

_DAYS = 30
_MOST_SUITES = 6
_RUNS_PER_PAGE = 100
_OVERDUE = timedelta(days=2)


@dataclass(frozen=True)
class OpenIncident:
    incident: Incident
    last_run: int
    days: int
    commits: tuple[str, str]  # the last good one and the first bad one


@dataclass(frozen=True)
class DeviceInNeed:
    device: DeviceLabel
    run: int | None  # in which it was found out
    concerns: Sequence[Concern]


@dataclass(frozen=True)
class FrontPage:
    now: datetime
    days: list[date]
    nights: dict[str, dict[date, RunEntry]]  # by suite
    more_suites: int
    incidents: dict[str, list[OpenIncident]]  # by owner
    phones: list[DeviceInNeed]
    budgets: list[tuple[ModelEntry, BudgetUse]]
    models: list[ModelEntry]
    runs: list[RunEntry]
    archives: list[tuple[int, int, str]]  # the first and last number of each, and its path
    comparisons: list[tuple[int, int]]
    overdue: timedelta = _OVERDUE  # a reader is warned if the page is older

    @property
    def open_incidents(self) -> int:
        return len({item.incident.id for items in self.incidents.values() for item in items})

    @property
    def broken_budgets(self) -> int:
        return sum(bool(use.broken) for _, use in self.budgets)

    @property
    def simulated(self) -> bool:
        return any(entry.simulated for entry in (*self.runs, *self._last_nights))

    @property
    def last_night(self) -> RunEntry | None:
        """The worst of the suites' last runs, and of equally bad ones the newest."""
        return min(
            self._last_nights,
            key=lambda one: (one.verdict.severity, -one.run.started_at.timestamp()),
            default=None,
        )

    @property
    def _last_nights(self) -> list[RunEntry]:
        """The last run of each suite that is still running."""
        ends = [by_day[max(by_day)] for by_day in self.nights.values()]
        return [one for one in ends if self.days[-1] - one.run.started_at.date() <= _OVERDUE]

    @property
    def verdict(self) -> Verdict:
        if (night := self.last_night) is None:
            return Verdict(
                "quiet", "No nightly run yet", "Run a suite, and its nights appear here."
            )
        run, own = night.run, night.verdict
        reason = f"Run {run.id} of {run.suite}, {run.started_at:%F}: {own.headline.lower()}."
        if self.open_incidents or self.broken_budgets or own.tone == "bad":
            return Verdict("bad", "Needs attention", f"{reason} {own.reason}")
        if (silence := self.now - run.started_at) > _OVERDUE:
            return Verdict("warn", f"No night for {units.count(silence.days, 'day')}", reason)
        if own.tone != "good":
            return Verdict(own.tone, own.headline, f"{reason} {own.reason}")
        if self.phones:
            return Verdict("warn", "The models are fine, but not every device", reason)
        return Verdict("good", "All is well", reason)


def record(
    store: Store, site: Site, outcome: Outcome, verdict: Verdict, compared: bool
) -> RunEntry:
    """Keep what the front page needs to know of a run."""
    run, state = outcome.run, site.state
    entry = RunEntry(
        run,
        verdict,
        len(outcome.heads),
        sum(map(outcome.is_failed_by, outcome.heads)),
        summary.counts(outcome),
        any(info.simulated for info in outcome.devices.values()),
        compared,
        site.has_report(run.id),
    )
    site.save_entry(entry)
    state.unfinished.discard(run.id)
    if not run.finished_at:
        state.unfinished.add(run.id)
    outdated = {
        key
        for key in outcome.devices
        if key not in state.devices or state.devices[key].started_at <= run.started_at
    }
    if run.kind == "nightly" and outdated:
        names, spreads = labels.devices(devices.known(store)), overview.spreads(store, [run.id])
        for row in phones.phones(store, outcome, names, spreads):
            if (key := row.device.info.id) in outdated:
                state.devices[key] = DeviceEntry(run.id, run.started_at, row.of_run)
    return entry


def publish(store: Store, site: Site, changed_runs: Iterable[int]) -> Path:
    """Write the lists that hold these runs, then the front page, whose path is returned."""
    for first in {run_id - (run_id - 1) % _RUNS_PER_PAGE for run_id in changed_runs}:
        site.state.archives.add(first)
        first, last, path = _archive(first)
        listed = _entries(site, range(first, last + 1))
        page = render("site/runs.html", root="../", first=first, last=last, entries=listed)
        write(site.folder / path, page)
    names = labels.devices(devices.known(store))
    content = _front_page(store, site, names)
    site.save()
    page = render("site/front.html", root="", site=site, page=content, devices=names)
    return write(site.folder / "index.html", page)


def _front_page(store: Store, site: Site, names: Mapping[str, DeviceLabel]) -> FrontPage:
    now, state = datetime.now(UTC), site.state
    newest = runs.newest_first(store, ("nightly", "import"), limit=1)
    end = newest[0].started_at if newest else now
    days = [end.date() - timedelta(days=back) for back in reversed(range(_DAYS))]
    suites = _nights(store, days[0])
    nights = {
        suite: {day: _night(store, site, run) for day, run in by_day.items()}
        for suite, by_day in list(suites.items())[:_MOST_SUITES]
    }
    models = sorted(state.models.values(), key=lambda model: model.name.casefold())
    current = [model for model in models if model.measured_at.date() >= days[0]]
    budgets = [(model, use) for model in current for use in model.budgets]
    oldest_listed = max(1, state.last_run - _RUNS_PER_PAGE + 1)
    return FrontPage(
        now,
        days,
        nights,
        len(suites) - len(nights),
        _by_owner(store, site, now),
        _devices_in_need(store, site, names, end),
        sorted(budgets, key=lambda pair: pair[1].room.urgency),
        models,
        _entries(site, range(oldest_listed, state.last_run + 1)),
        [*map(_archive, sorted(state.archives, reverse=True))] if oldest_listed > 1 else [],
        state.comparisons,
    )


def _archive(first: int) -> tuple[int, int, str]:
    last = first + _RUNS_PER_PAGE - 1
    return first, last, f"runs/{first}-{last}.html"


def _entries(site: Site, run_ids: Iterable[int]) -> list[RunEntry]:
    found = [entry for entry in map(site.entry, run_ids) if entry and entry.has_report]
    return sorted(found, key=lambda entry: (entry.run.started_at, entry.run.id), reverse=True)


def _nights(store: Store, first_day: date) -> dict[str, dict[date, Run]]:
    """Each suite's last run of each day. The newest run's suite comes first, then the busiest."""
    found: defaultdict[str, dict[date, Run]] = defaultdict(dict)
    for run in overview.nightly_runs(store, datetime.combine(first_day, time(), UTC)):
        found[run.suite].setdefault(run.started_at.date(), run)
    newest = next(iter(found), None)
    return dict(sorted(found.items(), key=lambda item: (item[0] != newest, -len(item[1]))))


def _night(store: Store, site: Site, run: Run) -> RunEntry:
    """A night whose report the site lacks still has its verdict on the front page."""
    if entry := site.entry(run.id):
        return entry
    outcome = runs.outcome(store, run.id, profiles=False)
    return record(store, site, outcome, summary.verdict(outcome), compared=False)


def _by_owner(store: Store, site: Site, now: datetime) -> dict[str, list[OpenIncident]]:
    """An incident is listed for each owner of its models. The longest-waiting owner is first."""
    found = sorted(incidents.still_open(store), key=lambda pair: pair[0].opened_at)
    commits = overview.commits_around(store, [incident.id for incident, _ in found])
    owned = defaultdict(list)
    for incident, last_run in found:
        days = (now.date() - incident.opened_at.date()).days
        item = OpenIncident(incident, last_run, max(0, days), commits.get(incident.id, ("", "")))
        entries = (site.state.models.get(change.key.model) for change in incident.changes)
        for owner in sorted({entry.owner if entry else "" for entry in entries} or {""}):
            owned[owner].append(item)
    return dict(sorted(owned.items(), key=lambda pair: not pair[0]))


def _devices_in_need(
    store: Store, site: Site, names: Mapping[str, DeviceLabel], last_night: datetime
) -> list[DeviceInNeed]:
    found = []
    for key, service in devices.services(store).items():
        entry = site.state.devices.get(key)
        of_run = entry.concerns if entry else ()
        if concerns := (*of_run, *phones.absence(service, last_night)):
            found.append(
                DeviceInNeed(names[key], entry.run if entry and of_run else None, concerns)
            )
    return sorted(found, key=lambda one: (phones.urgency(one.concerns), one.device.name))
