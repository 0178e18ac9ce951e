"""Bulk reads for the reports, which show thousands of cases at once."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import NamedTuple

import numpy as np
from sqlalchemy import func, select

from farm.records.cases import Case
from farm.records.incidents import Tracked
from farm.records.results import BLAMELESS, Result
from farm.records.runs import Run
from farm.records.tensors import Tensor, TensorSpec
from farm.store import files, incident_tables, results, runs, samples, series, summaries, tables
from farm.store.database import Store
from farm.store.encoding import decode
from farm.store.tensors import Origin, belonging_to

_BATCH = 500
_results, _runs, _launches = tables.results.c, tables.runs.c, tables.launches.c


class Spread(NamedTuple):
    """One timed launch: the median of its iterations, and four of their percentiles."""

    median_ns: int
    p5_ns: int
    p25_ns: int
    p75_ns: int
    p95_ns: int
    iterations: int
    temperature_c: float | None
    discarded: str


Spreads = Mapping[int, Sequence[Spread]]  # by result id


@dataclass(frozen=True)
class Reliability:
    """A device's recent cases."""

    cases: int = 0
    not_run: int = 0
    died: int = 0  # crashed or timed out


def spreads(store: Store, run_ids: Collection[int]) -> Spreads:
    """The timed launches of these runs, discarded ones too, in order."""
    columns = ("result_id", "latency_ms", "samples_ns", "temperature_c", "discarded")
    query = (
        select(*(_launches[name] for name in columns))
        .where(
            _launches.result_id.in_(select(_results.id).where(_results.run_id.in_(run_ids))),
            _launches.kind == "timed",
            _launches.latency_ms.is_not(None),
        )
        .order_by(_launches.result_id, _launches.number)
    )
    found = defaultdict(list)
    with store.reading() as connection:
        for rows in connection.execute(query.execution_options(yield_per=_BATCH)).partitions():
            ids, medians_ms, contents, *rest = zip(*rows, strict=True)
            for result_id, median_ms, percentiles, temperature_c, discarded in zip(
                ids, medians_ms, _percentiles(contents), *rest, strict=True
            ):
                median_ns = round(median_ms * 1e6)
                if not percentiles[-1]:  # It has no samples.
                    percentiles[:4] = [median_ns] * 4
                spread = median_ns, *percentiles, temperature_c, discarded
                found[result_id].append(Spread._make(spread))
        for result_id, summary in summaries.of_runs(connection, run_ids).items():
            found[result_id] = list(map(Spread._make, summary.spreads))
    return dict(found)


