"""Operator profiles. They are stored by column, since a report reads a million operators."""

import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pydantic_core import from_json, to_json
from sqlalchemy import select

from farm.records.launches import OperatorTime
from farm.store import tables
from farm.store.database import Store


class Profile(NamedTuple):
    """The fields of its OperatorTimes."""

    indices: Sequence[int]
    types: Sequence[str]
    times_ns: Sequence[float]
    delegated: Sequence[bool]


def packed(operators: Sequence[OperatorTime]) -> bytes | None:
    rows = [(one.index, one.type, one.time_ns, one.delegated) for one in operators]
    return zlib.compress(to_json(list(zip(*rows, strict=True)))) if rows else None


def operators(content: bytes | None) -> tuple[OperatorTime, ...]:
    """What was `packed`."""
    return tuple(map(OperatorTime, *_columns(content))) if content else ()


def of(store: Store, result_ids: Iterable[int]) -> dict[int, Profile]:
    """By result id, for those that have one."""
    details = tables.result_details.c
    query = select(details.result_id, details.profile).where(details.result_id.in_(result_ids))
    with store.reading() as connection:
        rows = connection.execute(query).all()
    return {key: _columns(content) for key, content in rows if content}


def _columns(content: bytes) -> Profile:
    return Profile(*from_json(zlib.decompress(content)))
