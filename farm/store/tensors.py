"""The tensors of a result."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Literal

from sqlalchemy import delete, select

from farm.records.tensors import Sample, Tensor, TensorSpec
from farm.store import files, tables
from farm.store.database import Store
from farm.store.encoding import decode, encode

# `collected` is one sample: the files that a step wrote, each as a vector of bytes.
Origin = Literal["input", "device", "reference", "collected"]


def save(store: Store, result_id: int, origins: Mapping[Origin, Sequence[Sample]]) -> None:
    """Replaces what the result had from these origins."""
    columns = tables.tensors.c
    rows = []
    for origin, samples in origins.items():
        for number, sample in enumerate(samples):
            for position, tensor in enumerate(sample):
                # A transaction each, or two hosts that take them in different orders deadlock.
                with store.writing() as connection:
                    sha256 = files.keep_bytes(store, connection, tensor.to_bytes())
                place = {"origin": origin, "sample": number, "position": position}
                rows.append({**place, "spec": encode(tensor.spec), "sha256": sha256})
    with store.writing() as connection:
        old = (columns.result_id == result_id) & columns.origin.in_(origins)
        connection.execute(delete(tables.tensors).where(old))
        if rows:
            connection.execute(tables.tensors.insert().values(result_id=result_id), rows)


def get(store: Store, result_id: int, origin: Origin) -> tuple[Sample, ...]:
    """Empty if there were none, or they were pruned."""
    columns = tables.tensors.c
    query = (
        select(columns.sample, columns.spec, columns.sha256)
        .where(columns.result_id == result_id, columns.origin == origin)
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