def _percentiles(contents: Sequence[bytes]) -> list[list[int]]:
    """For each launch, its four percentiles and its count. Those of one size are sorted at once."""
    found = np.zeros((len(contents), 5), np.int64)
    for alike, table, _ in samples.unpack_many(contents):
        if not (count := table.shape[1]):
            continue
        found[alike, 4] = count
        times_ns = np.sort(table)[:, [count // 20, count // 4, -1 - count // 4, -1 - count // 20]]
        # Four digits are more than a report shows, and the rest would be a tenth of its size.
        grain = 10 ** np.log10(np.maximum(times_ns, 1000) / 1000).astype(int)
        found[alike, :4] = (times_ns + grain // 2) // grain * grain
    return list(found.tolist())


def reliability(store: Store, run: Run, nights: int) -> dict[str, Reliability]:
    """Each device's record over this run and the nightly ones before it, `nights` in all."""
    earlier = (
        select(_runs.id)
        .where(_runs.kind == "nightly", _runs.started_at < run.started_at)
        .order_by(_runs.started_at.desc())
        .limit(nights - 1)
    )
    # A case that was skipped, or whose turn never came, says nothing of its device.
    left_out = _results.measured_at.is_(None) & _results.not_run.not_in(BLAMELESS)
    with store.reading() as connection:
        run_ids = [run.id, *connection.scalars(earlier)]
        rows = connection.execute(
            select(
                tables.cases.c.device,
                func.count(),
                func.count().filter(_results.measured_at.is_(None)),
                func.count().filter(_results.status.in_(("crashed", "timeout"))),
            )
            .select_from(tables.results.join(tables.cases))
            .where(_results.run_id.in_(run_ids), series.MEASURED | left_out)
            .group_by(tables.cases.c.device)
        )
        return {device: Reliability(*counts) for device, *counts in rows}


def differing_cases(
    store: Store, pairs: Sequence[tuple[int, int]]
) -> dict[tuple[int, int], tuple[Case, Case]]:
    """For those pairs of result ids whose stored cases are not the same, the two cases."""
    query = select(_results.id, tables.recipes.c.content).join(tables.recipes)
    with store.reading() as connection:
        rows = connection.execute(query.where(series.among(_results.id, list(chain(*pairs)))))
        texts = {row.id: row.content for row in rows}
    return {
        (old, new): (decode(Case, texts[old]), decode(Case, texts[new]))
        for old, new in pairs
        if old in texts and new in texts and texts[old] != texts[new]
    }


def last_run(store: Store) -> Run | None:
    """The run with the highest number."""
    found = runs.where(store, _runs.id == select(func.max(_runs.id)).scalar_subquery())
    return found[0] if found else None


def runs_after(store: Store, run_id: int, also: Sequence[int] = ()) -> list[Run]:
    """The runs with a higher number than this, and those in `also`, newest first."""
    return runs.where(store, (_runs.id > run_id) | _runs.id.in_(also))


def nightly_runs(store: Store, since: datetime) -> list[Run]:
    """The nightly and imported runs from this time on, newest first."""
    return runs.where(store, _runs.kind.in_(series.KINDS) & (_runs.started_at >= since))


def models_of(store: Store, run_ids: Sequence[int]) -> set[str]:
    """The names of the models in these runs."""
    query = select(tables.cases.c.model).join(tables.results).distinct()
    with store.reading() as connection:
        return set(connection.scalars(query.where(series.among(_results.run_id, run_ids))))


def results_of_model(store: Store, model: str, run_ids: Sequence[int]) -> list[Result]:
    """One model's results in these runs, without their profiles."""
    case_ids = select(tables.cases.c.id).where(tables.cases.c.model == model).correlate(None)
    condition = series.among(_results.run_id, run_ids) & _results.case_id.in_(case_ids)
    return results.where(store, condition, profiles=False)


def runs_of(store: Store, result_ids: Sequence[int]) -> dict[int, int]:
    """The run of each of these results."""
    query = select(_results.id, _results.run_id).where(series.among(_results.id, result_ids))
    with store.reading() as connection:
        return {row.id: row.run_id for row in connection.execute(query)}


def commits_around(store: Store, incident_ids: Sequence[int]) -> dict[int, tuple[str, str]]:
    """For each incident, the commits before and after its first change. Either may be empty."""
    changes = incident_tables.changes.c
    firsts = select(func.min(changes.id)).where(series.among(changes.incident_id, incident_ids))
    query = select(changes.incident_id, changes.content, _runs.commit).select_from(
        incident_tables.changes.join(incident_tables.incidents).join(
            tables.runs, _runs.id == incident_tables.incidents.c.opened_run
        )
    )
    found = {}
    with store.reading() as connection:
        for row in connection.execute(
            query.where(changes.id.in_(firsts.group_by(changes.incident_id)))
        ):
            first = decode(Tracked, row.content)
            good = first.good.commit if first.good else None
            found[row.incident_id] = good or "", first.change.commit or row.commit or ""
    return found


def tensor_specs(
    store: Store, result_id: int, origin: Origin, sample: int
) -> dict[TensorSpec, str]:
    """The tensors of one sample, each with the hash that `tensor` takes. Empty once pruned."""
    columns = tables.tensors.c
    query = (
        select(columns.spec, columns.sha256)
        .where(belonging_to(result_id), columns.origin == origin, columns.sample == sample)
        .order_by(columns.position)
    )
    with store.reading() as connection:
        return {decode(TensorSpec, row.spec): row.sha256 for row in connection.execute(query)}


def tensor(store: Store, spec: TensorSpec, sha256: str) -> Tensor:
    """Raises `files.Gone` if its bytes are damaged."""
    return Tensor.from_bytes(spec, files.read(store, sha256))
