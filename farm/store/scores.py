"""The decisions of models on data sets, a batch at a time, so that scoring can be resumed."""

import io
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select, update

from farm.store import tables
from farm.store.database import Store

_COLUMNS = tables.decisions.c


def add(store: Store, key: str, start: int, decisions: Sequence[NDArray[Any]]) -> None:
    """Store the decisions on the samples from `start` on, unless another process just did."""
    content, lengths = io.BytesIO(), np.array(list(map(len, decisions)))
    np.savez_compressed(content, values=np.concatenate(decisions), lengths=lengths)
    row = {"key": key, "start": start, "content": content.getvalue(), "used_at": datetime.now(UTC)}
    with store.writing() as connection:
        connection.execute(store.addition(tables.decisions), row)


def stored(store: Store, key: str) -> list[NDArray[Any]]:
    """The decisions on the first samples, as far as there is no gap. Marks them as used."""
    found: list[NDArray[Any]] = []
    query = select(_COLUMNS.start, _COLUMNS.content).where(_COLUMNS.key == key)
    touch = update(tables.decisions).where(_COLUMNS.key == key).values(used_at=datetime.now(UTC))
    with store.writing() as connection:
        connection.execute(touch)
        batches = connection.execute(query.order_by(_COLUMNS.start)).all()
    for start, content in batches:
        if start <= len(found):
            arrays = np.load(io.BytesIO(content))
            batch = np.split(arrays["values"], np.cumsum(arrays["lengths"])[:-1])
            found += batch[len(found) - start :]
    return found
