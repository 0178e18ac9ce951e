"""Operator profiles. They are stored by column, since a report reads a million operators."""

import zlib
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from pydantic_core import from_json, to_json
from sqlalchemy import select

from farm.records.launches import OperatorTime
from farm.store import compression, tables
from farm.store.database import Store


class Profile(NamedTuple):
    """A profile with a sequence for each field of `OperatorTime`."""

    indices: Sequence[int]
    types: Sequence[str]
    times_ns: Sequence[float]
    delegated: Sequence[bool]


def packed(operators: Sequence[OperatorTime]) -> bytes | None:
    """The stored form, with steps for the indices and four significant digits for the times."""
    if not operators:
        return None
    steps = [b - a for a, b in pairwise([0, *(one.index for one in operators)])]
    times_ns = [float(f"{one.time_ns:.4g}") for one in operators]
    types, delegated = [one.type for one in operators], [one.delegated for one in operators]
    return compression.compress(to_json([steps, types, times_ns, delegated]))


def operators(content: bytes | None) -> tuple[OperatorTime, ...]:
    """The reverse of `packed`."""
    return tuple(map(OperatorTime, *_columns(content))) if content else ()


def of(store: Store, result_ids: Iterable[int]) -> dict[int, Profile]:
    """The profiles of those of these results that have one, by result id."""
    details = tables.result_details.c
    query = select(details.result_id, details.profile).where(details.result_id.in_(result_ids))
    with store.reading() as connection:
        rows = connection.execute(query).all()
    return {key: _columns(content) for key, content in rows if content}


def _columns(content: bytes) -> Profile:
    if not compression.is_compressed(content):  # The first release wrote it.
        return Profile(*from_json(zlib.decompress(content)))
    steps, *rest = from_json(compression.decompress(content))
    return Profile(list(accumulate(steps)), *rest)
