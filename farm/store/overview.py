"""Bulk reads for the reports, which show thousands of cases at once."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sqlalchemy import func, select

from farm.records.results import BLAMELESS
from farm.records.runs import Run
from farm.records.tensors import Tensor, TensorSpec
from farm.store import files, series, tables
from farm.store.database import Store
from farm.store.encoding import decode
from farm.store.tensors import Origin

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

    @property
    def failing(self) -> float:
        return (self.not_run + self.died) / max(1, self.cases)


def spreads(store: Store, run_ids: Iterable[int]) -> Spreads:
    """The timed launches that have samples, discarded ones too, in order."""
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
            ids, medians_ms, samples, *rest = zip(*rows, strict=True)
            for result_id, median_ms, percentiles, temperature_c, discarded in zip(
                ids, medians_ms, _percentiles(samples), *rest, strict=True
            ):
                spread = round(median_ms * 1e6), *percentiles, temperature_c, discarded
                found[result_id].append(Spread._make(spread))
    return dict(found)


def _percentiles(samples: Sequence[bytes]) -> list[list[int]]:
    """For each launch, those of a Spread and its count. Launches of one size are sorted at once."""
    counts = np.array([len(one) // 8 for one in samples])
    found = np.tile(counts[:, None], 5)
    for count in set(counts.tolist()) - {0}:
        alike = np.flatnonzero(counts == count)
        table = np.frombuffer(b"".join([samples[at] for at in alike.tolist()]), "<i8")
        ends = [count // 20, count // 4, -1 - count // 4, -1 - count // 20]
        times_ns = np.sort(table.reshape(-1, count))[:, ends]
        # Four digits are more than a report shows, and the rest would be a tenth of its size.
        grain = 10 ** np.log10(np.maximum(times_ns, 1000) / 1000).astype(int)
        found[alike, :4] = (times_ns + grain // 2) // grain * grain
    return list(found.tolist())


def reliability(store: Store, run: Run, nights: int) -> dict[str, Reliability]:
    """By device id, over this run and the nightly ones before it, `nights` in all."""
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


def tensor_specs(
    store: Store, result_id: int, origin: Origin, sample: int
) -> dict[TensorSpec, str]:
    """The tensors of one sample, each with the hash that `tensor` takes. Empty once pruned."""
    columns = tables.tensors.c
    query = (
        select(columns.spec, columns.sha256)
        .where(columns.result_id == result_id, columns.origin == origin, columns.sample == sample)
        .order_by(columns.position)
    )
    with store.reading() as connection:
        return {decode(TensorSpec, row.spec): row.sha256 for row in connection.execute(query)}


def tensor(store: Store, spec: TensorSpec, sha256: str) -> Tensor:
    """Raises `files.Gone` if its bytes are damaged."""
    return Tensor.from_bytes(spec, files.read(store, sha256))
