"""The HTML reports. Each is one file that needs no server and no network."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup

from farm.records.gate import Gate
from farm.records.metrics import METRICS
from farm.records.results import Result
from farm.records.runs import Outcome, Run
from farm.reports import comparison, labels, matrix, phones, summary, sustained
from farm.reports.cases import CasePages, database_option
from farm.reports.forest import forest
from farm.reports.packing import Pack, Packed, Packer, batched, write
from farm.reports.rendering import render
from farm.reports.summary import Verdict
from farm.store import Store, devices, overview, runs, series

PICTURES = 24
_ROWS_PER_BATCH = 250
_CASES_PER_BATCH = 150


@dataclass(frozen=True)
class _Entry:
    """A run in the site's index."""

    run: Run
    verdict: Verdict
    cases: int
    counts: dict[str, int]
    simulated: bool  # some of its devices are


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
    """Write `runs/ID/index.html`, which is returned, and the same as the folder's `index.html`."""
    outcome = runs.outcome(store, run_id, profiles=False)
    html = _report(store, outcome, summary.verdict(outcome), pictures)
    write(out_dir / "index.html", html)
    return write(_place(out_dir, run_id), html)


def write_comparison(
    store: Store,
    run_ids: tuple[int, int],
    out_dir: Path,
    pictures: int = PICTURES,
    threshold_percent: float = Gate().threshold_percent,
) -> Path:
    """The second run against the first, in `compare/BASE-HEAD/` and as `index.html`."""
    base, head = (runs.outcome(store, run_id, profiles=False) for run_id in run_ids)
    with store.reading() as connection:
        heirs = series.heirs(connection)
    compared = comparison.compare(base, head, threshold_percent, heirs)
    html = _report(store, compared, comparison.verdict(compared), pictures, base_run=base.run)
    write(out_dir / "index.html", html)
    return write(out_dir / "compare" / f"{base.run.id}-{head.run.id}" / "index.html", html)


def write_site(
    store: Store, out_dir: Path, pictures: int = PICTURES, last: int | None = None
) -> Path:
    """Every run's report, or the `last` ones', and an index of them as `index.html`."""
    listed = runs.newest_first(store, limit=last)
    site = frozenset(run.id for run in listed)
    entries = []
    for run in listed:
        outcome = runs.outcome(store, run.id, profiles=False)
        verdict = summary.verdict(outcome)
        write(_place(out_dir, run.id), _report(store, outcome, verdict, pictures, site=site))
        simulated = any(info.simulated for info in outcome.devices.values())
        entries.append(_Entry(run, verdict, len(outcome.heads), summary.counts(outcome), simulated))
    return write(out_dir / "index.html", render("site.html", entries=entries))


def _place(out_dir: Path, run_id: int) -> Path:
    return out_dir / "runs" / str(run_id) / "index.html"


def _stamp(run: Run, site: frozenset[int]) -> dict[str, object]:
    """What a point in a history tells of its run."""
    return {
        "started": run.started_at.timestamp(),
        "commit": run.commit,
        "imported": run.kind == "import",
        "linked": run.id in site,
    }


@_without_collector()
def _report(
    store: Store,
    outcome: Outcome,
    verdict: Verdict,
    pictures: int,
    base_run: Run | None = None,
    site: frozenset[int] = frozenset(),
) -> str:
    """`site` holds the runs whose reports lie beside this one."""
    names = labels.devices(devices.known(store))
    paired = outcome.run.kind == "check" or len(outcome.heads) < len(outcome.results)
    changes = forest(outcome) if paired else None
    shared = {
        "run": outcome.run,
        "base_run": base_run,
        "devices": names,
        "delegates": matrix.delegates(outcome),
        "forest": changes,
        "db": database_option(store),
    }

    def table(template: str, rows: Sequence[object]) -> Packed:
        batches = batched(rows, _ROWS_PER_BATCH)
        return packer.html(render(template, rows=some, **shared) for some in batches)

    def case_pages(heads: Sequence[Result]) -> Markup:
        read = pages.read(heads, spreads)
        charts.append(packer.json({page.result.id: page.charts for page in read}))
        return render("cases.html", pages=read, **shared)

    charts: list[Pack] = []
    with closing(CasePages(store, outcome, pictures)) as pages, closing(Packer()) as packer:
        spreads = overview.spreads(store, {result.run for result in outcome.results})
        case_batches = batched(pages.heads, _CASES_PER_BATCH)
        return render(
            "run.html",
            verdict=verdict,
            summary=summary.summarise(outcome),
            used=sorted((names[key] for key in outcome.devices), key=lambda label: label.name),
            matrix=table("matrix_rows.html", matrix.rows(outcome, names)),
            changes=table("change_rows.html", changes.rows if changes else ()),
            phones=phones.phones(store, outcome, names, spreads),
            sustained=sustained.charts(store, outcome),
            most_sustained=sustained.MOST_CHARTS,
            recent_nights=phones.NIGHTS,
            # These come last, so that their histories are read in the meantime.
            cases=packer.html(map(case_pages, case_batches)),
            case_batches=case_batches,
            charts=charts,
            history_runs={run.id: _stamp(run, site) for run in pages.runs_shown},
            metric_labels=[(name, (one.title, one.unit)) for name, one in METRICS.items()],
            in_site=bool(site),
            **shared,
        )
