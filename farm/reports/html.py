"""The HTML reports. Each is one file that needs no server and no network."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from markupsafe import Markup

from farm.records.gate import Gate
from farm.records.results import Result
from farm.records.runs import Outcome, Run
from farm.reports import (
    candidates,
    charts,
    comparison,
    folders,
    labels,
    matrix,
    phones,
    quality_plot,
    summary,
    sustained,
)
from farm.reports.cases import CasePages, database_option
from farm.reports.forest import forest
from farm.reports.packing import Pack, Packed, Packer, batched, write
from farm.reports.rendering import render
from farm.reports.site import front, models
from farm.reports.site.state import Site, report_path
from farm.reports.summary import Verdict
from farm.store import Store, devices, overview, results, runs, series

PICTURES = 24
_ROWS_PER_BATCH = 250
_CASES_PER_BATCH = 150
# Of the runs that were stored since a site was last written, so many get their reports unasked.
_MOST_CAUGHT_UP = 30
_LISTED_COMPARISONS = 20


@dataclass(frozen=True)
class _Subject:
    """What a report is about."""

    outcome: Outcome
    verdict: Verdict
    base_run: Run | None = None  # if its base side is from another run


@contextmanager
def _without_collector() -> Iterator[None]:
    """A large report makes millions of objects and no cycles; looking for them costs a tenth."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def write_run(store: Store, run_id: int, out_dir: Path, pictures: int = PICTURES) -> Path:
    """Write `runs/ID/index.html`, and return its path.

    A site around it is brought up to date. Without one, `index.html` becomes a copy.
    """
    run = runs.get(store, run_id)
    with folders.claimed(store, out_dir) as folder:
        if Site.exists(folder):
            _update(store, Site.open(folder), [run], pictures)
            return report_path(folder, run_id)
        page = _report(store, _of_run(store, run_id), pictures, None)
        return _write_alone(page, report_path(folder, run_id), out_dir)


def write_comparison(
    store: Store,
    run_ids: tuple[int, int],
    out_dir: Path,
    pictures: int = PICTURES,
    threshold_percent: float = Gate().threshold_percent,
) -> Path:
    """Write the second run against the first as `compare/BASE-HEAD/index.html`, like a run."""
    base, head = (runs.outcome(store, run_id, profiles=False) for run_id in run_ids)
    with store.reading() as connection:
        heirs = series.heirs(connection)
    read_cases = partial(overview.differing_cases, store)
    compared = comparison.compare(base, head, threshold_percent, heirs, read_cases)
    subject = _Subject(compared, comparison.verdict(compared), base.run)
    with folders.claimed(store, out_dir) as folder:
        path = folder / "compare" / f"{base.run.id}-{head.run.id}" / "index.html"
        if not Site.exists(folder):
            return _write_alone(_report(store, subject, pictures, None), path, out_dir)
        site = Site.open(folder)
        listed = dict.fromkeys([run_ids, *site.state.comparisons])
        site.state.comparisons = list(listed)[:_LISTED_COMPARISONS]
        _update(store, site, [], pictures)
        return write(path, _report(store, subject, pictures, site))


def write_site(
    store: Store, out_dir: Path, pictures: int = PICTURES, last: int | None = None
) -> Path:
    """Make the folder a site with every run's report, or the `last` ones'. Returns its front."""
    with folders.claimed(store, out_dir) as folder:
        site, newest = Site.open(folder), overview.last_run(store)
        site.state.last_run = newest.id if newest else 0
        site.state.models.clear()
        return _update(store, site, runs.newest_first(store, limit=last), pictures, anew=True)


def _write_alone(page: str, path: Path, out_dir: Path) -> Path:
    if not Site.exists(out_dir):  # It may be another database's.
        write(out_dir / "index.html", page)
    return write(path, page)


