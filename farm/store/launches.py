"""Launches, with their raw samples."""

from dataclasses import replace
from typing import Any

import numpy as np
from sqlalchemy import Row, delete, select

from farm.records.launches import Launch
from farm.store import tables
from farm.store.database import Store
from farm.store.encoding import decode, encode


def add(store: Store, result_id: int, number: int, launch: Launch) -> None:
    """Adding the same `number` again changes nothing.

    Outputs belong to `store.tensors`; the profile and an `ok` launch's log, to the result.
    """
    found = launch.measurement
    rest = replace(found, samples_ns=(), warmup_ns=(), outputs=(), collected={}, profile=())
    if found.status == "ok":
        rest = replace(rest, log="")
    row = {
        "result_id": result_id,
        "number": number,
        "kind": launch.kind,
        "started_at": launch.started_at,
        "duration_s": launch.duration_s,
        "valid": launch.valid,
        "discarded": launch.discarded,
        "latency_ms": launch.latency_ms if found.samples_ns else None,
        "temperature_c": launch.after.temperature_c,
        "samples_ns": np.array(found.samples_ns, "<i8").tobytes(),
        "warmup_ns": np.array(found.warmup_ns, "<i8").tobytes(),
        "content": encode(replace(launch, measurement=rest)),
    }
    with store.writing() as connection:
        connection.execute(store.addition(tables.launches), row)


def of_result(store: Store, result_id: int) -> list[Launch]:
    """In the order of their numbers, which count from 0."""
    columns = tables.launches.c
    query = select(tables.launches).where(columns.result_id == result_id).order_by(columns.number)
    with store.reading() as connection:
        return [_launch(row) for row in connection.execute(query)]


def clear(store: Store, result_id: int) -> None:
    """For a comparison that starts again, since its sides must be measured together.

    Launches that lost the device stay, so that a case cannot take it down again and again.
    """
    columns = tables.launches.c
    own = columns.result_id == result_id
    with store.writing() as connection:
        rows = connection.execute(select(tables.launches).where(own).order_by(columns.number)).all()
        connection.execute(delete(tables.launches).where(own))
        kept = (row for row in rows if decode(Launch, row.content).lost_in)
        for number, row in enumerate(kept):
            connection.execute(tables.launches.insert(), {**row._asdict(), "number": number})


def _launch(row: Row[*tuple[Any, ...]]) -> Launch:
    launch = decode(Launch, row.content)
    measurement = replace(
        launch.measurement,
        samples_ns=tuple(np.frombuffer(row.samples_ns, "<i8").tolist()),
        warmup_ns=tuple(np.frombuffer(row.warmup_ns, "<i8").tolist()),
    )
    return replace(launch, measurement=measurement)
