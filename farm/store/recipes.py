"""Recipes: stored cases, from which a result can be measured again."""

import hashlib
from collections.abc import Collection, Sequence
from functools import lru_cache

from sqlalchemy import Connection, select

from farm.records.cases import Case
from farm.records.fingerprints import fingerprint, is_current
from farm.store import tables
from farm.store.database import Store
from farm.store.encoding import decode, encode

_BATCH = 500


def add(store: Store, connection: Connection, cases: Sequence[Case]) -> list[str]:
    """Store the cases within the caller's transaction, and return the key of each."""
    rows = [{"content": encode(case), "fingerprint": fingerprint(case)} for case in cases]
    for row in rows:
        row["sha256"] = hashlib.sha256(row["content"].encode()).hexdigest()
    # Two hosts that add the same rows in different orders would deadlock.
    connection.execute(store.addition(tables.recipes), sorted(rows, key=lambda row: row["sha256"]))
    return [row["sha256"] for row in rows]


def fingerprints(connection: Connection, keys: Collection[str]) -> dict[str, str]:
    """The fingerprint of each of these recipes, by today's version of it."""
    columns, listed, found = tables.recipes.c, list(keys), {}
    for start in range(0, len(listed), _BATCH):
        query = select(tables.recipes).where(columns.sha256.in_(listed[start : start + _BATCH]))
        for row in connection.execute(query):
            current = is_current(row.fingerprint)
            found[row.sha256] = row.fingerprint if current else _fingerprint_of(row.content)
    return found


@lru_cache(maxsize=4096)
def _fingerprint_of(content: str) -> str:
    return fingerprint(decode(Case, content))