def _update(store: Store, site: Site, asked: list[Run], pictures: int, anew: bool = False) -> Path:
    """Write the reports of these runs and of those that the site lacks, and all that lists them."""
    state = site.state
    stored = overview.runs_after(store, state.last_run, sorted(state.unfinished))
    state.last_run = max([state.last_run, *(run.id for run in stored)])
    due = [run for run in stored if run.finished_at or run.id not in state.unfinished]
    due.sort(key=lambda run: run.kind == "confirm")
    site.coming = written = {run.id: run for run in (*asked, *due[:_MOST_CAUGHT_UP])}
    nights = [run.id for run in (*asked, *due) if run.kind in series.KINDS]
    if anew or nights:
        with _without_collector():
            models.update(store, site, None if anew else overview.models_of(store, nights))
    for run_id in written:
        subject = _of_run(store, run_id)
        write(report_path(site.folder, run_id), _report(store, subject, pictures, site))
        front.record(store, site, subject.outcome, subject.verdict, subject.base_run is not None)
    return front.publish(store, site, written)


def _of_run(store: Store, run_id: int) -> _Subject:
    """A run as it is, or a replay against the baseline of the result that it repeats."""
    outcome = runs.outcome(store, run_id, profiles=False)
    baseline_ids = [one for head in outcome.heads if (one := head.assessment.baseline_id)]
    if outcome.run.kind != "replay" or not baseline_ids:
        return _Subject(outcome, summary.verdict(outcome))
    result = replace(results.get(store, baseline_ids[0]), side="head")
    baseline = Outcome(runs.get(store, result.run), (result,), outcome.devices)
    suite = runs.suite(store, run_id)
    threshold_percent = (suite.gate if suite else Gate()).threshold_percent
    read_cases = partial(overview.differing_cases, store)
    compared, verdict = comparison.of_replay(baseline, outcome, threshold_percent, read_cases)
    return _Subject(compared, verdict, baseline.run)


@_without_collector()
def _report(store: Store, subject: _Subject, pictures: int, site: Site | None) -> str:
    outcome, base_run = subject.outcome, subject.base_run
    name = labels.run_name(outcome.run)
    has_report: Callable[[int], bool] = site.has_report if site else lambda _: False
    names = labels.devices(devices.known(store))
    paired = outcome.run.kind == "check" or len(outcome.heads) < len(outcome.results)
    changes = forest(outcome) if paired else None
    shared = {
        "run": outcome.run,
        "base_run": base_run,
        "name": f"{name} against run {base_run.id}" if base_run else name,
        "root": "../../" if site else None,
        "model_pages": {one.name: one.page for one in site.state.models.values()} if site else {},
        "devices": names,
        "delegates": matrix.delegates(outcome),
        "forest": changes,
        "db": database_option(store),
    }

    def table(template: str, rows: Sequence[object]) -> Packed:
        batches = batched(rows, _ROWS_PER_BATCH)
        return packer.html(render(template, rows=some, **shared) for some in batches)

    def case_pages(heads: Sequence[Result]) -> Markup:
        read, figures = pages.read(heads, spreads)
        chart_packs.append((packer.json([page.charts for page in read]), packer.noise(figures)))
        return render("cases.html", pages=read, **shared)

    chart_packs: list[tuple[Pack, Pack]] = []
    with closing(CasePages(store, outcome, pictures)) as pages, closing(Packer()) as packer:
        spreads = overview.spreads(store, {result.run for result in outcome.results})
        case_batches = batched(pages.heads, _CASES_PER_BATCH)
        return render(
            "run.html",
            verdict=subject.verdict,
            commits=overview.commits_around(store, [one.id for one in outcome.incidents]),
            summary=summary.summarise(outcome),
            used=sorted((names[key] for key in outcome.devices), key=lambda label: label.name),
            matrix=table("matrix_rows.html", matrix.rows(outcome, names)),
            changes=table("change_rows.html", changes.rows if changes else ()),
            phones=phones.phones(store, outcome, names, spreads),
            candidates=[(one, quality_plot.of(one)) for one in candidates.choices(outcome)],
            sustained=sustained.charts(store, outcome),
            most_sustained=sustained.MOST_CHARTS,
            recent_nights=phones.NIGHTS,
            # These come last, so that their histories are read in the meantime.
            cases=packer.html(map(case_pages, case_batches)),
            case_batches=case_batches,
            charts=chart_packs,
            history_runs=charts.run_stamps(pages.runs.values(), has_report),
            **shared,
        )
