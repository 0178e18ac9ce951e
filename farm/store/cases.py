"""The ids of cases."""

from collections.abc import Iterable
from dataclasses import fields
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, Row, select

from farm.records.cases import CaseKey
from farm.records.errors import UsageError
from farm.store import tables
from farm.store.database import Store

KEY_COLUMNS = [tables.cases.c[field.name] for field in fields(CaseKey)]
_key_names = attrgetter(*(column.name for column in KEY_COLUMNS))


def key_of(row: Row[*tuple[Any, ...]]) -> CaseKey:
    """The key in a row that has KEY_COLUMNS."""
    return CaseKey(*_key_names(row))


def known(connection: Connection) -> dict[CaseKey, int]:
    rows = connection.execute(select(tables.cases.c.id, *KEY_COLUMNS))
    return {CaseKey(*row[1:]): row.id for row in rows}


def ids(store: Store, connection: Connection, keys: Iterable[CaseKey]) -> dict[CaseKey, int]:
    """The id of every case, these included, within the caller's transaction."""
    found = known(connection)
    if new := [vars(key) for key in dict.fromkeys(keys) if key not in found]:
        for name in (name for key in new for name in key.values() if "\0" in name):
            raise UsageError(
                f"The name {name!r} has a NUL, which PostgreSQL cannot store. Rename it."
            )
        connection.execute(store.addition(tables.cases), new)
        return known(connection)
    return found
