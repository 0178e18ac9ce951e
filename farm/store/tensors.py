"""The tensors of a result.

On most nights a case has the same tensors as the night before. Its result then has no rows of its
own, and names the result that has them in `tensors_of`.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, exc, func, select, update

from farm.records.tensors import Sample, Tensor, TensorSpec
from farm.store import files, tables
from farm.store.database import Store
from farm.store.encoding import decode, encode

# `collected` is one sample: the files that a step wrote, each as a vector of bytes.
Origin = Literal["input", "device", "reference", "collected"]

_RESULTS, _TENSORS = tables.results.c, tables.tensors.c
# The id under which a result's rows are stored.
OWNER = func.coalesce(_RESULTS.tensors_of, _RESULTS.id)


class _TensorRow(NamedTuple):
    origin: str
    sample: int
    position: int
    spec: str
    sha256: str


def save(store: Store, result_id: int, origins: Mapping[Origin, Sequence[Sample]]) -> None:
    """Store these tensors in place of those that the result had from the same origins."""
    try:
        _save(store, result_id, origins)
    except exc.IntegrityError:  # A prune dropped bytes before any row had named them.
        _save(store, result_id, origins)


def belonging_to(result_id: int) -> ColumnElement[bool]:
    """The condition on the table `tensors` that selects a result's rows."""
    return _TENSORS.result_id == select(OWNER).where(_RESULTS.id == result_id).scalar_subquery()


def _save(store: Store, result_id: int, origins: Mapping[Origin, Sequence[Sample]]) -> None:
    rows = set()
    for origin, samples in origins.items():
        for number, sample in enumerate(samples):
            for position, tensor in enumerate(sample):
                # Each has a transaction, or two hosts that take them in different orders deadlock.
                with store.writing() as connection:
                    sha256 = files.keep_bytes(store, connection, tensor.to_bytes())
                rows.add(_TensorRow(origin, number, position, encode(tensor.spec), sha256))
    with store.writing() as connection:
        rows |= {row for row in _rows(connection, result_id) if row.origin not in origins}
        connection.execute(delete(tables.tensors).where(_TENSORS.result_id == result_id))
        earlier = _earlier_owner(connection, result_id)
        shared = earlier if earlier and _rows(connection, earlier) == rows else None
        own = update(tables.results).where(_RESULTS.id == result_id)
        connection.execute(own.values(tensors_of=shared))
        if rows and not shared:
            insert = tables.tensors.insert().values(result_id=result_id)
            connection.execute(insert, [row._asdict() for row in sorted(rows)])


def _rows(connection: Connection, result_id: int) -> set[_TensorRow]:
    query = select(*(_TENSORS[name] for name in _TensorRow._fields)).where(belonging_to(result_id))
    return set(map(_TensorRow._make, connection.execute(query)))


def _earlier_owner(connection: Connection, result_id: int) -> int | None:
    """The owner of the tensors of the case's last nightly result.

    That result is never measured again, and prune keeps its tensors.
    """
    own = tables.results.alias()
    query = (
        select(OWNER)
        .select_from(tables.results.join(tables.runs))
        .join(own, (own.c.id == result_id) & (own.c.case_id == _RESULTS.case_id))
        .where(tables.runs.c.kind == "nightly", _RESULTS.id < result_id)
        .where(_RESULTS.measured_at.is_not(None))
    )
    owner: int | None = connection.scalar(query.order_by(_RESULTS.measured_at.desc()).limit(1))
    return owner


def get(store: Store, result_id: int, origin: Origin) -> tuple[Sample, ...]:
    """A result's samples from one origin. There are none once they have been pruned."""
    columns = tables.tensors.c
    query = (
        select(columns.sample, columns.spec, columns.sha256)
        .where(belonging_to(result_id), columns.origin == origin)
        .order_by(columns.sample, columns.position)
    )
    with store.reading() as connection:
        rows = connection.execute(query).all()
    return tuple(
        tuple(
            Tensor.from_bytes(decode(TensorSpec, row.spec), files.read(store, row.sha256))
            for row in sample
        )
        for _, sample in groupby(rows, lambda row: row.sample)
    )
