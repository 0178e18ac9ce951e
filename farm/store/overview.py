"""Bulk reads for the reports, which show thousands of cases at once."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json
from sqlalchemy import bindparam, case, func, or_, select

from farm.records.results import Result
from farm.records.runs import Run
from farm.records.tensors import Tensor, TensorSpec
from farm.store import cases, files, series, tables
from farm.store.database import Store
from farm.store.encoding import decode
from farm.store.tensors import Origin

_results, _runs, _launches = tables.results.c, tables.runs.c, tables.launches.c


# The fields of each OperatorTime. A million records would take three times as long to make.
Profile = Sequence[dict[str, Any]]


class Series(NamedTuple):
    """A case's results by column, oldest first."""

    result: Sequence[int] = ()
    run: Sequence[int] = ()
    imported_at_s: Sequence[int | None] = ()  # None for a measured one, which has its run's time
    trouble: Sequence[str | None] = ()  # `mismatch`, or a status other than `ok`
    latency_ms: Sequence[float | None] = ()
    load_ms: Sequence[float | None] = ()
    peak_memory_bytes: Sequence[int | None] = ()
    model_sha256: Sequence[str] = ()
    runtime_sha256: Sequence[str] = ()
    runtime_name: Sequence[str] = ()
    build: Sequence[str] = ()


class Spread(NamedTuple):
    """One timed launch."""

    latency_ms: float
    quantiles_ms: tuple[float, ...]  # of its iterations: 5%, 25%, 75% and 95%
    iterations: int
    temperature_c: float | None
    discarded: str


@dataclass(frozen=True)
class Reliability:
    """A device's recent cases."""

    cases: int = 0
    not_run: int = 0
    died: int = 0  # crashed or timed out

    @property
    def failing(self) -> float:
        return (self.not_run + self.died) / max(1, self.cases)


class SeriesReader:
    """Reads the last `length` nightly or imported results of a case, up to one of its own."""

    def __init__(self, store: Store, length: int) -> None:
        self._store = store
        with store.reading() as connection:
            kin = {one: ids for ids in series.members(connection).values() for one in ids}
            time_s = series.time_s(connection)
            self._case_ids = {key: kin[own] for key, own in cases.known(connection).items()}
        trouble = case(
            (_results.status != "ok", _results.status),
            (_results.accuracy == "mismatch", "mismatch"),
        )
        self._query = (
            select(
                _results.id,
                _results.run_id,
                case((_runs.kind == "import", time_s)),
                trouble,
                *(_results[name] for name in Series._fields[4:]),
            )
            .select_from(tables.results.join(tables.runs))
            .where(
                # Not IN, for which SQLAlchemy would write the statement anew for each case.
                or_(*(_runs.kind == kind for kind in series.KINDS)),
                _results.status != "not-run",
                _results.measured_at <= bindparam("until"),
            )
            .order_by(_results.measured_at.desc())
            .limit(length)
        )
        self._one = self._query.where(_results.case_id == bindparam("case"))

    def read(self, ends: Iterable[Result], unmeasured_until: datetime) -> Iterator[Series]:
        """One for each of `ends`."""
        with self._store.reading() as connection:
            for end in ends:
                first, *others = case_ids = self._case_ids[end.key]
                query = self._query.where(_results.case_id.in_(case_ids)) if others else self._one
                wanted = {"case": first, "until": end.measured_at or unmeasured_until}
                # The driver's own tuples: wrapping a million in rows would double the time.
                with connection.execute(query, wanted) as found:
                    yield Series(*zip(*reversed(found.cursor.fetchall()), strict=True))


def profiles(store: Store, result_ids: Iterable[int]) -> dict[int, Profile]:
    """By result id, for those that have one."""
    details = tables.result_details.c
    query = select(details.result_id, details.profile).where(details.result_id.in_(result_ids))
    with store.reading() as connection:
        rows = connection.execute(query)
        return {key: from_json(zlib.decompress(content)) for key, content in rows if content}


def spreads(store: Store, run_ids: Iterable[int]) -> dict[int, list[Spread]]:
    """By result id: the timed launches that have samples, discarded ones too, in order."""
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
        rows = connection.execute(query.execution_options(yield_per=500))
        for result_id, latency_ms, content, temperature_c, discarded in rows:
            ordered = np.sort(np.frombuffer(content, "<i8"))
            count = len(ordered)
            ends = (count // 20, count // 4, -1 - count // 4, -1 - count // 20)
            quantiles = tuple([ordered.item(end) / 1e6 for end in ends])
            found[result_id].append(Spread(latency_ms, quantiles, count, temperature_c, discarded))
    return dict(found)


def reliability(store: Store, run: Run, nights: int) -> dict[str, Reliability]:
    """By device id, over this run and the nightly ones before it, `nights` in all."""
    earlier = (
        select(_runs.id)
        .where(_runs.kind == "nightly", _runs.started_at < run.started_at)
        .order_by(_runs.started_at.desc())
        .limit(nights - 1)
    )
    with store.reading() as connection:
        run_ids = [run.id, *connection.scalars(earlier)]
        rows = connection.execute(
            select(
                tables.cases.c.device,
                func.count(),
                func.count().filter(_results.status == "not-run"),
                func.count().filter(_results.status.in_(("crashed", "timeout"))),
            )
            .select_from(tables.results.join(tables.cases))
            .where(_results.run_id.in_(run_ids))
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
